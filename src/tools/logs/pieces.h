// The long lines that a container runtime has cut into several entries, while they wait for their last piece.
// Streams and containers take turns in one file, so each has a place of its own. No I/O.
#pragma once

#include "lib/base/buf.h"

#define SPLIT_LINE_LIMIT 8

struct split_line {
    struct buf source; // the stream and the container; empty while the place is free
    struct buf text;
    size_t first_len; // of its first piece
    bool too_long;
};

// Zeroed memory is an empty set.
struct split_lines {
    struct split_line lines[SPLIT_LINE_LIMIT];
    size_t next_victim;
};

// The line of `source` that is waiting, or NULL.
struct split_line *pieces_find(struct split_lines *pieces, struct span source);
// Begins a line. If every place is taken, that costs another line, and sets `*lost_one`.
struct split_line *pieces_begin(struct split_lines *pieces, struct span source, bool *lost_one);
// False when out of memory.
MUST_USE bool split_line_add(struct split_line *line, struct span piece, size_t size_limit);
// Frees the line's memory and its place.
void split_line_free(struct split_line *line);
