// The percent-encoding of URLs.
#pragma once

#include "lib/base/buf.h"

// False for a % that two hex digits do not follow.
MUST_USE bool percent_decode(struct buf *out, struct span text);
// Encodes all but letters, digits and -._~
void percent_encode(struct buf *out, struct span text);
