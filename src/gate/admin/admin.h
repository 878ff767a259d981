// The admin listener: /livez, /readyz and /metrics. HTTP is spoken on a thread of its own. The answers are
// worked out on the serving loop, so none is a 200 unless that loop turns.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

// Both are called on the loop's thread.
struct admin_hooks {
    const char *(*why_unready)(void *context); // NULL when ready
    void (*write_metrics)(void *context, struct buf *out);
    void *context;
};

// Takes over `fd`, a listening socket.
struct admin *admin_start(int fd, const struct admin_hooks *hooks, struct error *error);
void admin_stop(struct admin *admin);
