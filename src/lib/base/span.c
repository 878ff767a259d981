#include "lib/base/span.h"

bool span_ends_with(struct span span, struct span suffix)
{
    return span.len >= suffix.len && span_equal(span_skip(span, span.len - suffix.len), suffix);
}

bool span_contains(struct span span, struct span needle)
{
    return span.len > 0 && memmem(span.ptr, span.len, needle.ptr, needle.len) != NULL;
}

static int fold(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool span_equal_fold(struct span a, struct span b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (fold(a.ptr[i]) != fold(b.ptr[i]))
            return false;
    return true;
}

bool span_contains_fold(struct span span, struct span needle)
{
    for (; span.len >= needle.len; span = span_skip(span, 1))
        if (span_equal_fold(span_head(span, needle.len), needle))
            return true;
    return false;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct span span_trim(struct span span)
{
    while (span.len > 0 && is_blank(span.ptr[0]))
        span = span_skip(span, 1);
    while (span.len > 0 && is_blank(span.ptr[span.len - 1]))
        span.len--;
    return span;
}

struct span span_cut(struct span *rest, char separator)
{
    const char *found = rest->len > 0 ? memchr(rest->ptr, separator, rest->len) : NULL;
    struct span before = found ? span_head(*rest, (size_t)(found - rest->ptr)) : *rest;
    *rest = span_skip(span_skip(*rest, before.len), 1);
    return before;
}

bool span_to_uint(struct span span, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < span.len; i++) {
        if (span.ptr[i] < '0' || span.ptr[i] > '9')
            return false;
        if (__builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, span.ptr[i] - '0', &sum))
            return false;
    }
    if (span.len == 0 || sum > max)
        return false;
    *value = sum;
    return true;
}

bool span_to_string(struct span span, char *out, size_t size)
{
    if (span.len >= size || span_has(span, '\0'))
        return false;
    if (span.len > 0)
        memcpy(out, span.ptr, span.len);
    out[span.len] = '\0';
    return true;
}

bool span_is_ascii(struct span span)
{
    for (size_t i = 0; i < span.len; i++)
        if ((unsigned char)span.ptr[i] > 0x7f)
            return false;
    return true;
}
