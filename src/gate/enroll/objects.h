// The three objects that make a node's account: how they are named and written, and whether one in the
// cluster is as it should be. No I/O, and nothing is owned here. The chart's enroll policy admits exactly
// these.
#pragma once

#include "lib/base/document.h"
#include "lib/base/json.h"

#define UID_SIZE 64

// In the order in which they are made. The account is last, so that a gate has its rights once it has a
// token.
enum object_kind {
    ROLE,
    BINDING,
    ACCOUNT,
    OBJECT_KIND_COUNT,
};

enum condition {
    ABSENT,
    CORRECT,
    EDITED,
    REPOINTED, // a binding of another role, which no update can mend
    UNCLAIMED, // an account without our label, such as the namespace's "default"
    LEAVING,   // deleted, and held by someone's finalizer
};

// What all nodes' objects have in common. Every name in it has been validated, so none needs escaping.
struct blueprint {
    const char *namespace;
    struct strings rights; // "get nodes/proxy"
    // The namespace owns the roles and bindings, so that they cannot outlive it and serve its next creator.
    char namespace_uid[UID_SIZE];
};

struct object_type {
    const char *kind, *list_kind, *resource;
};

extern const struct object_type object_types[OBJECT_KIND_COUNT];

// "VERB nodes/SUBRESOURCE", both in small letters.
bool right_is_valid(struct span right);

void object_write_collection(struct buf *out, const struct blueprint *blueprint, enum object_kind kind);
void object_write_name(struct buf *out, const struct blueprint *blueprint, enum object_kind kind,
                       const char *node);
void object_write(struct buf *out, const struct blueprint *blueprint, enum object_kind kind,
                  const char *node);

// The node that an object of this name is for. False if the object is none of ours.
MUST_USE bool object_find_node(const struct blueprint *blueprint, enum object_kind kind, struct span name,
                               struct span *node);
// False when out of memory.
MUST_USE bool object_judge(const struct blueprint *blueprint, enum object_kind kind, const char *node,
                           const cJSON *object, enum condition *condition);
