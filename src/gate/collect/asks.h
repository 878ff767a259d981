// Decides whose a session is. An ask is what the witness saw: someone asking the API server for a session.
// No I/O; time is an argument.
//
// Nothing in a session leads back to its ask, and order proves nothing, since another webhook may delay or
// refuse any ask. So a session is named only if every ask that it could come from is one person's. To make
// that the usual case, an ask is held, which keeps the API server waiting, while another person's like ask is
// under way.
#pragma once

#include "gate/collect/opening.h"
#include "lib/base/identity.h"
#include "lib/base/table.h"

// It lives inside its owner, who zeroes it and sets the first group.
struct ask {
    struct identity *person;
    char container[64];             // empty for any
    char node[254];                 // of the pod; empty if it is on none, or that is not known
    bool is_locating, is_unlocated; // the node is not known yet, or could not be learnt

    bool is_held;
    bool is_doubtful;        // a session that may be this one's has opened, and was not named
    bool may_have_run;       // the same, and it was not counted among the ambiguous ones either
    bool is_overdue;         // its session should have come. It names nobody, but is still a rival
    bool is_anyones;         // an overdue one, which may stand for another person's by now
    struct ask_group *group; // of like asks
    struct link link;
};

// Zero it, then set the two functions. Neither may call back.
struct asks {
    void (*released)(struct ask *ask); // it is held no longer
    void (*used)(struct ask *ask);     // its session has opened, and it has been removed
    struct table groups;
};

// `key` is from opening_key. The ask is released before this returns, or held. False when out of memory.
MUST_USE bool asks_add(struct asks *asks, struct ask *ask, const struct digest *key);
// For an ask that can be held no longer.
void asks_release(struct asks *asks, struct ask *ask);
// For an ask whose session should have come by now. If none has been seen for it, this is true and it stays
// as overdue. Otherwise it is for the owner to remove it.
MUST_USE bool asks_expire(struct asks *asks, struct ask *ask);
void asks_remove(struct asks *asks, struct ask *ask);

enum naming {
    NAMING_UNKNOWN,
    NAMING_UNASKED,
    NAMING_AMBIGUOUS,
    NAMING_NAMED,
};

extern const char *const naming_names[];

// A session that a gate has been asked to open.
struct claim {
    struct digest key;
    const char *container, *node;
    bool may_be_unseen;             // the witness may have missed its ask
    const struct digest *unseen_of; // or only an ask of the user with this name_key; NULL for none
};

// Whether the answer depends on the node of an ask that is still being looked up.
bool asks_are_locating(const struct asks *asks, const struct claim *claim);
// Appends the answer for the gate, as JSON. A gate learns nothing of, and changes nothing about, another
// node's asks.
enum naming asks_name(struct asks *asks, const struct claim *claim, struct buf *answer);
