// One budget for all that callers can make the gate hold.
//
// Whatever grows with a caller's doings has a memory_use, which says how large it is and which party pays.
// When one grows beyond the budget, room is made by cutting the largest of the party that uses most, again
// and again. If that is the very one that wants to grow, it is refused instead.
#pragma once

#include "lib/net/loop.h"
#include "lib/net/party.h"

// It lives inside its owner. Zero it, set `cut`, and give it a party with memory_use_assign.
struct memory_use {
    // Must end the owner's work and free its memory. It runs as a deferred task, never inside
    // memory_use_resize.
    void (*cut)(struct memory_use *memory_use);

    struct party *party;
    size_t bytes;
    bool is_cut; // from then on it counts as empty, and cannot grow
    struct link link;
    struct task cutting;
};

// From now on `party` pays, for what is held already too. It keeps a reference to the party.
void memory_use_assign(struct memory_use *memory_use, struct party *party);
// False if it may not grow so far: it keeps its old size, and the owner must give up. Shrinking never fails,
// and neither does the gate's own memory, whose owner must bound it.
MUST_USE bool memory_use_resize(struct memory_use *memory_use, size_t bytes);
// Has it cut as if room had been needed, for an owner that cannot give up on the spot.
void memory_use_cut(struct memory_use *memory_use);
// For the gate's own memory, which needs no `cut`.
void memory_use_resize_own(struct memory_use *memory_use, size_t bytes);
// Gives back the bytes and the party, and calls off a cut. Safe at any time, also on zeroed memory.
void memory_use_release(struct memory_use *memory_use);

// Until this is called, there is no limit.
void budget_set(size_t bytes);
size_t budget_size(void);
void budget_write_metrics(struct buf *out);
