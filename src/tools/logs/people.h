// Names the person behind each call that the API server made to a gate: from what the collector told the
// gate, and by joining the two logs. A name is right or absent. No I/O.
#pragma once

#include "lib/base/document.h"
#include "tools/logs/calls.h"
#include "tools/output/notices.h"

#define PEOPLE_USUAL_SKEW "5s"
// The names in the API server's kubelet client certificate, in the usual distributions.
#define PEOPLE_USUAL_API_SERVER_USERS \
    "kube-apiserver-kubelet-client,kube-apiserver,system:kube-apiserver,system:apiserver"

typedef void log_event_fn(void *context, const struct log_event *event);

// Ready when the first group and the calls' size limit are set, and the rest is zero.
struct people {
    struct strings api_server_users;
    int64_t skew;
    log_event_fn *take; // gets each request, with its `person` set
    // Optional. It gets the API server's event of each tunnel that no gate saw, with the query as its target.
    log_event_fn *take_unseen;
    void *context;

    struct calls calls;
    bool has_api_log;
    int64_t api_log_start, api_log_end;
    uint64_t outside_api_log, suspicious, unasked; // counts of the gate's calls
    bool out_of_memory;
};

// For every event of the API server, to learn which period its log covers.
void people_note_api_time(struct people *people, int64_t millis);
// Passes the request on, at once or in people_finish.
void people_add_request(struct people *people, const struct log_event *event);
// Passes it on at once, with what the event itself says of the person.
void people_pass_on(struct people *people, const struct log_event *event);
void people_finish(struct people *people, struct notices *notices);
