// A gate's event in one small allocation, so that a million of them can wait for the API server's log.
#pragma once

#include "tools/logs/event.h"

// The caller frees it with free().
struct held_event {
    int64_t millis;
    int16_t status;
    uint8_t result;
    bool is_counted, legacy, stale, relayed, is_superuser;
    char text[]; // the fields that are text, each ending in a NUL
};

// `event` stands for one request, or has a count of 0. NULL when out of memory.
struct held_event *held_event_new(const struct log_event *event, size_t *size);
// It borrows from `held`. It has no stage, user agent or client, and an ID only if it opened a tunnel.
struct log_event held_event_read(const struct held_event *held);
