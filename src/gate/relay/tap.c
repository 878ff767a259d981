#include "gate/relay/tap.h"

#include "gate/relay/reply.h"

#include <stdlib.h>

struct tap {
    struct recording *recording;
    const struct tap_events *events;
    void *owner;
    struct call *call;   // from the 101 until tap_close
    struct fetch *fetch; // likewise; or `orphan`, after tap_hang_up
    struct fetch orphan;
};

static void report_failure(const struct tap_events *events, void *owner, const char *problem)
{
    struct error error;
    error_set(&error, "this session must be recorded, and cannot be, since %s", problem);
    events->failed(owner, OUTCOME_RECORDING_FAILED, error.text);
}

static void on_failed(void *owner, const char *problem)
{
    struct tap *tap = owner;
    report_failure(tap->events, tap->owner, problem);
}

static void on_ready(void *owner)
{
    struct tap *tap = owner;
    tap->events->ready(tap->owner);
}

static void on_input_recorded(void *owner, struct span bytes)
{
    struct tap *tap = owner;
    if (tap->fetch)
        fetch_write(tap->fetch, bytes);
}

// The disk and the upstream share one limit, so that the disk can work while the upstream catches up.
static bool holds_too_much_input(const struct tap *tap)
{
    return recording_backlog(tap->recording) + fetch_backlog(tap->fetch) >
           recording_backlog_limit(tap->recording);
}

static void set_pace(void *owner)
{
    struct tap *tap = owner;
    if (!tap->call)
        return;
    call_pause(tap->call, holds_too_much_input(tap));
    fetch_pause(tap->fetch, tap_is_behind(tap) || call_backlog(tap->call) > BACKLOG_LIMIT);
}

static void on_closed(void *owner)
{
    struct tap *tap = owner;
    fetch_hang_up(&tap->orphan);
    free(tap);
}

struct tap *tap_open(struct recorder *recorder, const struct audit_event *request, struct party *party,
                     const struct tap_events *events, void *owner)
{
    static const struct recording_events recording_events = {on_ready, on_input_recorded, set_pace, on_failed,
                                                             on_closed};
    const char *problem = SHORT_OF_MEMORY;
    struct tap *tap = calloc(1, sizeof *tap);
    if (tap &&
        (tap->recording = recording_start(recorder, request, party, &recording_events, tap, &problem))) {
        tap->events = events;
        tap->owner = owner;
        return tap;
    }
    free(tap);
    report_failure(events, owner, problem);
    return NULL;
}

void tap_close(struct tap *tap, const struct audit_event *last)
{
    tap->call = NULL;
    tap->fetch = tap->fetch == &tap->orphan ? tap->fetch : NULL;
    recording_end(tap->recording, last);
}

static bool add(struct tap *tap, enum line_type type, struct span bytes)
{
    const char *problem;
    if (!recording_add(tap->recording, type, bytes, &problem)) {
        on_failed(tap, problem);
        return false;
    }
    if (holds_too_much_input(tap))
        set_pace(tap);
    return true;
}

bool tap_enter_tunnel(struct tap *tap, struct call *call, struct fetch *fetch, const struct head *answer)
{
    struct span subprotocol = head_get(answer, HEADER_WEBSOCKET_PROTOCOL);
    char protocol[256];
    snprintf(protocol, sizeof protocol, "%.*s %.*s", SPAN_ARG(fetch->upgrade),
             SPAN_ARG(subprotocol.len > 0 ? subprotocol : head_get(answer, HEADER_STREAM_PROTOCOL)));
    tap->call = call;
    tap->fetch = fetch;
    return add(tap, LINE_PROTOCOL, span_of(protocol));
}

bool tap_take_output(struct tap *tap, struct span bytes)
{
    return add(tap, LINE_OUTPUT, bytes);
}

bool tap_take_input(struct tap *tap, struct span bytes)
{
    return add(tap, LINE_INPUT, bytes);
}

bool tap_is_behind(const struct tap *tap)
{
    return tap && recording_backlog(tap->recording) > recording_backlog_limit(tap->recording);
}

void tap_hang_up(struct tap *tap)
{
    fetch_orphan(tap->fetch, &tap->orphan);
    tap->fetch = &tap->orphan;
}
