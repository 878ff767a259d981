// Answers with sessions, as objects or as a Table for kubectl.
#pragma once

#include "gate/collect/answer.h"
#include "gate/collect/selection.h"

// A list, or with a name one session. NULL for a bad request, and when out of memory.
struct answer *listing_new(struct store *store, struct span namespace, struct span name,
                           const struct request *request, struct error *error);

// Appends the first row of the latest day that has one in the selection. Blocks.
enum outcome listing_find(struct store *store, const struct selection *selection, struct buf *row,
                          struct error *error);
