#include "lib/base/base64.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/evp.h>

void base64_write(struct buf *out, struct span bytes)
{
    if (buf_reserve(out, base64_length(bytes.len)))
        out->len += (size_t)EVP_EncodeBlock((unsigned char *)out->data + out->len,
                                            (const unsigned char *)bytes.ptr, (int)bytes.len);
}

// OpenSSL reads only the standard alphabet, and counts padding as data.
static bool decode_plain(struct buf *plain, struct buf *out)
{
    size_t padding = (4 - plain->len % 4) % 4;
    buf_add(plain, (struct span){"===", padding});
    if (padding == 3 || plain->failed || plain->len > INT_MAX || !buf_reserve(out, plain->len))
        return false;
    if (plain->len == 0)
        return true;
    int len =
        EVP_DecodeBlock((unsigned char *)out->data + out->len, (unsigned char *)plain->data, (int)plain->len);
    if (len < 0)
        return false;
    out->len += (size_t)len - padding;
    return true;
}

bool base64_decode(struct span text, struct buf *out)
{
    AUTO_BUF struct buf plain = {.secret = true};
    size_t padding = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (c == '=')
            padding++;
        else if (padding == 0 && (isalnum(c) || c == '+' || c == '/'))
            buf_add_char(&plain, (char)c);
        else if (!isspace(c))
            return false;
    }
    return padding == (4 - plain.len % 4) % 4 && decode_plain(&plain, out);
}

bool base64url_decode(struct span text, struct buf *out)
{
    AUTO_BUF struct buf plain = {.secret = true};
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (!isalnum(c) && c != '-' && c != '_')
            return false;
        buf_add_char(&plain, (char)(c == '-' ? '+' : c == '_' ? '/' : c));
    }
    return decode_plain(&plain, out);
}
