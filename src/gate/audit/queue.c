#include "gate/audit/queue.h"

#include "lib/http/message.h"

#include <stdlib.h>

// What one party has waiting in one category. It exists only while that is something.
struct party_events {
    struct table_entry entry;
    struct list events;
    size_t held;
};

// As if every event had a party of its own, which is the worst case.
static size_t cost_of(const struct event_line *line)
{
    return sizeof(struct queued_event) + sizeof(struct party_events) + line->text.len;
}

static struct party_events *party_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct party_events, entry) : NULL;
}

void event_queue_init(struct event_queue *queue, size_t size)
{
    *queue = (struct event_queue){0};
    queue->categories[CATEGORY_SENSITIVE].limit = size / 6 + URL_SIZE_LIMIT;
    queue->categories[CATEGORY_ORDINARY].limit = size / 6 * 4;
    queue->categories[CATEGORY_REFUSED].limit = size / 6;
}

static void move_out(struct category_queue *category, struct queued_event *event, struct list *to)
{
    struct party_events *party = event->party;
    category->held -= cost_of(&event->line);
    party->held -= cost_of(&event->line);
    list_remove(&event->link_in_party);
    list_append(to, &event->link);
    event->party = NULL;
    if (party->events.count == 0) {
        table_remove(&category->parties, &party->entry);
        free(party);
    }
}

static struct party_events *largest_party(const struct category_queue *category)
{
    struct party_events *largest = NULL;
    LIST_EACH (link, &category->parties.by_age) {
        struct party_events *party = CONTAINER_OF(link, struct party_events, entry.age);
        if (!largest || party->held > largest->held)
            largest = party;
    }
    return largest;
}

// Pushes out the newest events of whoever holds more than the line's party would.
static bool make_room(struct category_queue *category, const struct event_line *line, struct list *lost)
{
    const struct party_events *own = party_of(table_find(&category->parties, &line->party));
    size_t would_hold = (own ? own->held : 0) + cost_of(line);
    // What is pushed out can no longer be summarized, so a flood stops short of filling the category.
    if (line->countable && own && would_hold > category->limit - category->limit / 8)
        return false;
    while (category->held > 0 && category->held + cost_of(line) > category->limit) {
        struct party_events *largest = largest_party(category);
        if (!largest || largest->held <= would_hold)
            return false;
        move_out(category, CONTAINER_OF(largest->events.last, struct queued_event, link_in_party), lost);
    }
    return true;
}

static struct party_events *find_or_add_party(struct category_queue *category, const struct digest *key)
{
    struct party_events *party = party_of(table_find(&category->parties, key));
    if (party || !(party = calloc(1, sizeof *party)))
        return party;
    party->entry.key = *key;
    if (table_add(&category->parties, &party->entry))
        return party;
    free(party);
    return NULL;
}

bool event_queue_add(struct event_queue *queue, const struct event_line *line, struct list *lost)
{
    struct category_queue *category = &queue->categories[line->category];
    struct queued_event *event =
        make_room(category, line, lost) ? malloc(sizeof *event + line->text.len) : NULL;
    struct party_events *party = event ? find_or_add_party(category, &line->party) : NULL;
    if (!party) {
        free(event);
        return false;
    }
    *event = (struct queued_event){.line = *line, .party = party};
    event->line.text.ptr = memcpy(event->text, line->text.ptr, line->text.len);
    list_append(&category->by_arrival, &event->link);
    list_append(&party->events, &event->link_in_party);
    category->held += cost_of(line);
    party->held += cost_of(line);
    return true;
}

struct batch_limit event_queue_waiting(const struct event_queue *queue, enum event_category first)
{
    struct batch_limit waiting = {0};
    for (enum event_category category = first; category < CATEGORY_COUNT; category++) {
        waiting.bytes += queue->categories[category].held;
        waiting.events += queue->categories[category].by_arrival.count;
    }
    return waiting;
}

// Moves the event to the batch if it is the first or fits, and takes it off what `room` is left.
static bool take(struct event_queue *queue, struct queued_event *event, struct batch_limit *room,
                 struct list *batch)
{
    size_t cost = cost_of(&event->line);
    if (batch->count > 0 && (batch->count >= room->events || cost > room->bytes))
        return false;
    room->bytes -= MIN(cost, room->bytes);
    move_out(&queue->categories[event->line.category], event, batch);
    return true;
}

static struct queued_event *oldest_event(const struct event_queue *queue, enum event_category first)
{
    struct queued_event *oldest = NULL;
    for (enum event_category category = first; category < CATEGORY_COUNT; category++) {
        struct link *head = queue->categories[category].by_arrival.first;
        if (head && (!oldest || queued_event_of(head)->line.number < oldest->line.number))
            oldest = queued_event_of(head);
    }
    return oldest;
}

void event_queue_take_oldest(struct event_queue *queue, enum event_category first, struct batch_limit limit,
                             struct list *batch)
{
    struct queued_event *event = oldest_event(queue, first);
    while (event && take(queue, event, &limit, batch))
        event = oldest_event(queue, first);
}

void event_queue_take_sensitive(struct event_queue *queue, struct batch_limit limit, struct list *batch)
{
    struct table *parties = &queue->categories[CATEGORY_SENSITIVE].parties;
    for (struct party_events *party; (party = party_of(table_oldest(parties)));) {
        bool has_more = party->events.count > 1;
        if (!take(queue, CONTAINER_OF(party->events.first, struct queued_event, link_in_party), &limit,
                  batch))
            return;
        if (has_more)
            table_touch(parties, &party->entry);
    }
}

void event_list_free(struct list *events)
{
    for (struct link *link; (link = list_pop(events));)
        free(queued_event_of(link));
}

void event_queue_free(struct event_queue *queue)
{
    struct list all = {0};
    event_queue_take_oldest(queue, CATEGORY_SENSITIVE, (struct batch_limit){SIZE_MAX, SIZE_MAX}, &all);
    event_list_free(&all);
    for (enum event_category category = 0; category < CATEGORY_COUNT; category++)
        table_free(&queue->categories[category].parties);
}
