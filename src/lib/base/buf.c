#include "lib/base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char *move_secret(const struct buf *buf, size_t capacity)
{
    char *moved = malloc(capacity);
    if (moved && buf->data) {
        memcpy(moved, buf->data, buf->len);
        explicit_bzero(buf->data, buf->len);
        free(buf->data);
    }
    return moved;
}

bool buf_reserve(struct buf *buf, size_t extra)
{
    if (extra > SIZE_MAX / 4 - buf->len)
        buf->failed = true;
    if (buf->failed)
        return false;
    if (buf->data && extra < buf->capacity - buf->len)
        return true;

    size_t capacity = MAX(buf->len + extra + 1, MAX(buf->capacity + buf->capacity / 2, 64));
    char *grown = buf->secret ? move_secret(buf, capacity) : realloc(buf->data, capacity);
    if (!grown) {
        buf->failed = true;
        return false;
    }
    buf->data = grown;
    buf->capacity = capacity;
    return true;
}

void buf_add_uint(struct buf *buf, uint64_t value)
{
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    buf_add(buf, (struct span){digits + first, sizeof digits - first});
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len < 0 || !buf_reserve(buf, (size_t)len)) {
        buf->failed = true;
        return;
    }
    va_start(args, format);
    vsnprintf(buf->data + buf->len, (size_t)len + 1, format, args);
    va_end(args);
    buf->len += (size_t)len;
}

const char *buf_string(struct buf *buf)
{
    if (!buf_reserve(buf, 0))
        return "";
    buf->data[buf->len] = '\0';
    return buf->data;
}

void buf_consume(struct buf *buf, size_t len)
{
    len = MIN(len, buf->len);
    if (len == 0)
        return;
    buf->len -= len;
    memmove(buf->data, buf->data + len, buf->len);
    if (buf->secret)
        explicit_bzero(buf->data + buf->len, len);
}

void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->len);
    buf->failed = false;
}

void buf_free(struct buf *buf)
{
    buf_clear(buf);
    free(buf->data);
    *buf = (struct buf){.secret = buf->secret};
}
