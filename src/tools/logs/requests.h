// Joins the events of each request, in whatever order and however often they come, into one. No I/O.
// It owns a copy of each event that waits for a later one.
#pragma once

#include "lib/base/table.h"
#include "tools/logs/event.h"
#include "tools/logs/recent.h"

#define REQUESTS_RECENT_LIMIT 1000000
#define REQUESTS_OPEN_SIZE_LIMIT (8 * MIB)

struct requests {
    // Called once for each request, with the first of its events that has an answer, if any has. If only
    // a later event says would-refuse, it is called again with that event and a `count` of 0.
    void (*take)(void *context, const struct log_event *event);
    void *context;
    size_t open_size_limit;
    struct recent taken; // set its limit
    // Zero at first:
    struct table open;
    size_t open_size;
    uint64_t taken_early; // before their answer could come, for want of room
};

// `json` is what `event` was read from. False when out of memory.
MUST_USE bool requests_add(struct requests *requests, const struct log_event *event, const cJSON *json);
// Takes the requests that never got an answer.
MUST_USE bool requests_finish(struct requests *requests);
void requests_free(struct requests *requests);
