// A queue in which subqueues take turns: each pop serves the next subqueue that has a member, so that a long
// subqueue delays the others by one member at most. Subqueues and links are their owners'. Zeroed memory is
// empty.
#pragma once

#include "lib/base/list.h"

// A subqueue belongs to one queue at a time.
struct subqueue {
    struct list members;
    struct link place; // among the queue's subqueues, while it has members
};

struct fair_queue {
    struct list subqueues;
};

static inline void fair_queue_push(struct fair_queue *queue, struct subqueue *subqueue, struct link *member)
{
    list_append(&subqueue->members, member);
    if (!subqueue->place.list)
        list_append(&queue->subqueues, &subqueue->place);
}

// The member must be in a subqueue, or in no list at all.
static inline void fair_queue_remove(struct link *member)
{
    struct subqueue *subqueue = member->list ? CONTAINER_OF(member->list, struct subqueue, members) : NULL;
    list_remove(member);
    if (subqueue && subqueue->members.count == 0)
        list_remove(&subqueue->place);
}

// Removes and returns the member whose turn it is, or NULL.
static inline struct link *fair_queue_pop(struct fair_queue *queue)
{
    struct link *place = queue->subqueues.first;
    if (!place)
        return NULL;
    struct link *member = CONTAINER_OF(place, struct subqueue, place)->members.first;
    list_append(&queue->subqueues, place);
    fair_queue_remove(member);
    return member;
}

static inline bool fair_queue_is_empty(const struct fair_queue *queue)
{
    return queue->subqueues.count == 0;
}
