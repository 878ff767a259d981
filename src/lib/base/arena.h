// Many allocations with one lifetime, such as a loaded file's. Zeroed memory is an empty arena.
#pragma once

#include "lib/base/span.h"

struct arena {
    struct arena_block *blocks;
};

#define AUTO_ARENA __attribute__((cleanup(arena_free)))

// Zeroed memory for `count` objects, or NULL.
void *arena_alloc(struct arena *arena, size_t count, size_t size);
// A NUL-terminated copy, or NULL.
char *arena_string(struct arena *arena, struct span text);
// Wipes as it frees, since configuration holds credentials.
void arena_free(struct arena *arena);
