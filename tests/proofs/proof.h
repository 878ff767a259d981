// What every proof uses. CBMC tries every value that these functions can return.
#pragma once

#include "lib/base/buf.h"

#include <stdlib.h>

size_t nondet_size(void);
bool nondet_bool(void);

#define PROVE(condition) __CPROVER_assert(condition, #condition)

static inline size_t any_size(size_t most)
{
    size_t size = nondet_size();
    __CPROVER_assume(size <= most);
    return size;
}

// Any text of up to `size` bytes. It ends where the array does, so that a read past its end is caught.
static inline struct span any_text_in(const char *uninitialized, size_t size)
{
    size_t len = any_size(size);
    return (struct span){uninitialized + (size - len), len};
}

// CBMC has no model of this one.
void *memchr(const void *bytes, int wanted, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (((const unsigned char *)bytes)[i] == (unsigned char)wanted)
            return (unsigned char *)bytes + i;
    return NULL;
}

// Its own model of this one is much slower.
void *memcpy(void *to, const void *from, size_t len)
{
    for (size_t i = 0; i < len; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

// In place of buf.c. The proofs give each buffer an array that is just large enough, so none may need to
// grow.
bool buf_reserve(struct buf *buf, size_t extra)
{
    PROVE(extra < buf->capacity - buf->len);
    return true;
}

void buf_clear(struct buf *buf)
{
    buf->len = 0;
}
