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

size_t span_utf8_length(struct span span)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)span.ptr;
    if (span.len == 0 || bytes[0] < 0x80)
        return span.len > 0;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t len = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (span.len < len)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[len] && code <= 0x10ffff && !surrogate ? len : 0;
}

bool span_is_ascii(struct span span)
{
    for (size_t i = 0; i < span.len; i++)
        if ((unsigned char)span.ptr[i] > 0x7f)
            return false;
    return true;
}
