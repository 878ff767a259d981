// Decodes the base64 forms that tokens and kubeconfigs use.
#pragma once

#include "lib/base/buf.h"

// Appends the bytes of padded base64 text, which may be broken into lines.
MUST_USE bool base64_decode(struct span text, struct buf *out);
// The same for the unpadded URL alphabet of JWTs and WebSocket tokens.
MUST_USE bool base64url_decode(struct span text, struct buf *out);
