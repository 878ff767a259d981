// The base64 forms that tokens, kubeconfigs and recordings use.
#pragma once

#include "lib/base/buf.h"

static inline size_t base64_length(size_t len)
{
    return (len + 2) / 3 * 4;
}

// Appends padded text, on one line.
void base64_write(struct buf *out, struct span bytes);
// Appends the bytes of padded base64 text, which may be broken into lines.
MUST_USE bool base64_decode(struct span text, struct buf *out);
// The same for the unpadded URL alphabet of JWTs and WebSocket tokens.
MUST_USE bool base64url_decode(struct span text, struct buf *out);
