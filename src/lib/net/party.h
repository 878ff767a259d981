// A party is whoever pays for a piece of work: a user once that is known, and before that an address. All
// that callers share is divided among parties: memory (party_memory.h), the loop's time (party_turn.h) and
// the API server's reviews (auth/). A NULL party is the gate itself, which is never refused or made to wait.
//
// Parties are counted references. One that nobody holds is remembered for a while, so that its rates do not
// start afresh with each request.
#pragma once

#include "lib/base/fair_queue.h"
#include "lib/base/identity.h"
#include "lib/base/table.h"

struct party {
    struct table_entry entry;
    size_t references;
    struct link unused; // among the parties that nobody holds

    // Kept by party_memory.c:
    size_t bytes_held;
    struct list memory_uses;
    struct link holder;

    // Kept by party_turn.c:
    struct subqueue turns;
    int64_t micros_owed, last_turn_end;
    uint64_t owed_in_round;
    int sure_turns;

    const char *name; // for the log, and cut short if it is long
    max_align_t parts[];
};

// Gives every party a zeroed `type` that only this file sees, as `type *getter(struct party *)`. That is how
// a higher layer keeps its own counts for each party.
// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define PARTY_PART(type, getter)                                    \
    static size_t getter##_index;                                   \
    __attribute__((constructor)) static void getter##_reserve(void) \
    {                                                               \
        getter##_index = party_reserve_part(sizeof(type));          \
    }                                                               \
    static type *getter(struct party *party)                        \
    {                                                               \
        return (type *)(void *)&party->parts[getter##_index];       \
    }
// NOLINTEND(bugprone-macro-parentheses)

// For PARTY_PART alone, which calls it before any party is made.
size_t party_reserve_part(size_t size);

// Both give a new reference, or NULL when out of memory. `ip` is empty for a Unix socket.
struct party *party_of_address(const char *ip);
// With a namespace, it is a party apart from the user's own: the API server speaks for many tenants.
struct party *party_of_user(const struct identity *user, struct span namespace);
// For a token that is bound to a node. Each node is a party, although the gates of all share one user.
struct party *party_of_node(const struct identity *user);

// Both accept NULL.
struct party *party_ref(struct party *party);
void party_unref(struct party *party);
// Before the process exits, when nobody holds a party any more.
void party_forget_all(void);

enum resource {
    RESOURCE_MEMORY,
    RESOURCE_REVIEWS,
    RESOURCE_REQUESTS,
    RESOURCE_COUNT,
};

// Counts work that was refused or cut because the party had used its share, and names the party in the log.
void party_note_shed(const struct party *party, enum resource resource);
void party_write_metrics(struct buf *out);
