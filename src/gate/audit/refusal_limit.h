// How many refusals get events of their own, so that a flood cannot rotate the events of others away. The
// rest go into summaries. No I/O.
#pragma once

#include "lib/base/rate.h"
#include "lib/base/table.h"

// The most parties that are remembered. Beyond that, the one that has been quiet longest starts afresh.
#define REFUSAL_PARTY_LIMIT 512

struct refusal_rates {
    struct rate events, bytes;
};

// Zeroed memory is ready.
struct refusal_limit {
    struct table parties;
    struct refusal_rates together; // so that many addresses, or many accounts, gain little
};

// Whether a refusal of this size gets an event of its own.
MUST_USE bool refusal_limit_take(struct refusal_limit *limit, const struct digest *party, size_t size,
                                 int64_t now);
void refusal_limit_free(struct refusal_limit *limit);
