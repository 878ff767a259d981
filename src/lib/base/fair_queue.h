// A queue in which lanes take turns: each pop serves the next lane that has a member, so that a long lane
// delays the others by one member at most. Lanes and links are their owners'. Zeroed memory is empty.
#pragma once

#include "lib/base/list.h"

// A lane belongs to one queue at a time.
struct lane {
    struct list members;
    struct link place; // among the queue's lanes, while it has members
};

struct fair_queue {
    struct list lanes;
};

static inline void fair_queue_push(struct fair_queue *queue, struct lane *lane, struct link *member)
{
    list_append(&lane->members, member);
    if (!lane->place.list)
        list_append(&queue->lanes, &lane->place);
}

// The member must be in a lane, or in no list at all.
static inline void fair_queue_remove(struct link *member)
{
    struct lane *lane = member->list ? CONTAINER_OF(member->list, struct lane, members) : NULL;
    list_remove(member);
    if (lane && lane->members.count == 0)
        list_remove(&lane->place);
}

// Removes and returns the member whose turn it is, or NULL.
static inline struct link *fair_queue_pop(struct fair_queue *queue)
{
    struct link *place = queue->lanes.first;
    if (!place)
        return NULL;
    struct link *member = CONTAINER_OF(place, struct lane, place)->members.first;
    list_append(&queue->lanes, place);
    fair_queue_remove(member);
    return member;
}

static inline bool fair_queue_is_empty(const struct fair_queue *queue)
{
    return queue->lanes.count == 0;
}
