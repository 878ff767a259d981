// Keys for tables and caches: SHA-256 under a secret of this process, so that a key reveals nothing of a
// token and no caller can aim at a bucket. For the loop's thread only.
#pragma once

#include "lib/base/span.h"

struct digest {
    uint64_t words[4];
};

// Each part is hashed with its length, so ("ab", "c") and ("a", "bc") differ.
MUST_USE bool digest_parts(const struct span *parts, size_t count, struct digest *digest);

static inline MUST_USE bool digest_of(struct span bytes, struct digest *digest)
{
    return digest_parts(&bytes, 1, digest);
}

static inline struct span digest_span(const struct digest *digest)
{
    return (struct span){(const char *)digest, sizeof *digest};
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
    return span_equal(digest_span(a), digest_span(b));
}

// Unpredictable bits from the kernel, fetched in bulk.
uint64_t random_bits(void);
