#include "gate/enroll/roster.h"

#include "lib/policy/path.h"

#include <stdlib.h>

#define MEMBER_LIMIT 100000

static void free_member(struct roster *roster, struct member *member)
{
    list_remove(&member->queue);
    table_remove(&roster->members, &member->entry);
    free(member);
}

static void free_if_unused(struct roster *roster, struct member *member)
{
    for (size_t i = 0; i < COUNT_OF(member->conditions); i++)
        if (member->conditions[i] != ABSENT)
            return;
    if (!member->busy)
        free_member(roster, member);
}

void roster_release(struct roster *roster, struct member *member)
{
    member->busy = false;
    free_if_unused(roster, member);
}

// NULL when out of memory or at the limit.
static struct member *find_or_add(struct roster *roster, struct span name)
{
    struct digest key;
    if (!digest_of(name, &key))
        return NULL;
    struct table_entry *entry = table_find(&roster->members, &key);
    if (entry)
        return CONTAINER_OF(entry, struct member, entry);
    struct member *member =
        table_count(&roster->members) < MEMBER_LIMIT ? calloc(1, sizeof *member + name.len + 1) : NULL;
    if (!member)
        return NULL;
    member->entry.key = key;
    memcpy(member->name, name.ptr, name.len);
    if (table_add(&roster->members, &member->entry))
        return member;
    free(member);
    return NULL;
}

// May free the member.
static void note(struct feed *feed, struct member *member, enum condition condition)
{
    struct roster *roster = feed->roster;
    member->listings[feed->subject] = feed->store.listing;
    if (member->conditions[feed->subject] != condition) {
        member->conditions[feed->subject] = condition;
        list_append(&roster->due, &member->queue);
        roster->changed(roster);
    }
    free_if_unused(roster, member);
}

static bool has_labels(const cJSON *node, const struct strings *wanted)
{
    const cJSON *labels = json_get_object(json_get_object(node, "metadata"), "labels");
    size_t matches = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        struct span value = span_of(wanted->items[i]);
        struct span key = span_cut(&value, '=');
        const cJSON *label;
        cJSON_ArrayForEach (label, labels)
            matches += span_is(key, label->string) && span_is(value, cJSON_GetStringValue(label));
    }
    return matches == wanted->count;
}

static bool read_object(struct object_store *store, const cJSON *object, bool exists)
{
    struct feed *feed = CONTAINER_OF(store, struct feed, store);
    struct roster *roster = feed->roster;
    struct span name = object_metadata(object, "name");
    if (feed->subject == NODES ? !is_dns_subdomain(name)
                               : !object_find_node(&roster->blueprint, feed->subject, name, &name))
        return true;
    struct member *member = find_or_add(roster, name);
    if (!member)
        return false;

    enum condition condition = exists ? CORRECT : ABSENT;
    if (feed->subject == NODES) {
        member->expects_gate = has_labels(object, &roster->gate_labels);
    } else if (exists && !object_judge(&roster->blueprint, feed->subject, member->name, object, &condition)) {
        free_if_unused(roster, member);
        return false;
    }
    note(feed, member, condition);
    return true;
}

static bool put(struct object_store *store, const cJSON *object)
{
    return read_object(store, object, true);
}

static bool drop(struct object_store *store, const cJSON *object)
{
    return read_object(store, object, false);
}

static void sweep(struct object_store *store)
{
    struct feed *feed = CONTAINER_OF(store, struct feed, store);
    LIST_EACH (link, &feed->roster->members.by_age) {
        struct member *member = CONTAINER_OF(link, struct member, entry.age);
        if (feed->subject != NAMESPACE && member->listings[feed->subject] != store->listing)
            note(feed, member, ABSENT);
    }
    feed->roster->changed(feed->roster);
}

// Its deletion needs no handling: the policy check then fails, so nothing more is granted.
static bool read_namespace(struct object_store *store, const cJSON *namespace)
{
    struct roster *roster = CONTAINER_OF(store, struct feed, store)->roster;
    struct span uid = object_metadata(namespace, "uid");
    if (span_is(uid, roster->blueprint.namespace_uid))
        return true;
    roster->namespace_changed = true;
    roster->changed(roster);
    return span_to_string(uid, roster->blueprint.namespace_uid, UID_SIZE);
}

void roster_init(struct roster *roster)
{
    for (int subject = 0; subject < FEED_COUNT; subject++) {
        struct feed *feed = &roster->feeds[subject];
        *feed = (struct feed){.store.type = &feed->type, .roster = roster, .subject = subject};
        feed->type = (struct object_store_type){
            .list_kind = subject < OBJECT_KIND_COUNT ? object_types[subject].list_kind : NULL,
            .put = subject == NAMESPACE ? read_namespace : put,
            .drop = subject == NAMESPACE ? read_namespace : drop,
            .sweep = sweep,
        };
    }
}

void roster_free(struct roster *roster)
{
    LIST_EACH (link, &roster->members.by_age)
        free_member(roster, CONTAINER_OF(link, struct member, entry.age));
    table_free(&roster->members);
}

bool roster_is_complete(const struct roster *roster)
{
    for (int subject = 0; subject < FEED_COUNT; subject++)
        if (!roster->feeds[subject].store.listed)
            return false;
    return roster->blueprint.namespace_uid[0] && !roster->namespace_changed;
}

void roster_make_all_due(struct roster *roster)
{
    LIST_EACH (link, &roster->members.by_age)
        list_append(&roster->due, &CONTAINER_OF(link, struct member, entry.age)->queue);
}

// The account goes first, which voids its tokens.
static struct step next_removal(const struct member *member)
{
    for (int kind = ACCOUNT; kind >= ROLE; kind--) {
        enum condition condition = member->conditions[kind];
        if (condition == CORRECT || condition == EDITED || condition == REPOINTED)
            return (struct step){DELETE, kind};
    }
    return (struct step){.action = DO_NOTHING};
}

struct step member_next_step(const struct member *member, bool withdraw)
{
    if (withdraw || member->conditions[NODES] == ABSENT)
        return next_removal(member);
    // What may grant too much is mended before anything is added. Replacing an object that is leaving drops
    // its finalizers, so that it can be made anew.
    for (int kind = ROLE; kind <= ACCOUNT; kind++)
        if (member->conditions[kind] != CORRECT && member->conditions[kind] != ABSENT)
            return (struct step){member->conditions[kind] == REPOINTED ? DELETE : REPLACE, kind};
    for (int kind = ROLE; kind <= ACCOUNT; kind++)
        if (member->conditions[kind] == ABSENT)
            return (struct step){CREATE, kind};
    return (struct step){.action = DO_NOTHING};
}
