// A gate's file that has grown is stored as a folder of pieces, named START-END-LINES.jsonl. START and END
// are places in that file. LINES counts its lines so far, or is "last" for the piece that ends a recording. A
// piece that is shorter than its name says was cut by a crash and never acknowledged, and does not count.
#pragma once

#include "gate/collect/batch.h"
#include "gate/collect/volume.h"

// Eleven days of a session that never pauses.
#define PIECE_LIMIT 500000

// Zeroed memory is ready for pieces_open, and its owner must call pieces_free.
struct pieces {
    struct volume_path folder;
    struct buf whole; // of struct piece, in order
    struct buf torn;  // likewise
    size_t count;     // of the whole ones
    struct extent extent;
};

MUST_USE bool pieces_open(struct pieces *pieces, const struct volume *volume, struct volume_path folder,
                          struct error *error);
void pieces_free(struct pieces *pieces);

#define AUTO_PIECES __attribute__((cleanup(pieces_free)))

// Appends at least one byte from `*offset` on, which must be within the extent, and moves it.
MUST_USE bool pieces_read(const struct pieces *pieces, const struct volume *volume, uint64_t *offset,
                          struct buf *out, struct error *error);
// Stores the bytes that take the file to the extent `after`. Only one thread may add to a folder at a time.
MUST_USE bool pieces_add(struct pieces *pieces, const struct volume *volume, struct span bytes,
                         struct extent after, struct error *error);
