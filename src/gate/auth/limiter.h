// The limits on each party's requests: how many it has open, and how fast it starts them. Time is an
// argument.
#pragma once

#include "lib/base/outcome.h"
#include "lib/net/party.h"

struct limiter {
    size_t max_open;
    double per_second, burst; // a rate of 0 is no limit
};

// After OUTCOME_OK, limiter_leave must follow.
static inline MUST_USE enum outcome limiter_enter(const struct limiter *limiter, struct party *party,
                                                  int64_t now)
{
    if (party->open_requests >= limiter->max_open)
        return OUTCOME_TOO_MANY_OPEN;
    if (limiter->per_second > 0 && !rate_take(&party->requests, limiter->per_second, limiter->burst, now))
        return OUTCOME_RATE_LIMITED;
    party->open_requests++;
    return OUTCOME_OK;
}

static inline void limiter_leave(struct party *party)
{
    party->open_requests--;
}
