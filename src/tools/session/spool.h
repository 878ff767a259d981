// Keeps the lines of recordings until all input is read, since only then is it known whose each session is,
// and whether it is whole. They stay as the gate wrote them, so what was sealed never reaches a disk
// unsealed. Beyond SPOOL_MEMORY_LIMIT they go to a file without a name in $TMPDIR.
#pragma once

#include "lib/base/buf.h"

#include <stdio.h>

#define SPOOL_MEMORY_LIMIT (8 * MIB)

// Zeroed memory is an empty one.
struct spool {
    struct buf memory;
    FILE *file;
    uint64_t file_size;
};

// Where one recording's lines are. Its owner frees `extents`.
struct kept_lines {
    struct buf extents;
    uint64_t size;
    bool is_cut; // later lines were not kept
};

MUST_USE bool spool_add(struct spool *spool, struct kept_lines *kept, struct span line);
// `take` returns false to stop. False if the lines could not be read.
MUST_USE bool spool_each_line(struct spool *spool, const struct kept_lines *kept,
                              bool (*take)(void *context, struct span line), void *context);
void spool_free(struct spool *spool);
