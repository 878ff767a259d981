// Body filters: each turns one kind of kubelet answer into the part that a caller may see. No I/O.
//
// Whoever makes a view feeds it the body in pieces of any size, finishes it and frees it. A JSON body goes
// through envelope.h, and Prometheus text through families.h; gzip.h compresses the result.
#pragma once

#include "gate/views/options.h"
#include "lib/base/buf.h"

// NULL when out of memory.
struct view *view_new(const struct view_options *options);
// Both append to `out`. After a failure the view is dead, and the output must be made to look broken.
//
// One call adds at most the size of `input` and of view_memory() before it, plus a few bytes of framing. That
// is tripled where bytes that are not UTF-8 are replaced, and the device views may add DEVICE_GROWTH_LIMIT
// times it. The objects of VIEW_DEVICE_LIST are up to three times as large again.
MUST_USE bool view_feed(struct view *view, struct span input, struct buf *out);
MUST_USE bool view_finish(struct view *view, struct buf *out);
// Why it failed: a fixed phrase that quotes none of the input.
const char *view_error(const struct view *view);
// All that the view holds between calls, zlib's state included.
size_t view_memory(const struct view *view);
void view_free(struct view *view);
