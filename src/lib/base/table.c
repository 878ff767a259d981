#include "lib/base/table.h"

#include <stdlib.h>

static struct table_entry **bucket_of(const struct table *table, const struct digest *key)
{
    return &table->buckets[key->words[0] & (table->bucket_count - 1)];
}

static void put_in_bucket(struct table *table, struct table_entry *entry)
{
    struct table_entry **bucket = bucket_of(table, &entry->key);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static bool grow(struct table *table)
{
    size_t count = MAX(64, table->bucket_count * 2);
    struct table_entry **buckets = calloc(count, sizeof(struct table_entry *));
    if (!buckets)
        return false;
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count = count;
    LIST_EACH (link, &table->by_age)
        put_in_bucket(table, CONTAINER_OF(link, struct table_entry, age));
    return true;
}

struct table_entry *table_find(const struct table *table, const struct digest *key)
{
    struct table_entry *entry = table->buckets ? *bucket_of(table, key) : NULL;
    while (entry && !digest_equal(&entry->key, key))
        entry = entry->next_in_bucket;
    return entry;
}

bool table_add(struct table *table, struct table_entry *entry)
{
    if (table_count(table) >= table->bucket_count && !grow(table))
        return false;
    put_in_bucket(table, entry);
    list_append(&table->by_age, &entry->age);
    return true;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    if (entry->age.list != &table->by_age)
        return;
    struct table_entry **place = bucket_of(table, &entry->key);
    while (*place != entry)
        place = &(*place)->next_in_bucket;
    *place = entry->next_in_bucket;
    list_remove(&entry->age);
}

struct table_entry *table_oldest(const struct table *table)
{
    return table->by_age.first ? CONTAINER_OF(table->by_age.first, struct table_entry, age) : NULL;
}

void table_free(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}

void table_free_with_members(struct table *table, size_t entry_offset)
{
    LIST_EACH (link, &table->by_age)
        free((char *)CONTAINER_OF(link, struct table_entry, age) - entry_offset);
    table_free(table);
}
