// The roles that matter to a scan, and the rules that each has by itself or by aggregation. No I/O.
// The set owns the JSON of its roles.
#pragma once

#include "tools/scan/rule_review.h"

// Zeroed memory is an empty set.
struct roles {
    cJSON **items;
    size_t count;
};

// Takes over the role, unless memory runs out.
MUST_USE bool roles_add(struct roles *roles, cJSON *role);
// The namespace is empty for a ClusterRole.
const cJSON *roles_find(const struct roles *roles, struct span namespace, struct span name);
void roles_free(struct roles *roles);

// `source` is the role in which someone wrote the rules.
typedef void role_rule_fn(void *context, const cJSON *source, struct rule_run run);
// Aggregation counts even before the controller has copied the rules, since it will. False when out of
// memory.
MUST_USE bool roles_each_rule(const struct roles *roles, const cJSON *role, role_rule_fn *visit,
                              void *context);

// A field of an object's metadata, or an entry of its labels or annotations. Empty if there is none.
struct span object_field(const cJSON *object, const char *field);
struct span object_entry(const cJSON *object, const char *map, const char *key);
