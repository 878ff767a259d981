#include "gate/audit/summary.h"

#include <stdlib.h>

#define FIELD_LIMIT (2 * KIB) // longer text is left out

// From the coarsest to the finest. Each also tells refusals apart by all that the one before it does.
enum grain {
    BY_OUTCOME,
    BY_ROUTE,
    BY_PARTY,
    BY_PATH,
    UNKEYED, // of a field: it never tells refusals apart
};

// An event, with what it only points to as spans beside it.
struct likeness {
    struct audit_event event;
    struct span username, user_details, peer;
};

// The text that a summary keeps, and from which grain on it tells refusals apart.
static const struct {
    size_t offset;
    enum grain grain;
} fields[] = {
#define FIELD(name, grain)                     \
    {                                          \
        offsetof(struct likeness, name), grain \
    }
    FIELD(event.route, BY_ROUTE),
    FIELD(event.decision, BY_OUTCOME),
    FIELD(event.party, BY_PARTY),
    FIELD(username, BY_PARTY),
    FIELD(user_details, BY_PATH),
    FIELD(event.method, BY_PATH),
    FIELD(event.node, BY_PATH),
    FIELD(event.path, BY_PATH),
    FIELD(peer, UNKEYED),
    FIELD(event.uri, UNKEYED),
    FIELD(event.verb, UNKEYED),
    FIELD(event.user_agent, UNKEYED),
    FIELD(event.object.group, UNKEYED),
    FIELD(event.object.version, UNKEYED),
    FIELD(event.object.resource, UNKEYED),
    FIELD(event.object.subresource, UNKEYED),
    FIELD(event.object.namespace, UNKEYED),
    FIELD(event.object.name, UNKEYED),
    FIELD(event.message, UNKEYED),
    FIELD(event.reason, UNKEYED),
    FIELD(event.grant, UNKEYED),
    FIELD(event.view, UNKEYED),
    FIELD(event.would_refuse, UNKEYED),
    FIELD(event.phase, UNKEYED),
    FIELD(event.detail, UNKEYED),
#undef FIELD
};

struct summary {
    struct table_entry entry;
    struct digest party;
    size_t size;
    struct delivery delivery;
    struct likeness common;
    char text[]; // what the spans of `common` point to, each followed by a NUL
};

static struct span *field_of(struct likeness *likeness, size_t index)
{
    return (struct span *)(void *)((char *)likeness + fields[index].offset);
}

static struct summary *summary_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct summary, entry) : NULL;
}

static void describe(const struct audit_event *refusal, struct likeness *likeness)
{
    struct likeness whole = {.event = *refusal};
    if (refusal->user) {
        whole.username = span_of(refusal->user->username);
        whole.user_details = refusal->user->details;
    }
    if (refusal->source_ip_count > 0)
        whole.peer = refusal->source_ips[refusal->source_ip_count - 1];

    *likeness = (struct likeness){.event = {.stage = refusal->stage,
                                            .status = refusal->status,
                                            .received_micros = refusal->received_micros,
                                            .stage_micros = refusal->stage_micros,
                                            .legacy = refusal->legacy,
                                            .stale = refusal->stale,
                                            .relayed = refusal->relayed,
                                            .local = refusal->local,
                                            .is_final = true,
                                            .outcome = refusal->outcome}};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (field_of(&whole, i)->len <= FIELD_LIMIT)
            *field_of(likeness, i) = *field_of(&whole, i);
}

static bool key_of(struct likeness *refusal, struct delivery delivery, enum grain grain, struct digest *key)
{
    const struct audit_event *event = &refusal->event;
    const int numbers[] = {(int)grain,          (int)delivery.level, (int)delivery.sinks,
                           (int)event->outcome, event->status,       event->relayed};
    struct span parts[1 + COUNT_OF(fields)] = {{(const char *)numbers, sizeof numbers}};
    size_t count = 1;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].grain <= grain)
            parts[count++] = *field_of(refusal, i);
    return digest_parts(parts, count, key);
}

static size_t held_by(const struct summaries *summaries, const struct digest *party)
{
    size_t held = 0;
    LIST_EACH (link, &summaries->table.by_age) {
        const struct summary *summary = CONTAINER_OF(link, struct summary, entry.age);
        held += digest_equal(&summary->party, party) ? summary->size : 0;
    }
    return held;
}

// Each grain leaves room for the coarser ones, and one party gets a quarter of what all do.
static bool has_room(const struct summaries *summaries, enum grain grain, const struct digest *party,
                     size_t size)
{
    static const size_t quarters[] = {[BY_ROUTE] = 4, [BY_PARTY] = 3, [BY_PATH] = 2};
    if (grain == BY_OUTCOME)
        return true; // there are only so many outcomes
    size_t limit = summaries->limit / 4 * quarters[grain];
    return summaries->held + size <= limit &&
           (grain == BY_ROUTE || held_by(summaries, party) + size <= limit / 4);
}

// NULL if this grain has no room.
static struct summary *start_summary(struct summaries *summaries, const struct likeness *refusal,
                                     enum grain grain, const struct digest *key)
{
    struct likeness kept = *refusal;
    size_t size = sizeof(struct summary);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        // What all parties share holds no text of one party's choosing.
        if (grain < BY_PARTY && fields[i].grain > grain)
            *field_of(&kept, i) = SPAN("");
        size += field_of(&kept, i)->len + 1;
    }
    struct digest party;
    if (!digest_of(kept.event.party, &party) || !has_room(summaries, grain, &party, size))
        return NULL;

    struct summary *summary = calloc(1, size);
    if (!summary)
        return NULL;
    *summary = (struct summary){.entry.key = *key, .party = party, .size = size, .common = kept};
    char *text = summary->text;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct span *field = field_of(&summary->common, i);
        field->ptr = field->len > 0 ? memcpy(text, field->ptr, field->len) : "";
        text += field->len + 1;
    }
    if (!table_add(&summaries->table, &summary->entry)) {
        free(summary);
        return NULL;
    }
    summaries->held += size;
    return summary;
}

static void merge(struct likeness *common, struct likeness *refusal)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!span_equal(*field_of(common, i), *field_of(refusal, i)))
            *field_of(common, i) = SPAN("");
    struct audit_event *event = &common->event;
    event->legacy &= refusal->event.legacy;
    event->stale &= refusal->event.stale;
    event->local &= refusal->event.local;
    event->received_micros = MIN(event->received_micros, refusal->event.received_micros);
    event->stage_micros = MAX(event->stage_micros, refusal->event.stage_micros);
    event->count++;
}

bool summaries_add(struct summaries *summaries, const struct audit_event *refusal, struct delivery delivery)
{
    struct likeness likeness;
    describe(refusal, &likeness);
    for (int grain = BY_PATH; grain >= BY_OUTCOME; grain--) {
        struct digest key;
        if (!key_of(&likeness, delivery, grain, &key))
            return false;
        struct summary *summary = summary_of(table_find(&summaries->table, &key));
        if (summary || (summary = start_summary(summaries, &likeness, grain, &key))) {
            summary->delivery = delivery;
            merge(&summary->common, &likeness);
            return true;
        }
    }
    return false;
}

static void write_summary(const struct summary *summary, summary_writer *write, void *context)
{
    const struct likeness *common = &summary->common;
    const struct identity user = {.username = common->username.ptr, .details = common->user_details};
    char id[AUDIT_ID_SIZE];
    audit_id_generate(id);

    struct audit_event event = common->event;
    event.id = span_of(id);
    event.user = common->username.len > 0 ? &user : NULL;
    event.uri = event.uri.len > 0 ? event.uri : event.path;
    event.source_ips[0] = common->peer;
    event.source_ip_count = common->peer.len > 0;
    write(context, &event, summary->delivery);
}

void summaries_drain(struct summaries *summaries, summary_writer *write, void *context)
{
    for (struct summary *summary; (summary = summary_of(table_oldest(&summaries->table)));) {
        if (write)
            write_summary(summary, write, context);
        table_remove(&summaries->table, &summary->entry);
        free(summary);
    }
    table_free(&summaries->table);
    summaries->held = 0;
}
