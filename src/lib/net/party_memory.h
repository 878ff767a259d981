// One budget for all that callers can make the gate hold.
//
// Whatever grows with a caller's doings has a holding, which says how large it is and which party pays. When
// a holding grows beyond the budget, room is made by cutting the largest holding of the party that holds
// most, again and again. If that is the very holding that wants to grow, it is refused instead.
#pragma once

#include "lib/net/loop.h"
#include "lib/net/party.h"

// It lives inside its owner. Zero it, set `cut`, and give it a party with holding_assign.
struct holding {
    // Must end the owner's work and free its memory. It runs as a deferred task, never inside holding_resize.
    void (*cut)(struct holding *holding);

    struct party *party;
    size_t bytes;
    bool is_cut; // from then on it counts as empty, and cannot grow
    struct link link;
    struct task cutting;
};

// From now on `party` pays, for what is held already too. The holding keeps a reference of its own.
void holding_assign(struct holding *holding, struct party *party);
// False if it may not grow so far: it keeps its old size, and the owner must give up. Shrinking never fails,
// and neither does a holding of the gate itself, whose owner must bound it.
MUST_USE bool holding_resize(struct holding *holding, size_t bytes);
// Has it cut as if room had been needed, for an owner that cannot give up on the spot.
void holding_cut(struct holding *holding);
// For a holding of the gate itself, which needs no `cut`.
void holding_resize_own(struct holding *holding, size_t bytes);
// Gives back the bytes and the party, and calls off a cut. Safe at any time, also on zeroed memory.
void holding_release(struct holding *holding);

// Until this is called, there is no limit.
void budget_set(size_t bytes);
size_t budget_size(void);
void budget_write_metrics(struct buf *out);
