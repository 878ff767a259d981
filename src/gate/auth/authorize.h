// Whether a caller may use a route: drives the decision core with cached verdicts and reviews, one
// question at a time. The authorizer owns the caches. An authorization lives inside its owner.
#pragma once

#include "gate/auth/reviewer.h"
#include "lib/policy/decide.h"

// Zero it, then set all but the caches' tables.
struct authorizer {
    struct reviewer *reviewer;
    struct cache cache;
    struct cache pod_cache; // apart, since a tenant can ask about any number of pod names
    int64_t allow_ttl, deny_ttl, stale_ttl;
};

struct authorization {
    // Set by the owner, in zeroed memory:
    struct authorizer *authorizer;
    const struct identity *identity;
    struct party *party;
    const struct request_facts *facts;
    bool live;         // no cache
    bool may_be_stale; // an expired allow may stand in when no verdict arrives
    bool is_recheck;   // of an open stream: see RECHECK_LEAD
    void (*done)(struct authorization *authorization);

    // The result: OUTCOME_OK with a decision, OUTCOME_FORBIDDEN, OUTCOME_NO_VERDICT, or OUTCOME_RATE_LIMITED
    // for a party that has caused too many refusals.
    enum outcome outcome;
    struct decision decision;
    bool stale;
    int64_t valid_until;             // when the first allow that it rests on expires
    char reason[REVIEW_REASON_SIZE]; // the authorizer's, or why there is no verdict

    uint64_t answered, allowed; // slots reviewed for this request, which hold even if the cache keeps nothing
    uint64_t failed; // answered, but by an authorizer that is down: passed over, yet never a denial
    unsigned asking;
    unsigned refusals_charged; // to the party, and given back if the request is allowed after all
    struct review_waiter waiter;
};

// A pod's name passes to another pod, and namespaces change hands, far sooner than nodes do.
#define POD_ALLOW_TTL_LIMIT (10 * SECOND)

// A recheck starts this long before an allow expires, and takes no verdict from the cache that is so near its
// end.
#define RECHECK_LEAD INT64_C(1000)

// Calls `done` once, perhaps before it returns.
void authorization_start(struct authorization *authorization);
// Stops waiting, and calls `done` now.
void authorization_give_up(struct authorization *authorization);
// Safe on zeroed memory.
void authorization_cancel(struct authorization *authorization);
