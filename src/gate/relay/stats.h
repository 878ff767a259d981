// Counts of requests by route. They go by name, so that they outlive a reload of the policy.
#pragma once

#include "lib/base/list.h"
#include "lib/base/metrics.h"
#include "lib/policy/policy.h"

struct route_stats {
    struct link link;
    char name[64];
    uint64_t ended[OUTCOME_COUNT];
    uint64_t legacy, stale, would_refuse, bytes_sent;
    uint64_t forwarding, streams; // open now
    struct histogram latency;
};

// Zeroed memory is ready for stats_add_routes.
struct stats {
    struct list routes;
    uint64_t open_requests;
};

MUST_USE bool stats_add_routes(struct stats *stats, const struct policy *policy);
// For a route that was added, or NULL for a request that matched none.
struct route_stats *stats_for(const struct stats *stats, const struct route *route);
void stats_write(const struct stats *stats, struct buf *out);
void stats_free(struct stats *stats);
