#include "gate/auth/review_queue.h"

#define CONNECTIONS 32

struct party_reviews {
    struct subqueue waiting[REVIEW_PRIORITY_COUNT];
    size_t sent[REVIEW_PRIORITY_COUNT];
};

PARTY_PART(struct party_reviews, reviews_of)

static size_t connections_for(enum review_priority priority)
{
    return priority == REVIEW_SPARE ? CONNECTIONS / 2 : CONNECTIONS;
}

static struct ticket *ticket_of(struct link *link)
{
    return CONTAINER_OF(link, struct ticket, link);
}

void review_queue_add(struct review_queue *queue, struct ticket *ticket, bool ahead)
{
    struct subqueue *subqueue = &reviews_of(ticket->party)->waiting[ticket->priority];
    fair_queue_push(&queue->waiting[ticket->priority], subqueue, &ticket->link);
    if (ahead)
        list_prepend(&subqueue->members, &ticket->link);
}

// One party gets half of each priority's connections, so that a newcomer finds a free one however slow the
// API server is.
static struct ticket *take_of(struct review_queue *queue, enum review_priority priority)
{
    struct list *subqueues = &queue->waiting[priority].subqueues;
    if (queue->sent[priority] >= connections_for(priority))
        return NULL;
    LIST_EACH (place, subqueues) {
        struct ticket *ticket = ticket_of(CONTAINER_OF(place, struct subqueue, place)->members.first);
        if (reviews_of(ticket->party)->sent[priority] >= connections_for(priority) / 2)
            continue;
        list_append(subqueues, place);
        fair_queue_remove(&ticket->link);
        reviews_of(ticket->party)->sent[priority]++;
        queue->sent[priority]++;
        return ticket;
    }
    return NULL;
}

struct ticket *review_queue_take(struct review_queue *queue)
{
    struct ticket *ticket = NULL;
    bool has_connection = queue->sent[REVIEW_URGENT] + queue->sent[REVIEW_SPARE] < CONNECTIONS;
    for (int tries = 0; has_connection && !ticket && tries < REVIEW_PRIORITY_COUNT; tries++) {
        ticket = take_of(queue, queue->next);
        queue->next = queue->next == REVIEW_URGENT ? REVIEW_SPARE : REVIEW_URGENT;
    }
    return ticket;
}

void review_queue_return(struct review_queue *queue, const struct ticket *ticket)
{
    reviews_of(ticket->party)->sent[ticket->priority]--;
    queue->sent[ticket->priority]--;
}

struct ticket *review_queue_find_excess(const struct review_queue *queue, struct party *party)
{
    const struct subqueue *own = reviews_of(party)->waiting;
    struct ticket *excess = NULL;
    size_t longest = own[REVIEW_URGENT].members.count + own[REVIEW_SPARE].members.count + 1;
    for (size_t priority = 0; priority < REVIEW_PRIORITY_COUNT; priority++) {
        LIST_EACH (place, &queue->waiting[priority].subqueues) {
            const struct list *members = &CONTAINER_OF(place, struct subqueue, place)->members;
            if (members->count > longest) {
                longest = members->count;
                excess = ticket_of(members->last);
            }
        }
    }
    return excess;
}
