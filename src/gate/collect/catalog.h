// The rows of each day, in order of their start. Every call blocks, and any thread may make it.
//
// On the volume a day's rows are a log, in which a later row replaces an earlier one of the same session. The
// log is cut into segments, named DAY/_index/SEGMENT-SIZE.jsonl. The last one grows by being written anew
// under its new size, so a busy day is a few hundred files. In memory there are only the places of the rows,
// and only for the days that were used last.
#pragma once

#include "gate/collect/names.h"
#include "gate/collect/volume.h"

// Of these, a node may have as many as are left. Past that, one row says that the list lacks some.
#define DAY_ROW_LIMIT 500000

// NULL when out of memory. The volume outlives it.
struct catalog *catalog_new(const struct volume *volume);
void catalog_free(struct catalog *catalog);

// Adds a row, or merges it with the one that its session has. Doing so twice changes nothing.
MUST_USE bool catalog_put(struct catalog *catalog, struct span row, struct error *error);
// Says that all of a session's recording is stored.
MUST_USE bool catalog_note_recording(struct catalog *catalog, int64_t day, struct span node,
                                     const struct uuid *id, struct error *error);
// Returns once all that any thread has changed is on the volume.
MUST_USE bool catalog_commit(struct catalog *catalog, struct error *error);

// A row's place in the order.
struct row_key {
    int64_t started;
    struct uuid id;
    uint64_t node; // a hash
};

// A notice is a row that stands for those that a day's list lacks. A walk passes over none.
bool catalog_is_notice(const struct row_key *key);
void catalog_write_notice(struct buf *out, int64_t day, struct span node, struct span namespace,
                          struct span message);

struct catalog_walk {
    int64_t day;
    struct row_key after; // moves with the walk
    int64_t since;
    // These two and `since` let it pass over most rows unread. The visitor must still check them.
    struct span namespace, id_prefix;
    // The row ends in a newline. False pauses the walk after it.
    bool (*visit)(struct catalog_walk *walk, struct span row);
    bool is_at_end;
};

// Visits some of the day's next rows, and pauses by itself so that others get their turn.
MUST_USE bool catalog_walk(struct catalog *catalog, struct catalog_walk *walk, struct error *error);
