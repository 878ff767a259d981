// The roles that matter to a scan, and the rules that each has by itself or by aggregation. No I/O.
// The set owns the JSON of its roles.
#pragma once

#include "lib/base/table.h"
#include "tools/scan/rule_review.h"

struct role {
    struct table_entry entry;
    cJSON *json;
    bool is_bound;
    uint64_t last_search; // that found it among the aggregated roles
    // Of struct sourced_run, once known: the rules with a finding, under a cluster's binding and a
    // namespace's.
    struct buf runs[2];
    bool has_runs[2];
};

// Zeroed memory is an empty set.
struct roles {
    struct buf all; // of struct role *
    size_t count;
    struct table by_name;
    uint64_t searches;
};

// Takes over the role, unless memory runs out. Of two with one name, the first is found.
MUST_USE bool roles_add(struct roles *roles, cJSON *json);
struct role *roles_at(const struct roles *roles, size_t index);
// The namespace is empty for a ClusterRole.
struct role *roles_find(const struct roles *roles, struct span namespace, struct span name);
void roles_free(struct roles *roles);

// `source` is the role in which someone wrote the rules. False if they have no finding, and need not be
// visited again.
typedef bool role_rule_fn(void *context, const cJSON *source, struct rule_run run);
// Aggregation counts even before the controller has copied the rules, since it will. False when out of
// memory.
MUST_USE bool roles_each_rule(struct roles *roles, struct role *role, bool namespaced, role_rule_fn *visit,
                              void *context);

// A field of an object's metadata, or an entry of its labels or annotations. Empty if there is none.
struct span object_field(const cJSON *object, const char *field);
struct span object_entry(const cJSON *object, const char *map, const char *key);
