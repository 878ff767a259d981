// An answer that takes the volume to make. It is made in steps, each on a thread, so that a long one is sent
// at its reader's pace. It owns copies of all that it needs from its request, which may end while a step
// runs.
#pragma once

#include "gate/collect/catalog.h"
#include "lib/http/request.h"

#include <pthread.h>

struct store {
    struct volume volume;
    struct catalog *catalog;
    // The room that the events of readings take.
    struct node_share readings;
    pthread_mutex_t readings_lock;
};

// The first member of its kind's struct, which is one allocation.
struct answer {
    // Appends to `out`, which may be nothing. Any outcome but OUTCOME_OK comes with an error.
    enum outcome (*step)(struct answer *answer, struct error *error);
    void (*clear)(struct answer *answer); // frees what its kind holds
    struct store *store;
    const char *content_type;
    int64_t length; // or LENGTH_UNKNOWN
    struct buf out;
    bool is_whole;
};

// Zeroed memory of `size` bytes that starts with an answer in JSON; NULL when out of memory.
void *answer_new(size_t size, struct store *store, enum outcome (*step)(struct answer *, struct error *),
                 void (*clear)(struct answer *), struct error *error);
// Accepts NULL.
void answer_free(struct answer *answer);

// How a step ends when the volume fails it.
#define OUTCOME_STORE_FAILED OUTCOME_RECORDING_FAILED
