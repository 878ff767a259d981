// Remembers the answers of reviews, up to a number and a size, and forgets the least recently used first,
// though one user's many tokens only displace each other. It owns its entries, and each entry a reference to
// its identity. Time is an argument.
#pragma once

#include "lib/base/table.h"
#include "lib/kube/review.h"
#include "lib/net/party_memory.h"

struct lifetimes {
    int64_t accepted, refused;
    int64_t stale;     // how long an expired acceptance may stand in for a verdict that does not arrive
    int64_t not_after; // an instant that caps both; INT64_MAX for none
};

struct cache_entry {
    struct table_entry entry;
    bool accepted;
    bool refreshable; // another review could make it last longer
    int64_t asked_at, expires, stale_until, used_at, next_refresh;
    struct identity *identity;
    char reason[];
};

// Refusals are kept apart, so that a flood of them evicts no acceptance. Zero it, then set the two limits.
struct cache {
    size_t capacity, byte_limit; // of each table; a byte limit of 0 is none
    struct table accepted, refused;
    size_t bytes[2]; // of refusals, and of acceptances
    struct memory_use memory_use;
    uint64_t hits, misses;
};

// Also gives an expired entry. It is valid until the next cache_store.
struct cache_entry *cache_find(struct cache *cache, const struct digest *key);
// Lifetimes count from `asked_at`, and an answer never replaces that of a later question.
void cache_store(struct cache *cache, const struct digest *key, const struct review_result *result,
                 const struct lifetimes *lifetimes, int64_t asked_at);

#define NO_REFRESH INT64_C(-1)
// Notes a use. Returns after how long the entry should be reviewed again so that the next use, if it comes at
// the same pace, finds it valid; or NO_REFRESH.
int64_t cache_use(struct cache_entry *entry, int64_t now);
// The same, for a use under which the entry holds until `expires`.
int64_t cache_use_until(struct cache_entry *entry, int64_t expires, int64_t now);

size_t cache_count(const struct cache *cache);
void cache_free(struct cache *cache);
