// Compresses a stream with zlib, in about 100 KiB of memory. Whoever makes one frees it.
#pragma once

#include "lib/base/buf.h"

// NULL when out of memory.
struct gzip *gzip_new(void);
// Appends to `out`. `input` is under 4 GiB; `last` ends the stream.
MUST_USE bool gzip_write(struct gzip *gzip, struct span input, bool last, struct buf *out);
// All that it holds, zlib's state included. 0 for NULL.
size_t gzip_memory(const struct gzip *gzip);
void gzip_free(struct gzip *gzip);
