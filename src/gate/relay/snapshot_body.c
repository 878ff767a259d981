#include "gate/relay/snapshot_body.h"

#include <stdlib.h>

struct snapshot_block {
    struct snapshot_block *next;
    size_t len;
    char data[SNAPSHOT_BLOCK_SIZE];
};

static bool add_block(struct snapshot_body *body)
{
    struct snapshot_block *block = malloc(sizeof *block);
    if (!block)
        return false;
    block->next = NULL;
    block->len = 0;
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
    body->last = NULL;
}
