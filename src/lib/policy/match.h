// Finds the one route that a request belongs to.
#pragma once

#include "lib/policy/policy.h"

// Borrows from the policy and the path.
struct match {
    const struct route *route; // NULL if none matched
    const struct route_path *path;
    struct segments segments; // without the node prefix
    struct span named_node;   // from /api/v1/nodes/NAME/proxy, if the path starts so
    uint16_t named_port;      // from NAME:PORT there, or 0
    unsigned other_methods;   // when no route matched: the methods with which one would have
};

struct match policy_match(const struct policy *policy, struct span method, const struct path *path);
// Empty if the matched path has no such capture, or nothing matched.
struct span match_capture(const struct match *match, struct span name);
// The path to ask the upstream for, encoded afresh.
void match_write_upstream_path(struct buf *out, const struct match *match);
// The decoded path without the node prefix or a trailing slash, as RBAC's nonResourceURLs name it. A
// transparent route keeps both.
void match_write_request_path(struct buf *out, const struct match *match);
