// Answers with sessions, as objects or as a Table for kubectl.
#pragma once

#include "gate/collect/answer.h"
#include "gate/collect/selection.h"

// A list, or with a name one session. NULL for a bad request, and when out of memory.
struct answer *listing_new(struct store *store, struct span namespace, struct span name,
                           const struct request *request, struct error *error);

// Searches the latest day of the selection, and takes that day out of it. Appends the first row that is
// selected, if there is one. Refuses when no day is left. Blocks.
enum outcome listing_search(struct store *store, struct selection *selection, struct buf *row,
                            struct error *error);
