// The pause before another attempt at something that keeps failing.
#pragma once

#include "lib/base/clock.h"
#include "lib/base/digest.h"

// The most that a server's Retry-After is taken for.
#define RETRY_AFTER_LIMIT (30 * SECOND)

struct backoff {
    int64_t first, longest;
};

// It is `first` after one failure, doubles up to `longest`, and is at least `retry_after`. Up to half as much
// again is added by chance, so that those who failed together do not come back together.
static inline int64_t backoff_pause(struct backoff backoff, unsigned failures, int64_t retry_after)
{
    int64_t pause = backoff.first;
    for (unsigned i = 1; i < failures && pause < backoff.longest; i++)
        pause *= 2;
    pause = MIN(pause, backoff.longest);
    int64_t jitter = (int64_t)(random_bits() % (uint64_t)(pause / 2 + 1));
    return MAX(pause, MIN(retry_after, RETRY_AFTER_LIMIT)) + jitter;
}
