// The routes that a gateway serves as the aggregated API kubelet-gate/v1. Their paths and rights are fixed,
// because the API server authorizes the same paths by its own rules. No I/O.
#pragma once

#include "lib/policy/match.h"

// NULL on failure. The caller releases it as any policy.
struct policy *api_routes_new(struct error *error);

static inline bool is_api_path(const struct path *path)
{
    return path->count > 0 && span_is(path->segments[0], "apis");
}

// As policy_match, for such a path. What it reads from a node is on only if that route of `policy` is. The
// match may borrow from `segments`.
struct match api_match(const struct policy *api, const struct policy *policy, struct span method,
                       const struct path *path, struct span segments[PATH_SEGMENT_LIMIT]);
