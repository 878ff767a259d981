// Decides which waiting review goes to the API server next. Parties take turns, and none can occupy all the
// connections or the whole queue. It owns nothing: a ticket lives inside its review. No I/O.
#pragma once

#include "lib/net/party.h"

enum review_priority {
    REVIEW_URGENT, // a caller is waiting for it
    REVIEW_SPARE,  // a refresh, or a doubtful token: these get half of the queue and of the connections at
                   // most
    REVIEW_PRIORITY_COUNT,
};

struct ticket {
    struct party *party;
    enum review_priority priority; // fixed while it waits or is sent
    struct link link;
};

// Zeroed memory is an empty queue.
struct review_queue {
    struct fair_queue waiting[REVIEW_PRIORITY_COUNT];
    size_t sent[REVIEW_PRIORITY_COUNT];
    enum review_priority next; // the two priorities take turns as well
};

// With `ahead`, it goes before the other tickets of its own party.
void review_queue_add(struct review_queue *queue, struct ticket *ticket, bool ahead);
// Removes the ticket whose turn it is, and counts it as sent. NULL if none may be sent now.
struct ticket *review_queue_take(struct review_queue *queue);
// For a ticket that was taken, once its attempt is over.
void review_queue_return(struct review_queue *queue, const struct ticket *ticket);
// The last ticket of the longest subqueue, if that is clearly longer than all that `party` has waiting; or
// NULL.
struct ticket *review_queue_find_excess(const struct review_queue *queue, struct party *party);
