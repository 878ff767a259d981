#include "gate/listen/http2_memory.h"

#include "lib/base/compiler.h"

#include <malloc.h>
#include <string.h>

static void *count(void *block, size_t *held)
{
    *held += malloc_usable_size(block);
    return block;
}

static void *allocate(size_t size, void *held)
{
    return count(malloc(size), held);
}

static void *allocate_zeroed(size_t members, size_t size, void *held)
{
    return count(calloc(members, size), held);
}

static void release(void *block, void *held)
{
    if (!block)
        return;
    size_t size = malloc_usable_size(block);
    *(size_t *)held -= size;
    explicit_bzero(block, size);
    free(block);
}

static void *reallocate(void *block, size_t size, void *held)
{
    void *moved = allocate(size, held);
    if (moved && block) {
        memcpy(moved, block, MIN(size, malloc_usable_size(block)));
        release(block, held);
    }
    return moved;
}

nghttp2_mem http2_allocator(size_t *held)
{
    return (nghttp2_mem){held, allocate, release, allocate_zeroed, reallocate};
}
