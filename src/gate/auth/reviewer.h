// Puts reviews to the API server: a bounded number at a time, identical ones merged, failures retried.
//
//   Stage      Next       When
//   DELAYED    QUEUED     the time of a refresh has come, or someone now waits for it
//   QUEUED     SENT       it is its turn (see review_queue.h), and not too many have just failed
//   QUEUED     DISPLACED  the queue is full, and a party with fewer reviews needs the place
//   SENT       RETRYING   the attempt failed in a way that may pass, and there is time for another
//   RETRYING   QUEUED     the pause is over
//   any        (freed)    there is a result, or all who waited have left before it was sent
//
// The reviewer owns each review. A waiter lives inside its owner.
#pragma once

#include "gate/auth/cache.h"
#include "gate/auth/review_queue.h"
#include "lib/http/remote.h"

// How long a request waits for all of its reviews together.
#define VERDICT_BUDGET INT64_C(3000)

enum review_kind {
    REVIEW_TOKEN,
    REVIEW_ACCESS,
    REVIEW_KIND_COUNT,
};

// Why a review is needed. A party may cause only so many refusals, and this says how the review counts.
enum review_cause {
    FOR_NEW_REQUEST,  // it is not sent while the party has no refusals left
    FOR_SAME_REQUEST, // a further question: it is always sent, and before the party's new requests
    FOR_UPKEEP,       // a refresh, or a token that was good before: a refusal does not count
    FOR_RECHECK,      // the same, and never turned away, or a flood could put off a revocation
};

struct review_order {
    enum review_kind kind;
    struct digest key;
    struct span body;    // copied
    struct cache *cache; // gets the answer
    struct lifetimes lifetimes;
    struct party *party;
    enum review_cause cause;
    enum review_priority priority;
    bool live;     // merged only with a review that has not been sent yet
    int64_t delay; // before it is sent, unless someone comes to wait for it
};

struct review_waiter {
    struct link link;
    void (*done)(struct review_waiter *waiter, const struct review_result *result);
    bool ordered_it; // false if it joined a review that was on order already
};

struct reviewer_options {
    struct remote *api;
    struct strings audiences;
    size_t max_pending;
};

struct reviewer *reviewer_new(const struct reviewer_options *options);
// Nobody may be waiting.
void reviewer_free(struct reviewer *reviewer);

// Waits for a review that is already on order; false if there is none.
MUST_USE bool reviewer_join(struct reviewer *reviewer, const struct digest *key,
                            struct review_waiter *waiter);
// False when the queue is full or memory is short. Without a waiter, the review only fills the cache.
// `done` is never called from within either function.
bool reviewer_order(struct reviewer *reviewer, const struct review_order *order,
                    struct review_waiter *waiter);
// Safe at any time, also on zeroed memory.
void review_waiter_leave(struct review_waiter *waiter);
// Takes back refusals that were counted against the party.
void reviewer_forgive(struct party *party, unsigned refusals);

void reviewer_write_metrics(const struct reviewer *reviewer, struct buf *out);
