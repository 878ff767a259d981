#include "lib/net/party.h"

#include "lib/base/log.h"
#include "lib/base/metrics.h"

#include <stdio.h>
#include <stdlib.h>

#define REMEMBERED_LIMIT 2048
#define NAME_SIZE 256

static const char *const resource_names[RESOURCE_COUNT] = {"memory", "reviews", "requests"};

static struct table parties;
static struct list unused;
static uint64_t shed[RESOURCE_COUNT];
static size_t part_count;

size_t party_reserve_part(size_t size)
{
    size_t index = part_count;
    part_count += (size + sizeof(max_align_t) - 1) / sizeof(max_align_t);
    return index;
}

static struct party *find(const struct digest *key)
{
    struct table_entry *entry = table_find(&parties, key);
    return entry ? party_ref(CONTAINER_OF(entry, struct party, entry)) : NULL;
}

static struct party *add(const struct digest *key, const char *name)
{
    struct party *party = calloc(1, sizeof *party + part_count * sizeof(max_align_t) + strlen(name) + 1);
    if (!party)
        return NULL;
    party->entry.key = *key;
    party->name = memcpy(&party->parts[part_count], name, strlen(name) + 1);
    if (table_add(&parties, &party->entry))
        return party_ref(party);
    free(party);
    return NULL;
}

struct party *party_of_address(const char *ip)
{
    // The first part keeps a user who is named like an address from being taken for it.
    const struct span parts[] = {SPAN("address"), span_of(ip)};
    struct digest key;
    if (!digest_parts(parts, COUNT_OF(parts), &key))
        return NULL;
    struct party *party = find(&key);
    return party ? party : add(&key, ip[0] ? ip : "the local socket");
}

struct party *party_of_user(const struct identity *user, struct span namespace)
{
    const struct span parts[] = {digest_span(&user->name_key), namespace};
    struct digest key = user->name_key;
    if (namespace.len > 0 && !digest_parts(parts, COUNT_OF(parts), &key))
        return NULL;
    struct party *party = find(&key);
    if (party)
        return party;
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s%s%.*s", user->username, namespace.len > 0 ? " for the namespace " : "",
             SPAN_ARG(namespace));
    return add(&key, name);
}

struct party *party_of_node(const struct identity *user)
{
    const struct span parts[] = {SPAN("node"), digest_span(&user->name_key), span_of(user->node_name)};
    struct digest key;
    if (!digest_parts(parts, COUNT_OF(parts), &key))
        return NULL;
    struct party *party = find(&key);
    if (party)
        return party;
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s on the node %s", user->username, user->node_name);
    return add(&key, name);
}

struct party *party_ref(struct party *party)
{
    if (party && party->references++ == 0)
        list_remove(&party->unused);
    return party;
}

static void forget_longest_unused(void)
{
    struct party *party = CONTAINER_OF(list_pop(&unused), struct party, unused);
    table_remove(&parties, &party->entry);
    free(party);
}

void party_unref(struct party *party)
{
    if (!party || --party->references > 0)
        return;
    list_append(&unused, &party->unused);
    if (unused.count > REMEMBERED_LIMIT)
        forget_longest_unused();
}

void party_forget_all(void)
{
    while (unused.count > 0)
        forget_longest_unused();
    table_free(&parties);
}

void party_note_shed(const struct party *party, enum resource resource)
{
    static struct log_limit limits[RESOURCE_COUNT];
    shed[resource]++;
    log_limited(&limits[resource], "shedding the work of %s, which has used its share of %s",
                party ? party->name : "the gate", resource_names[resource]);
}

void party_write_metrics(struct buf *out)
{
    metrics_write_family(out, "shed_total", "counter",
                         "Work that was refused or cut because its party had used its share.");
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        metrics_write_sample(out, "shed_total", shed[i], "resource=\"%s\"", resource_names[i]);
}
