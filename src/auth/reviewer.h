// Puts reviews to the API server: a bounded number at a time, identical ones merged, failures retried.
#pragma once

#include "auth/cache.h"
#include "http/remote.h"

// How long a request waits for all of its reviews together.
#define VERDICT_BUDGET INT64_C(3000)

enum review_kind {
    REVIEW_TOKEN,
    REVIEW_ACCESS,
    REVIEW_KIND_COUNT,
};

enum review_priority {
    REVIEW_URGENT, // a caller is waiting for it
    REVIEW_SPARE,  // a refresh, or a doubtful token: gets half of the queue and of the connections at most
};

struct review_order {
    enum review_kind kind;
    struct digest key;
    struct span body;    // copied
    struct cache *cache; // gets the answer
    struct lifetimes lifetimes;
    bool live;      // merged only with a review that has not been sent yet
    bool essential; // never refused for a full queue; the caller bounds these
    enum review_priority priority;
    int64_t delay; // before it is sent, unless someone comes to wait for it
};

struct review_waiter {
    struct link link;
    void (*done)(struct review_waiter *waiter, const struct review_result *result);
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

void reviewer_write_metrics(const struct reviewer *reviewer, struct buf *out);
