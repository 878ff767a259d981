#include "gate/record/writer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

// Lines are gathered into one write, which is half as long as their batch, within these bounds. The kernel
// takes long writes more cheaply, as long as the processor's cache still holds them.
#define SHORT_WRITE (64 * KIB)
#define LONG_WRITE (256 * KIB)
// The part of the thread's stack that is used, and the buffers for one line.
#define FIXED_MEMORY (64 * KIB)

static size_t write_size(size_t batch_size)
{
    return MIN(MAX(batch_size / 2, SHORT_WRITE), LONG_WRITE);
}

size_t writer_memory(size_t batch_size)
{
    return FIXED_MEMORY + 2 * write_size(batch_size);
}

void batch_add(struct buf *batch, const struct piece *piece)
{
    if (!buf_reserve(batch, sizeof *piece + piece->data.len))
        return;
    buf_add(batch, (struct span){(const char *)piece, sizeof *piece});
    buf_add(batch, piece->data);
}

bool batch_next(struct span *rest, struct piece *piece)
{
    if (rest->len == 0)
        return false;
    memcpy(piece, rest->ptr, sizeof *piece);
    piece->data.ptr = rest->ptr + sizeof *piece;
    *rest = span_skip(*rest, sizeof *piece + piece->data.len);
    return true;
}

// Both are false. The first problem stands.
static bool give_up(struct writer *writer, const char *problem)
{
    if (!writer->failure[0])
        snprintf(writer->failure, sizeof writer->failure, "%s", problem);
    return false;
}

static bool give_up_on_errno(struct writer *writer)
{
    char words[96], problem[sizeof writer->failure];
    snprintf(problem, sizeof problem, "its file cannot be written (%s)",
             strerror_r(errno, words, sizeof words));
    return give_up(writer, problem);
}

static EVP_MD_CTX *new_sha256(void)
{
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    if (digest && EVP_DigestInit_ex2(digest, EVP_sha256(), NULL))
        return digest;
    EVP_MD_CTX_free(digest);
    return NULL;
}

static bool create(struct writer *writer)
{
    if (!(writer->digest = new_sha256()))
        return give_up(writer, "memory ran out");
    writer->fd = folder_create(store_folder(writer->store), writer->name, &writer->party);
    writer->created = writer->fd >= 0;
    return writer->created || give_up_on_errno(writer);
}

// A file that was removed takes every write, and keeps none.
static void check_file_is_there(struct writer *writer)
{
    if (!folder_still_has(store_folder(writer->store), writer->name, writer->fd))
        give_up(writer, "its file was removed from the folder");
}

// All of the text or none, so that the file ends in a whole line. The digest follows the file either way.
static void write_text(struct writer *writer)
{
    struct span text = buf_span(&writer->text);
    if (writer->text.failed)
        give_up(writer, "memory ran out");
    if (writer->failure[0] || text.len == 0 || (!writer->created && !create(writer)))
        return;
    size_t done = folder_append(writer->fd, writer->size, text);
    if (done < text.len)
        give_up_on_errno(writer);
    writer->size += done;
    if (!EVP_DigestUpdate(writer->digest, text.ptr, done))
        give_up(writer, "its digest cannot be computed");
    check_file_is_there(writer);
    writer->output_kept += writer->failure[0] ? 0 : writer->output_in_text;
    writer->output_in_text = 0;
    buf_clear(&writer->text);
}

static bool begin_sealing(struct writer *writer, struct buf *sealed_key)
{
    AUTO_BUF struct buf envelope = {0};
    writer->cipher = seal_begin(writer->recipient, &envelope);
    base64_write(sealed_key, buf_span(&envelope));
    return writer->cipher && !sealed_key->failed;
}

static bool add_line(struct writer *writer, const struct piece *piece)
{
    AUTO_BUF struct buf sealed_key = {0};
    struct recording_line line = {.id = {writer->name, AUDIT_ID_SIZE - 1},
                                  .number = writer->next_number++,
                                  .micros = piece->micros,
                                  .version = RECORDING_VERSION,
                                  .type = piece->type};
    if (piece->type == LINE_START) {
        if (writer->recipient && !begin_sealing(writer, &sealed_key))
            return give_up(writer, "it cannot be sealed");
        for (enum label label = 0; label < LABEL_SEALED_KEY; label++)
            line.labels[label] = buf_span(&writer->labels[label]);
        line.labels[LABEL_SEALED_KEY] = buf_span(&sealed_key);
    }
    size_t start = writer->text.len;
    line_write_head(&writer->text, &line);
    struct span head = span_skip(buf_span(&writer->text), start);

    buf_clear(&writer->sealed);
    if (writer->recipient && !seal_line(writer->cipher, line.number, head, piece->data, &writer->sealed))
        return give_up(writer, "it cannot be sealed");
    base64_write(&writer->text, writer->recipient ? buf_span(&writer->sealed) : piece->data);
    buf_add_text(&writer->text, LINE_TAIL);
    return true;
}

// NULL, or why there is no room for the piece's line.
static const char *make_room(struct writer *writer, const struct piece *piece, enum write_kind kind)
{
    size_t line_size = line_size_bound(piece->data.len);
    uint64_t size = writer->size + writer->text.len + line_size;
    if (kind == WRITE_OUTPUT && writer->asked[kind] + line_size > writer->max_size)
        return "it has reached --record-sessions-maxsize";
    if (!writer->claim && !(writer->claim = store_claim(writer->store, writer->name, &writer->party)))
        return "memory ran out";
    return claim_grow(writer->claim, size, kind, writer->asked[kind] += line_size);
}

// These few short lines are written even without room.
static void add_ending(struct writer *writer, const struct piece *piece)
{
    if (writer->claim)
        claim_grow_at_once(writer->claim, writer->size + writer->text.len + line_size_bound(piece->data.len),
                           WRITE_ENDING);
    add_line(writer, piece);
}

static void add_input(struct writer *writer, const struct piece *piece)
{
    if (!writer->input_refused && !(writer->input_refused = make_room(writer, piece, WRITE_INPUT)))
        add_line(writer, piece);
}

static void add_output(struct writer *writer, const struct piece *piece)
{
    if (!writer->output_left_out && (writer->output_left_out = make_room(writer, piece, WRITE_OUTPUT))) {
        add_ending(writer, &(struct piece){LINE_LIMIT, piece->micros, span_of(writer->output_left_out)});
        writer->omitted_digest = new_sha256();
    }
    if (!writer->output_left_out) {
        add_line(writer, piece);
        writer->output_in_text += piece->data.len;
    } else if (writer->omitted_digest &&
               EVP_DigestUpdate(writer->omitted_digest, piece->data.ptr, piece->data.len)) {
        writer->output_omitted += piece->data.len;
    } else {
        give_up(writer, "its digest cannot be computed");
    }
}

static void add_end(struct writer *writer, const struct piece *piece)
{
    if (writer->output_left_out) {
        char sha256[SHA256_HEX_SIZE] = "", text[sizeof "18446744073709551615 " + SHA256_HEX_SIZE];
        sha256_finish(writer->omitted_digest, sha256);
        snprintf(text, sizeof text, "%llu %s", (unsigned long long)writer->output_omitted, sha256);
        add_ending(writer, &(struct piece){LINE_OMITTED, piece->micros, span_of(text)});
    }
    if (writer->next_number > 0)
        add_ending(writer, piece);
}

void writer_write(struct writer *writer, struct span batch)
{
    size_t enough = write_size(batch.len);
    for (struct piece piece; !writer->failure[0] && batch_next(&batch, &piece);) {
        if (piece.type == LINE_START || piece.type == LINE_REQUEST || piece.type == LINE_INPUT)
            add_input(writer, &piece);
        else if (piece.type == LINE_OUTPUT)
            add_output(writer, &piece);
        else if (piece.type == LINE_END)
            add_end(writer, &piece);
        else if (piece.type != LINE_STATUS || writer->output_left_out) // or else the output has it
            add_ending(writer, &piece);
        if (writer->text.len >= enough || batch.len == 0)
            write_text(writer);
    }
}

void writer_rest(struct writer *writer)
{
    buf_free(&writer->text);
    buf_free(&writer->sealed);
}

void writer_close(struct writer *writer)
{
    if (writer->created) {
        if (fdatasync(writer->fd) != 0 && errno != EINVAL)
            give_up_on_errno(writer);
        check_file_is_there(writer);
        close(writer->fd);
        sha256_finish(writer->digest, writer->sha256);
    }
    claim_end(writer->claim);
    EVP_MD_CTX_free(writer->digest);
    EVP_MD_CTX_free(writer->omitted_digest);
    EVP_CIPHER_CTX_free(writer->cipher);
    writer_rest(writer);
    for (enum label label = 0; label < LABEL_SEALED_KEY; label++)
        buf_free(&writer->labels[label]);
}
