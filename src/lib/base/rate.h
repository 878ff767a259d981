// A token bucket. Zeroed memory is a full one.
#pragma once

#include "lib/base/compiler.h"

struct rate {
    double spent; // may exceed the burst after rate_charge, and is then a debt
    int64_t updated;
};

static inline MUST_USE bool rate_allows(struct rate *rate, double per_second, double burst, int64_t now)
{
    rate->spent = MAX(0, rate->spent - (double)(now - rate->updated) * per_second / 1000);
    rate->updated = now;
    return rate->spent + 1 <= burst;
}

// For a cost that is known only afterwards. A negative count gives tokens back.
static inline void rate_charge(struct rate *rate, double count)
{
    rate->spent = MAX(0, rate->spent + count);
}

static inline MUST_USE bool rate_take(struct rate *rate, double per_second, double burst, int64_t now)
{
    bool allowed = rate_allows(rate, per_second, burst, now);
    rate_charge(rate, allowed);
    return allowed;
}
