// Reads audit logs, of gates and of the API server, and passes on each request once, with the person behind
// it. The caller owns the reader, and feeds it through `entries`.
//
//   entries.h: find JSON → event.h: read it → requests.h: once a request → people.h: name the person → take
#pragma once

#include "tools/logs/entries.h"
#include "tools/logs/gaps.h"
#include "tools/logs/people.h"
#include "tools/logs/requests.h"

struct log_reader {
    // All are optional, and get the context of `people`.
    entry_fn *take_other; // JSON that is no audit event
    log_event_fn *see;    // each event of a gate, whatever its stage, and however often it comes
    bool (*wants)(void *context, const struct log_event *event); // false drops a request before the join
    void (*before_join)(void *context); // the last chance to add requests to `people`

    struct entry_reader entries; // has the notices
    struct gaps gaps;
    struct requests requests;
    struct people people; // without api_server_users, every call is direct
    uint64_t events, unrelated_events, api_pod_events, other_entries, events_without_decision;
    bool out_of_memory;
};

// The reader must not move afterwards.
void log_reader_init(struct log_reader *reader, log_event_fn *take, void *context);
// Passes on the requests that had to wait, and writes the notices. Fails if lines were skipped, and none was
// read.
MUST_USE bool log_reader_finish(struct log_reader *reader, struct error *error);
void log_reader_free(struct log_reader *reader);
