// Each test_NAME.c is a program of its own, and defines unit_tests() to add its cases.
#pragma once

#include "lib/base/buf.h"

#include <check.h>
// check's legacy macro would hide the one in base/error.h.
#undef fail

void unit_tests(TCase *tests);

#define assert_span(actual, expected)                                                                  \
    do {                                                                                               \
        struct span actual_ = (actual);                                                                \
        const char *expected_ = (expected);                                                            \
        ck_assert_msg(span_is(actual_, expected_), "got \"%.*s\", expected \"%s\"", SPAN_ARG(actual_), \
                      expected_);                                                                      \
    } while (0)

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part) != NULL, "\"%s\" does not contain \"%s\"", text, part)

// Points `item` at each element of an array in turn.
#define EACH(item, array) \
    for (__typeof__(&(array)[0]) item = (array); item < (array) + COUNT_OF(array); item++)

// Turns ' into ", so that JSON can be written without backslashes. Valid until the next call.
static inline const char *quoted(const char *text)
{
    static char copy[2048];
    ck_assert(span_to_string(span_of(text), copy, sizeof copy));
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

static inline void add_repeated(struct buf *out, const char *text, size_t times)
{
    while (times-- > 0)
        buf_add_text(out, text);
}

static inline void add_with_crlf(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        buf_add(out, text.ptr[i] == '\n' ? SPAN("\r\n") : (struct span){text.ptr + i, 1});
}
