#include "gate/collect/asks.h"

#include <stdlib.h>

#define CANDIDATES_LIMIT 900

const char *const naming_names[] = {"unknown", "unasked", "ambiguous", "named"};

struct ask_group {
    struct table_entry entry;
    struct list asks; // the oldest first
    size_t unnamed;   // how many of the released ones have had their session, without it being known which
};

static struct ask *ask_of(struct link *link)
{
    return CONTAINER_OF(link, struct ask, link);
}

static bool is_same_person(const struct ask *a, const struct ask *b)
{
    return !a->is_anyones && !b->is_anyones && digest_equal(&a->person->name_key, &b->person->name_key);
}

static bool may_be_same_container(const char *a, const char *b)
{
    return !a[0] || !b[0] || strcmp(a, b) == 0;
}

// Once an ask is in doubt, waiting for it would not help.
static bool is_worth_holding(const struct ask *ask)
{
    bool has_rival = false;
    LIST_EACH (link, &ask->group->asks) {
        const struct ask *other = ask_of(link);
        if (other->is_held || is_same_person(ask, other) ||
            !may_be_same_container(ask->container, other->container))
            continue;
        if (other->is_doubtful || other->is_overdue)
            return false;
        has_rival = true;
    }
    return has_rival;
}

void asks_release(struct asks *asks, struct ask *ask)
{
    if (!ask->is_held)
        return;
    ask->is_held = false;
    asks->released(ask);
}

static bool is_counted(const struct ask *ask)
{
    return !ask->is_held && !ask->is_overdue;
}

// After any change: removes the asks that have all had their sessions, and releases those that need not wait.
static void settle(struct asks *asks, struct ask_group *group)
{
    size_t released = 0;
    LIST_EACH (link, &group->asks)
        released += is_counted(ask_of(link));
    if (group->unnamed >= released) {
        group->unnamed = 0;
        LIST_EACH (link, &group->asks) {
            if (is_counted(ask_of(link))) {
                list_remove(link);
                asks->used(ask_of(link));
            }
        }
    }
    LIST_EACH (link, &group->asks)
        if (ask_of(link)->is_held && !is_worth_holding(ask_of(link)))
            asks_release(asks, ask_of(link));
    if (group->asks.count == 0) {
        table_remove(&asks->groups, &group->entry);
        free(group);
    }
}

static struct ask_group *find_group(const struct asks *asks, const struct digest *key)
{
    struct table_entry *entry = table_find(&asks->groups, key);
    return entry ? CONTAINER_OF(entry, struct ask_group, entry) : NULL;
}

bool asks_add(struct asks *asks, struct ask *ask, const struct digest *key)
{
    if (!(ask->group = find_group(asks, key))) {
        struct ask_group *group = calloc(1, sizeof *group);
        if (group)
            group->entry.key = *key;
        if (!group || !table_add(&asks->groups, &group->entry)) {
            free(group);
            return false;
        }
        ask->group = group;
    }
    ask->is_held = true;
    list_append(&ask->group->asks, &ask->link);
    if (!is_worth_holding(ask))
        asks_release(asks, ask);
    return true;
}

bool asks_expire(struct asks *asks, struct ask *ask)
{
    asks_release(asks, ask);
    if (ask->group->unnamed > 0 || ask->may_have_run)
        return false;
    ask->is_overdue = true;
    settle(asks, ask->group);
    return true;
}

void asks_remove(struct asks *asks, struct ask *ask)
{
    // Taking it for one that had its session keeps the others open, which can cost a name but never falsify
    // one.
    ask->group->unnamed -= is_counted(ask) && ask->group->unnamed > 0;
    list_remove(&ask->link);
    settle(asks, ask->group);
}

static bool is_candidate(const struct ask *ask, const struct claim *claim)
{
    return !ask->is_held && may_be_same_container(ask->container, claim->container);
}

static void write_candidates(struct buf *answer, const struct ask_group *group, const struct claim *claim)
{
    AUTO_BUF struct buf names = {0};
    for (struct link *link = group->asks.first; link && names.len < CANDIDATES_LIMIT; link = link->next) {
        const struct ask *ask = ask_of(link);
        bool is_new = is_candidate(ask, claim) &&
                      (ask->is_locating || ask->is_unlocated || strcmp(ask->node, claim->node) == 0);
        for (struct link *earlier = link->previous; earlier && is_new; earlier = earlier->previous)
            is_new = !is_candidate(ask_of(earlier), claim) || !is_same_person(ask, ask_of(earlier));
        if (is_new)
            buf_printf(&names, "%s%s", names.len > 0 ? ", " : "", ask->person->username);
    }
    if (names.len >= CANDIDATES_LIMIT) {
        names.len = CANDIDATES_LIMIT;
        buf_add_text(&names, "...");
    }
    json_write_member(answer, "candidates", buf_span(&names));
    answer->failed |= names.failed;
}

// The oldest ask for the claim's node. One that names the container goes first, since one that does not can
// still stand for a later session in any.
static struct ask *best_candidate(const struct ask_group *group, const struct claim *claim,
                                  bool *is_uncertain)
{
    struct ask *best = NULL;
    for (struct link *link = group ? group->asks.first : NULL; link; link = link->next) {
        struct ask *ask = ask_of(link);
        if (!is_candidate(ask, claim))
            continue;
        bool is_here = strcmp(ask->node, claim->node) == 0, is_spent = ask->is_overdue || ask->may_have_run;
        *is_uncertain |= ask->is_locating || ask->is_unlocated || (is_here && is_spent);
        if (is_here && !is_spent && (!best || (!best->container[0] && ask->container[0])))
            best = ask;
    }
    return best;
}

bool asks_are_locating(const struct asks *asks, const struct claim *claim)
{
    const struct ask_group *group = find_group(asks, &claim->key);
    // Once one is known to be for this node, the others are its rivals wherever they are for.
    if (!group || best_candidate(group, claim, &(bool){false}))
        return false;
    LIST_EACH (link, &group->asks)
        if (is_candidate(ask_of(link), claim) && ask_of(link)->is_locating)
            return true;
    return false;
}

static enum naming decide(const struct ask_group *group, const struct claim *claim, struct ask **best)
{
    bool is_uncertain = false;
    *best = best_candidate(group, claim, &is_uncertain);
    if (!*best)
        return is_uncertain || claim->may_be_unseen || claim->unseen_of ? NAMING_UNKNOWN : NAMING_UNASKED;
    if (claim->may_be_unseen ||
        (claim->unseen_of && !digest_equal(claim->unseen_of, &(*best)->person->name_key)))
        return NAMING_UNKNOWN;
    // An ask for another node counts too, since a pod of that name may have been made anew on this one.
    LIST_EACH (link, &group->asks)
        if (is_candidate(ask_of(link), claim) && !is_same_person(ask_of(link), *best))
            return NAMING_AMBIGUOUS;
    return NAMING_NAMED;
}

enum naming asks_name(struct asks *asks, const struct claim *claim, struct buf *answer)
{
    struct ask_group *group = find_group(asks, &claim->key);
    struct ask *best;
    enum naming naming = decide(group, claim, &best);
    buf_printf(answer, "{\"naming\":\"%s\"", naming_names[naming]);
    if (naming == NAMING_NAMED) {
        buf_add_text(answer, ",\"user\":{");
        json_write_member(answer, "username", span_of(best->person->username));
        buf_add(answer, best->person->details);
        buf_add_char(answer, '}');
        list_remove(&best->link);
        asks->used(best);
    } else if (best) {
        if (naming == NAMING_AMBIGUOUS)
            write_candidates(answer, group, claim);
        group->unnamed += naming == NAMING_AMBIGUOUS;
        LIST_EACH (link, &group->asks) {
            ask_of(link)->is_anyones |= is_candidate(ask_of(link), claim) && ask_of(link)->is_overdue;
            ask_of(link)->is_doubtful |= is_candidate(ask_of(link), claim);
            ask_of(link)->may_have_run |= is_candidate(ask_of(link), claim) && naming == NAMING_UNKNOWN;
        }
    }
    if (best)
        settle(asks, group);
    buf_add_text(answer, "}\n");
    return naming;
}
