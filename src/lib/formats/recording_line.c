#include "lib/formats/recording_line.h"

#include "lib/base/json.h"

#include <stdio.h>

#define HEAD_AND_SEAL_BOUND 160

const char *const line_type_names[LINE_TYPE_COUNT] = {"start",   "protocol", "input",  "output", "end",
                                                      "request", "limit",    "status", "omitted"};
// Not "time", which log collectors take for their own, and rewrite or remove.
const char *const label_names[LABEL_COUNT] = {"started",     "user",   "node",   "namespace", "pod",
                                              "subresource", "person", "naming", "sealedKey"};

void line_write_head(struct buf *out, const struct recording_line *line)
{
    buf_add_char(out, '{');
    json_write_member(out, "recording", line->id);
    buf_add_text(out, ",\"line\":");
    buf_add_uint(out, line->number);
    buf_add_text(out, ",\"micros\":");
    buf_add_uint(out, line->micros);
    json_write_member(out, "type", span_of(line_type_names[line->type]));
    if (line->type == LINE_START) {
        buf_add_text(out, ",\"version\":");
        buf_add_uint(out, line->version);
        for (enum label label = 0; label < LABEL_COUNT; label++)
            json_write_member(out, label_names[label], line->labels[label]);
    }
    buf_add_text(out, ",\"data\":\"");
}

void sha256_finish(EVP_MD_CTX *digest, char hex[SHA256_HEX_SIZE])
{
    unsigned char bytes[SHA256_HEX_SIZE / 2];
    if (!EVP_DigestFinal_ex(digest, bytes, NULL))
        return;
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(hex + 2 * i, sizeof "ff", "%02x", bytes[i]);
}

size_t line_size_bound(size_t data_len)
{
    return HEAD_AND_SEAL_BOUND + base64_length(data_len);
}
