// Stores what a gate has added to one of its files, and answers how much of that file is safe. The bytes are
// taken only if they begin where the stored ones end, so a gate may send anything twice, and can change
// nothing.
#pragma once

#include "gate/collect/answer.h"

struct upload_target {
    bool is_recording; // and not a file of events
    struct span node;  // from the gate's token
    struct span day, id, offset;
    struct node_share *share; // which must outlast each step
};

// Takes the bytes from `body`. NULL for a bad request, and when out of memory.
struct answer *upload_new(struct store *store, const struct upload_target *target, struct buf *body,
                          struct error *error);
