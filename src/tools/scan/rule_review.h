// What RBAC rules mean for the kubelet and the gate. No I/O.
// A review borrows the rules, and owns its texts, which the next review replaces.
#pragma once

#include "lib/base/json.h"
#include "lib/policy/policy.h"

enum finding_kind {
    FINDING_NODES_PROXY,
    FINDING_BYPASS,      // a right that the kubelet itself honours
    FINDING_INEFFECTIVE, // looks like a right on the kubelet, and is none
    FINDING_GATE,        // a right in the gate's API group, or one that the gate holds
    FINDING_KINDS,
};

// Neighbouring rules of one role that have the same resourceNames, and so make one finding.
struct rule_run {
    const cJSON *first, *end;
};

struct rule_review {
    // What they let their holder do, or what is wrong with them; empty where there is no finding.
    struct buf effects[FINDING_KINDS];
    // The rights concerned: "get nodes/proxy", each ending in a NUL.
    struct buf rights[FINDING_KINDS];
};

// `namespaced`: a RoleBinding grants them. False if there is no finding.
bool rule_review(struct rule_review *review, struct rule_run run, const struct policy *policy,
                 bool namespaced);
// The entry * or */SUBRESOURCE of the first rule by which a finding of this kind comes about, or NULL.
const char *rule_review_wildcard(const struct rule_review *review, struct rule_run run,
                                 enum finding_kind kind);
bool rule_review_failed(const struct rule_review *review);
void rule_review_free(struct rule_review *review);

// Whether an array of strings has this one.
bool array_has(const cJSON *array, struct span wanted);
