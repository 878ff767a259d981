// What the controller knows of the cluster: for each name, whether there is such a Node and what condition
// its objects are in, and from that the next write. No I/O. Only lists and watches change this knowledge,
// never the answer to a write, which could be older than an event. The roster owns its members.
#pragma once

#include "gate/enroll/objects.h"
#include "gate/kube/object_store.h"
#include "lib/base/rate.h"
#include "lib/base/table.h"

// What is followed: each enum object_kind, and these.
enum {
    NODES = OBJECT_KIND_COUNT,
    NAMESPACE,
    FEED_COUNT,
};

// A member is in the roster's `due` list after any change, in a list of the controller's while it rests, and
// in neither while it needs nothing. It is freed once nothing of its name is left, unless it is `busy`.
struct member {
    struct table_entry entry;
    struct link queue;
    enum condition conditions[NODES + 1]; // its Node is ABSENT or CORRECT
    uint64_t listings[NODES + 1];
    bool expects_gate;
    // Kept by the controller:
    bool busy;
    int64_t rests_until;
    struct rate writes;
    char name[];
};

struct feed {
    struct object_store store;
    struct object_store_type type;
    struct roster *roster;
    int subject;
};

// Zero it, set the first group, and call roster_init. It must not move afterwards.
struct roster {
    struct blueprint blueprint;
    struct strings gate_labels; // "KEY=VALUE": a Node with all of them should have a gate
    void (*changed)(struct roster *roster);

    struct feed feeds[FEED_COUNT];
    struct table members;
    struct list due;
    bool namespace_changed; // so roles and bindings must be judged anew
};

enum action {
    DO_NOTHING,
    CREATE,
    REPLACE,
    DELETE,
};

struct step {
    enum action action;
    enum object_kind kind;
};

void roster_init(struct roster *roster);
void roster_free(struct roster *roster);
// Until every list has been read, an absence means nothing.
bool roster_is_complete(const struct roster *roster);
void roster_make_all_due(struct roster *roster);
// Ends `busy`, and may free the member.
void roster_release(struct roster *roster, struct member *member);

// With `withdraw`, no node is to have an account.
struct step member_next_step(const struct member *member, bool withdraw);
