#include "gate/relay/snapshot_body.h"

#include "gate/views/sieve.h"

#include <stdlib.h>

// Making their sieves takes about a millisecond.
#define BLOCKS_SIFTED_AT_ONCE 16

_Static_assert(SNAPSHOT_BLOCK_SIZE <= SIEVE_BLOCK_LIMIT, "a sieve must cover a block");

struct snapshot_block {
    struct snapshot_block *next;
    size_t len;
    bool has_sieve;
    struct sieve sieve;
    char data[SNAPSHOT_BLOCK_SIZE];
};

struct kept_view {
    struct table_entry entry;
    size_t len;
    char data[];
};

static bool add_block(struct snapshot_body *body)
{
    struct snapshot_block *block = malloc(sizeof *block);
    if (!block)
        return false;
    block->next = NULL;
    block->len = 0;
    block->has_sieve = false;
    *(body->last ? &body->last->next : &body->first) = block;
    body->last = block;
    body->memory += sizeof *block;
    return true;
}

bool snapshot_body_add(struct snapshot_body *body, struct span bytes)
{
    while (bytes.len > 0) {
        if ((!body->last || body->last->len == SNAPSHOT_BLOCK_SIZE) && !add_block(body))
            return false;
        struct span piece = span_head(bytes, SNAPSHOT_BLOCK_SIZE - body->last->len);
        memcpy(body->last->data + body->last->len, piece.ptr, piece.len);
        body->last->len += piece.len;
        bytes = span_skip(bytes, piece.len);
    }
    return true;
}

struct span snapshot_body_read(const struct snapshot_body *body, struct snapshot_cursor *cursor)
{
    if (!cursor->block)
        cursor->block = body->first;
    else if (cursor->offset == cursor->block->len && cursor->block->next)
        *cursor = (struct snapshot_cursor){cursor->block->next, 0};
    if (!cursor->block)
        return SPAN("");
    struct span piece = {cursor->block->data + cursor->offset, cursor->block->len - cursor->offset};
    cursor->offset = cursor->block->len;
    return piece;
}

struct span snapshot_body_sift(struct snapshot_body *body, struct snapshot_cursor *cursor,
                               struct span namespace)
{
    static char memory[2 * SNAPSHOT_BLOCK_SIZE]; // never outgrown
    struct buf sifted = {.data = memory, .capacity = sizeof memory};
    for (int i = 0; i < BLOCKS_SIFTED_AT_ONCE && sifted.len < SNAPSHOT_BLOCK_SIZE; i++) {
        struct span piece = snapshot_body_read(body, cursor);
        struct snapshot_block *block = cursor->block;
        if (piece.len == 0 || piece.len < block->len) { // the end, or the rest of a block that was begun
            buf_add(&sifted, piece);
            break;
        }
        if (!block->has_sieve)
            sieve_make(&block->sieve, piece);
        block->has_sieve = true;
        sieve_sift(&block->sieve, piece, namespace, &sifted);
    }
    return buf_span(&sifted);
}

void snapshot_body_keep_view(struct snapshot_body *body, struct span namespace, struct span view, size_t room)
{
    size_t size = sizeof(struct kept_view) + view.len;
    bool fits = size <= room && body->views_memory + size <= (body->memory - body->views_memory) / 8;
    struct kept_view *kept = fits ? calloc(1, size) : NULL;
    if (!kept || !digest_of(namespace, &kept->entry.key) || table_find(&body->views, &kept->entry.key) ||
        !table_add(&body->views, &kept->entry)) {
        free(kept);
        return;
    }
    memcpy(kept->data, view.ptr, view.len);
    kept->len = view.len;
    body->views_memory += size;
    body->memory += size;
}

struct span snapshot_body_find_view(const struct snapshot_body *body, struct span namespace)
{
    struct digest key;
    struct table_entry *entry = digest_of(namespace, &key) ? table_find(&body->views, &key) : NULL;
    const struct kept_view *kept = entry ? CONTAINER_OF(entry, struct kept_view, entry) : NULL;
    return kept ? (struct span){kept->data, kept->len} : SPAN("");
}

static void drop_until(struct snapshot_body *body, const struct snapshot_block *kept)
{
    while (body->first != kept) {
        struct snapshot_block *block = body->first;
        body->first = block->next;
        body->memory -= sizeof *block;
        free(block);
    }
}

void snapshot_body_drop_read(struct snapshot_body *body, const struct snapshot_cursor *cursor)
{
    if (cursor->block)
        drop_until(body, cursor->block);
}

void snapshot_body_free(struct snapshot_body *body)
{
    drop_until(body, NULL);
    table_free_with_members(&body->views, offsetof(struct kept_view, entry));
    *body = (struct snapshot_body){0};
}
