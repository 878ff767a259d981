// Borrowed bytes that carry their length. A span owns nothing and need not end in NUL.
#pragma once

#include "lib/base/compiler.h"

#include <string.h>

struct span {
    const char *ptr;
    size_t len;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
// The two arguments of a "%.*s".
#define SPAN_ARG(span) (int)(span).len, ((span).ptr ? (span).ptr : "")

// NULL gives the empty span.
static inline struct span span_of(const char *text)
{
    return text ? (struct span){text, strlen(text)} : SPAN("");
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

// Always inlined, so that the length of a literal is known when it is compiled.
__attribute__((always_inline)) static inline bool span_is(struct span span, const char *text)
{
    return span_equal(span, span_of(text));
}

// The first `len` bytes, or all of a shorter span.
static inline struct span span_head(struct span span, size_t len)
{
    return (struct span){span.ptr, MIN(len, span.len)};
}

// All but the first `len` bytes.
static inline struct span span_skip(struct span span, size_t len)
{
    return len < span.len ? (struct span){span.ptr + len, span.len - len} : SPAN("");
}

// Always inlined, as span_is is.
__attribute__((always_inline)) static inline bool span_starts_with(struct span span, struct span prefix)
{
    return span.len >= prefix.len && (prefix.len == 0 || memcmp(span.ptr, prefix.ptr, prefix.len) == 0);
}

static inline bool span_has(struct span span, char byte)
{
    return span.len > 0 && memchr(span.ptr, byte, span.len) != NULL;
}

bool span_ends_with(struct span span, struct span suffix);
bool span_contains(struct span span, struct span needle);
// These two compare ASCII letters without regard to case.
bool span_contains_fold(struct span span, struct span needle);
bool span_equal_fold(struct span a, struct span b);
// Removes spaces, tabs, CR and LF from both ends.
struct span span_trim(struct span span);
// Returns what precedes the first `separator` (everything, if there is none) and leaves what follows in
// `rest`.
struct span span_cut(struct span *rest, char separator);
// Decimal digits only; refuses the empty span and values above `max`.
MUST_USE bool span_to_uint(struct span span, uint64_t max, uint64_t *value);
// Copies into a C string; refuses a span that does not fit or holds a NUL.
MUST_USE bool span_to_string(struct span span, char *out, size_t size);
bool span_is_ascii(struct span span);
