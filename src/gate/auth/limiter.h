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
MUST_USE enum outcome limiter_enter(const struct limiter *limiter, struct party *party, int64_t now);
void limiter_leave(struct party *party);
