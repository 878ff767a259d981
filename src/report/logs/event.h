// What one line of an audit log says: the gate's own events, and the API server's for nodes/proxy. No I/O.
#pragma once

#include "policy/match.h"
#include "report/output/text.h"

enum request_result {
    REQUEST_ALLOWED, // whatever the upstream then answered
    REQUEST_REFUSED, // 401 or 403
    REQUEST_UNDECIDED,
    REQUEST_RESULT_COUNT,
};

extern const char *const request_result_names[REQUEST_RESULT_COUNT];

// Borrows from the event's JSON.
struct log_event {
    struct span id, stage, received;
    int64_t time;
    struct span user; // empty when authentication failed
    struct span method, node;
    struct span target;           // the path and query as the kubelet would see them
    struct span route, view;      // the gate's; empty at the API server
    struct span outcome, message; // of a request that failed
    int status;
    enum request_result result;
    bool at_api_server;
    bool other_port;   // the API server relayed it to something other than the kubelet
    bool own_node;     // the caller's token is bound to `node`
    bool is_superuser; // in system:masters, for which RBAC is never asked
    bool legacy, stale, relayed;
};

enum event_kind {
    EVENT_REQUEST,
    EVENT_UNRELATED, // the API server's, about something else
    EVENT_DAMAGED,
};

// The line's JSON, without what kubectl logs or a container runtime put in front; empty if it has none.
struct span log_line_payload(struct span line);
bool is_audit_object(const cJSON *json, const char *kind);
enum event_kind log_event_read(const cJSON *json, struct log_event *event);
// The route that `policy` has for the request. The match borrows from `path`.
struct match log_event_match(const struct log_event *event, const struct policy *policy, struct path *path);
