// Reads audit logs, of gates and of the API server, and passes on each request once, with the person behind
// it. The caller owns the reader, and feeds it through `records`.
//
//   records.h: find JSON → event.h: read it → requests.h: once a request → people.h: name the person → take
#pragma once

#include "tools/logs/gaps.h"
#include "tools/logs/people.h"
#include "tools/logs/records.h"
#include "tools/logs/requests.h"

typedef void log_event_fn(void *context, const struct log_event *event);

struct log_reader {
    log_event_fn *take;
    void *context;
    // Both are optional, and get `context` too.
    record_fn
        *peek; // sees every record first, and returns RECORD_OTHER for those that are to be read as events
    bool (*wants)(void *context, const struct log_event *event); // false spares the join a call

    struct record_reader records; // has the notices
    struct gaps gaps;
    struct requests requests;
    struct people people; // without api_server_users, every call is direct
    uint64_t events, unrelated_events, api_pod_events, taken_by_peek;
    bool out_of_memory;
};

// The reader must not move afterwards.
void log_reader_init(struct log_reader *reader, log_event_fn *take, void *context);
// Passes on the requests that had to wait, and writes the notices. Fails if lines were skipped, and none was
// read.
MUST_USE bool log_reader_finish(struct log_reader *reader, struct error *error);
void log_reader_free(struct log_reader *reader);
