// The events that wait for one sink. Each category of event has room of its own, and when that is full, the
// party that holds most loses first. The queue owns an event until it is moved to a list of the caller's.
// No I/O and no locks.
#pragma once

#include "lib/base/table.h"

enum event_category {
    CATEGORY_SENSITIVE, // allowed requests on sensitive routes; these go ahead of the others
    CATEGORY_ORDINARY,  // other admitted requests, and summaries
    CATEGORY_REFUSED,
    CATEGORY_COUNT,
};

// An event as it is written.
struct event_line {
    struct span text; // with its newline
    enum event_category category;
    struct digest party;
    struct span
        share_holder;  // whose share of a disk it takes; valid only while a sink is being offered the line
    uint64_t number;   // of its sequence
    uint64_t requests; // how many it stands for: more than 1 in a summary, and 0 in a mark
    bool awaited;      // its request is not forwarded until it is written
    bool countable;    // a summary counts it if it finds no room
};

// One allocation, which free() releases.
struct queued_event {
    struct event_line line;
    bool written;               // set by the sink
    struct link link;           // in its category by arrival, and later in the caller's list
    struct link link_in_party;  // while it waits
    struct party_events *party; // likewise
    char text[];
};

struct category_queue {
    size_t limit, held; // in bytes
    struct list by_arrival;
    struct table parties; // listed in the order of their turns
};

struct event_queue {
    struct category_queue categories[CATEGORY_COUNT];
};

struct batch_limit {
    size_t bytes, events;
};

// The categories share `size` bytes, and the sensitive one has room for the longest URL besides. An empty
// category takes an event of any size.
void event_queue_init(struct event_queue *queue, size_t size);
// Copies the line, or returns false. Events that it pushes out are moved to `lost`.
MUST_USE bool event_queue_add(struct event_queue *queue, const struct event_line *line, struct list *lost);

// The bytes and the events that wait in `first` and the categories after it.
struct batch_limit event_queue_waiting(const struct event_queue *queue, enum event_category first);
// These two move at least one event to `batch`, if any waits. The first takes the oldest from `first` and the
// categories after it. The second takes sensitive events, one from each party in turn.
void event_queue_take_oldest(struct event_queue *queue, enum event_category first, struct batch_limit limit,
                             struct list *batch);
void event_queue_take_sensitive(struct event_queue *queue, struct batch_limit limit, struct list *batch);

void event_queue_free(struct event_queue *queue);
void event_list_free(struct list *events);

static inline struct queued_event *queued_event_of(struct link *link)
{
    return CONTAINER_OF(link, struct queued_event, link);
}
