#include "gate/auth/limiter.h"

#include "lib/base/rate.h"

struct party_requests {
    size_t open;
    struct rate started;
};

PARTY_PART(struct party_requests, requests_of)

enum outcome limiter_enter(const struct limiter *limiter, struct party *party, int64_t now)
{
    struct party_requests *requests = requests_of(party);
    if (requests->open >= limiter->max_open)
        return OUTCOME_TOO_MANY_OPEN;
    if (limiter->per_second > 0 && !rate_take(&requests->started, limiter->per_second, limiter->burst, now))
        return OUTCOME_RATE_LIMITED;
    requests->open++;
    return OUTCOME_OK;
}

void limiter_leave(struct party *party)
{
    requests_of(party)->open--;
}
