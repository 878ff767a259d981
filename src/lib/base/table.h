// A hash table keyed by digest, whose entries live inside its members and are also listed from least to most
// recently touched. Zeroed memory is an empty table.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/list.h"

struct table_entry {
    struct digest key;
    struct table_entry *next_in_bucket;
    struct link age;
};

struct table {
    struct table_entry **buckets;
    size_t bucket_count;
    struct list by_age;
};

struct table_entry *table_find(const struct table *table, const struct digest *key);
// The entry's key must be set, and not yet in the table.
MUST_USE bool table_add(struct table *table, struct table_entry *entry);
// Does nothing to an entry that is not in the table.
void table_remove(struct table *table, struct table_entry *entry);
// The least recently added or touched entry, or NULL.
struct table_entry *table_oldest(const struct table *table);
// Frees the buckets; the entries are their owner's.
void table_free(struct table *table);
// Also passes each member to free(). `entry_offset` is that of the entry within a member.
void table_free_with_members(struct table *table, size_t entry_offset);

static inline void table_touch(struct table *table, struct table_entry *entry)
{
    list_append(&table->by_age, &entry->age);
}

static inline size_t table_count(const struct table *table)
{
    return table->by_age.count;
}
