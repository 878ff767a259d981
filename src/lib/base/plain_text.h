// Finds the text that needs no escape between quotes, in JSON or in Prometheus' format.
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Skips to the next quote, backslash, control byte or non-ASCII byte. Most of a body passes through here, so
// it tests eight bytes at once: subtracting from each byte sets its top bit if the byte was smaller. A borrow
// or a carry can mark a byte wrongly, but only after a true hit, and only the first hit is used.
static inline const char *skip_plain_text(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t quotes = (word ^ (ones * '"')) - ones, backslashes = (word ^ (ones * '\\')) - ones;
        uint64_t hits = (word | quotes | backslashes | (word - ones * ' ') | (word + ones)) & (ones * 0x80);
        if (hits)
            return at + __builtin_ctzll(hits) / 8;
    }
    while (at < end && (unsigned char)*at >= ' ' && (unsigned char)*at < 0x7f && *at != '"' && *at != '\\')
        at++;
    return at;
}
