// How much each party may still write to a log: token buckets for events and for bytes, in a table of bounded
// size. The table owns its entries. No I/O.
#pragma once

#include "lib/base/table.h"

struct allowance_rule {
    double burst_events, events_per_second;
    double burst_bytes, bytes_per_second;
};

// Zeroed memory has spent nothing.
struct allowance {
    double events, bytes; // spent, as of `updated`
    int64_t updated;
};

// Whether one more event of this size fits. An allowance with nothing spent has room for any.
bool allowance_has_room(struct allowance *allowance, const struct allowance_rule *rule, size_t bytes,
                        int64_t now);
void allowance_spend(struct allowance *allowance, size_t bytes);

// The most parties that a table remembers. Beyond that, the one that has been quiet longest starts afresh.
#define ALLOWANCE_PARTY_LIMIT 512

// The party's allowance, valid until the next call; NULL when out of memory.
struct allowance *allowance_of(struct table *parties, const struct digest *party);
void allowances_free(struct table *parties);
