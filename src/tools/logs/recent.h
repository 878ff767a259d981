// Remembers the most recent keys, in 8 bytes each: at least `limit` of them, and at most twice as many.
// It owns two tables, and drops the older when the newer is full.
#pragma once

#include "lib/base/digest.h"

struct recent {
    size_t limit;
    uint64_t *newer, *older; // open addressing; 0 is a free slot
    size_t newer_count;
    bool forgot;
};

bool recent_has(const struct recent *recent, const struct digest *key);
// False when out of memory.
MUST_USE bool recent_add(struct recent *recent, const struct digest *key);
void recent_free(struct recent *recent);
