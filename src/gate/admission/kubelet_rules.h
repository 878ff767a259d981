// For --observe-only: the kubelet's own rules of authorization, put into the form of a route. The kubelet
// takes the verb from the method, and the subresource of nodes from the first segment of the path. No I/O.
#pragma once

#include "gate/upstream/kubelet_features.h"
#include "lib/policy/match.h"

// Made for one request. It borrows from the route that the policy has for that request, if any.
struct kubelet_rule {
    struct route route;
    struct route_path path;
    struct grant grants[2];
    char grant_texts[2][32];
    bool is_unknown_path; // the kubelet would answer 404 to anyone
};

// Whether only the gate has what was asked for, such as a tenant's view. That is enforced as usual.
bool is_gates_own_route(const struct match *match);
// Fills `rule`, and points `match` at it.
void kubelet_rule_replace(struct kubelet_rule *rule, struct match *match, struct span method,
                          const struct kubelet_features *features);
