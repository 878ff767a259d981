// Answers with stored files, joined from their pieces. Both give NULL for a bad request, and when out of
// memory.
#pragma once

#include "gate/collect/answer.h"

// `event` is the audit event of this reading. It is stored as well, if there is room.
struct answer *download_recording(struct store *store, struct span namespace, struct span name,
                                  struct span query, struct span event, struct error *error);
// The events of all nodes on that day; or for the word "days", the days that there are.
struct answer *download_events(struct store *store, struct span day, struct error *error);
