// The rights that users need, gathered one request at a time and printed as RBAC objects.
// Both rbac suggest and explain use it. The set owns its rules and notes.
#pragma once

#include "lib/policy/decide.h"
#include "tools/output/emit.h"
#include "tools/output/tally.h"

#define RIGHTS_USER_LIMIT KIB

// The fields of a row.
enum {
    RIGHT_USER,
    RIGHT_NAMESPACE,
    RIGHT_GROUP,
    RIGHT_RESOURCE,
    RIGHT_URL,
    RIGHT_VERB,
    RIGHT_NAME,
    RIGHT_FIELDS
};

// Zeroed memory is an empty set.
struct rights {
    struct tally rules;
    struct tally notes;     // by user: what a reader should know before applying them
    bool pin_names;         // name each node and pod, not only the pods of sensitive routes
    struct span incomplete; // lines that say why the rules may be too few
};

// Of the grants that give `view`, the one that reaches least: one that a Role can give, or else one that
// works only through the gate. Never a legacy grant. NULL if there is none.
const struct grant *least_grant(const struct route *route, enum view_kind view);
// The view that shows least of the route.
enum view_kind least_view(const struct route *route);

// Whether a binding can name exactly this user.
bool rights_can_name(struct span user);
MUST_USE bool split_service_account(struct span user, struct span *namespace, struct span *name);

// Adds the checks of `grant`, but not those whose bit is in `held`.
void rights_add(struct rights *rights, struct span user, const struct request_facts *facts,
                const struct grant *grant, unsigned held);
void rights_note(struct rights *rights, struct span user, const char *format, ...) PRINTF_LIKE(3);
// YAML documents with the notes as comments, or a List under `key` in JSON. Object names start with `prefix`.
MUST_USE bool rights_emit(struct emitter *emitter, const char *key, struct rights *rights,
                          const char *prefix);
void rights_free(struct rights *rights);
