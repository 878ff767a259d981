// Host names to addresses, off the loop's thread. A look-up frees itself after `done` or resolve_cancel.
#pragma once

#include "lib/net/address.h"

#define RESOLVE_ADDRESS_LIMIT 4

// `count` is 0 on failure, and `problem` then says why.
typedef void resolve_done_fn(void *context, const struct address *addresses, size_t count,
                             const char *problem);

// NULL when the look-up cannot start. `done` is never called from within this call.
struct lookup *resolve_start(const char *host, uint16_t port, resolve_done_fn *done, void *context);
// Only before `done` was called.
void resolve_cancel(struct lookup *lookup);
