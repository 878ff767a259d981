// Byte classes that the JSON and Prometheus scanners share.
#pragma once

#include "lib/base/plain_text.h"
#include "lib/base/span.h"
#include "lib/base/unicode.h"

static inline const char *skip_digits(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}
