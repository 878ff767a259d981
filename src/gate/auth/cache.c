#include "gate/auth/cache.h"

#include "lib/base/clock.h"

#include <stdlib.h>

// A caller that comes less often than this is not a steady one.
#define LONGEST_PACE (5 * MINUTE)
#define SHORT_LIFE (10 * SECOND)
#define NEVER_USED INT64_MIN
// In a full cache, a user that has this fraction of the entries makes room among its own.
#define SHARE_OF_ONE_USER 16

static struct cache_entry *entry_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct cache_entry, entry) : NULL;
}

static struct table *table_for(struct cache *cache, bool accepted)
{
    return accepted ? &cache->accepted : &cache->refused;
}

static size_t size_of(const struct cache_entry *entry)
{
    return sizeof *entry + strlen(entry->reason) + identity_memory(entry->identity);
}

static void set_bytes(struct cache *cache, bool accepted, size_t bytes)
{
    cache->bytes[accepted] = bytes;
    memory_use_resize_own(&cache->memory_use, cache->bytes[false] + cache->bytes[true]);
}

static void drop(struct cache *cache, struct cache_entry *entry)
{
    set_bytes(cache, entry->accepted, cache->bytes[entry->accepted] - size_of(entry));
    table_remove(table_for(cache, entry->accepted), &entry->entry);
    identity_unref(entry->identity);
    free(entry);
}

struct cache_entry *cache_find(struct cache *cache, const struct digest *key)
{
    struct table_entry *found = table_find(&cache->accepted, key);
    struct cache_entry *entry = entry_of(found ? found : table_find(&cache->refused, key));
    if (entry)
        table_touch(table_for(cache, entry->accepted), &entry->entry);
    return entry;
}

// The least recently used, unless that is still good and the newcomer's user has its share already.
static struct cache_entry *choose_victim(struct table *table, const struct cache_entry *newcomer)
{
    struct cache_entry *oldest = entry_of(table_oldest(table)), *own_oldest = NULL;
    if (!newcomer->identity || oldest->stale_until <= newcomer->asked_at)
        return oldest;
    size_t owned = 0;
    LIST_EACH (link, &table->by_age) {
        struct cache_entry *entry = entry_of(CONTAINER_OF(link, struct table_entry, age));
        if (!entry->identity || strcmp(entry->identity->username, newcomer->identity->username) != 0)
            continue;
        own_oldest = own_oldest ? own_oldest : entry;
        if (++owned > table_count(table) / SHARE_OF_ONE_USER)
            return own_oldest;
    }
    return oldest;
}

void cache_store(struct cache *cache, const struct digest *key, const struct review_result *result,
                 const struct lifetimes *lifetimes, int64_t asked_at)
{
    bool accepted = result->answer == REVIEW_ACCEPTED;
    struct cache_entry *old = cache_find(cache, key);
    // Of two answers to questions put in the same millisecond, the refusal stands.
    if (old && (old->asked_at > asked_at || (old->asked_at == asked_at && accepted && !old->accepted)))
        return;
    int64_t used_at = old ? old->used_at : NEVER_USED;
    if (old)
        drop(cache, old);

    struct cache_entry *entry = malloc(sizeof *entry + strlen(result->reason) + 1);
    if (!entry)
        return;
    int64_t expires = asked_at + (accepted ? lifetimes->accepted : lifetimes->refused);
    int64_t not_after = accepted ? lifetimes->not_after : INT64_MAX;
    *entry = (struct cache_entry){
        .entry.key = *key,
        .accepted = accepted,
        .refreshable = expires > asked_at && expires < not_after,
        .asked_at = asked_at,
        .expires = MIN(expires, not_after),
        .stale_until = MIN(expires + (accepted ? lifetimes->stale : 0), not_after),
        .used_at = used_at,
        .identity = result->identity ? identity_ref(result->identity) : NULL,
    };
    memcpy(entry->reason, result->reason, strlen(result->reason) + 1);

    struct table *table = table_for(cache, accepted);
    set_bytes(cache, accepted, cache->bytes[accepted] + size_of(entry));
    while (table_count(table) >= cache->capacity ||
           (table_count(table) > 0 && cache->byte_limit > 0 && cache->bytes[accepted] > cache->byte_limit))
        drop(cache, choose_victim(table, entry));
    if (!table_add(table, &entry->entry))
        drop(cache, entry);
}

int64_t cache_use(struct cache_entry *entry, int64_t now)
{
    return cache_use_until(entry, entry->expires, now);
}

int64_t cache_use_until(struct cache_entry *entry, int64_t expires, int64_t now)
{
    int64_t lifetime = expires - entry->asked_at;
    int64_t pace = entry->used_at == NEVER_USED ? 0 : now - entry->used_at; // the time between two uses
    entry->used_at = now;

    // A busy entry is renewed in the last quarter of its life. A slow caller's is renewed once it would not
    // outlast the next use, even if that came half a pace late.
    bool ends_soon = expires - now <= MAX(lifetime / 4, pace + pace / 2);
    if (!entry->refreshable || !ends_soon || now < entry->next_refresh || pace > LONGEST_PACE)
        return NO_REFRESH;

    // Renewals are at least an eighth of a life apart, or a second while the API server gives no answer.
    int64_t least_gap = lifetime / 8;
    entry->next_refresh = now + MIN(SECOND, least_gap);
    // An answer obtained now might expire before the next use, so ask when that use falls in mid-life.
    if (pace + pace / 4 >= lifetime)
        return MAX(pace - lifetime / 2, 0);
    if (now - entry->asked_at < least_gap)
        return NO_REFRESH;
    // A short life covers more uses if it begins just before the next one.
    return lifetime <= SHORT_LIFE ? pace - pace / 4 : 0;
}

size_t cache_count(const struct cache *cache)
{
    return table_count(&cache->accepted) + table_count(&cache->refused);
}

void cache_free(struct cache *cache)
{
    for (int accepted = 0; accepted <= 1; accepted++) {
        struct table *table = table_for(cache, accepted);
        while (table_count(table) > 0)
            drop(cache, entry_of(table_oldest(table)));
        table_free(table);
    }
}
