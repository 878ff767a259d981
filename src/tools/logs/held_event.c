#include "tools/logs/held_event.h"

#include "lib/base/clock.h"

#include <stdlib.h>

#define TEXT_FIELDS(event)                                                                             \
    {                                                                                                  \
        &(event).id, &(event).user, &(event).method, &(event).node, &(event).target, &(event).route,   \
            &(event).view, &(event).outcome, &(event).message, &(event).would_refuse, &(event).naming, \
            &(event).witnessed, &(event).peer                                                          \
    }

struct held_event *held_event_new(const struct log_event *event, size_t *size)
{
    struct log_event kept = *event;
    // Later, the ID serves only to find the recording of a tunnel.
    if (event->status != 101 && event->status != 0)
        kept.id = SPAN("");
    struct span *fields[] = TEXT_FIELDS(kept);
    *size = sizeof(struct held_event);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *size += fields[i]->len + 1;
    struct held_event *held = malloc(*size);
    if (!held)
        return NULL;
    *held = (struct held_event){event->millis,    (int16_t)event->status, (uint8_t)event->result,
                                event->count > 0, event->legacy,          event->stale,
                                event->relayed,   event->is_superuser};
    char *next = held->text;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i]->len > 0)
            next = mempcpy(next, fields[i]->ptr, fields[i]->len);
        *next++ = '\0';
    }
    return held;
}

struct log_event held_event_read(const struct held_event *held)
{
    struct log_event event = {
        .time = held->millis / SECOND,
        .millis = held->millis,
        .count = held->is_counted,
        .status = held->status,
        .result = held->result,
        .legacy = held->legacy,
        .stale = held->stale,
        .relayed = held->relayed,
        .is_superuser = held->is_superuser,
    };
    struct span *fields[] = TEXT_FIELDS(event);
    const char *next = held->text;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        *fields[i] = span_of(next);
        next += fields[i]->len + 1;
    }
    return event;
}
