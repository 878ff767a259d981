// What one audit event says: a gate's own, or the API server's about a call that it passes on to a kubelet.
// No I/O.
#pragma once

#include "lib/policy/match.h"
#include "tools/output/text.h"

enum request_result {
    REQUEST_ALLOWED, // whatever the upstream then answered
    REQUEST_REFUSED, // 401 or 403
    REQUEST_UNDECIDED,
    REQUEST_RESULT_COUNT,
};

extern const char *const request_result_names[REQUEST_RESULT_COUNT];

// How much is known of who is behind a request.
enum attribution {
    PERSON_DIRECT,    // the caller spoke for itself
    PERSON_NAMED,     // the caller is the API server, and its log has one candidate
    PERSON_AMBIGUOUS, // its log has several
    PERSON_MISSING,   // its log should have the call, and does not
    PERSON_UNKNOWN,   // its log was not given, or is of another time
    ATTRIBUTION_COUNT,
};

extern const char *const attribution_names[ATTRIBUTION_COUNT];

struct person {
    enum attribution attribution;
    struct span text;       // for a reader: "alice", "admin as bob", "ambiguous: alice, bob" or "unknown"
    struct span candidates; // each ends in a NUL
    struct span users;      // the user names in them, impersonated ones too; each ends in a NUL
    const char *suspicion;  // why the call may not come from the API server at all, or NULL
};

// Borrows from the event's JSON.
struct log_event {
    const cJSON *json; // NULL once the event has waited for the join
    struct span id, stage, received;
    int64_t time, millis;                   // of its arrival, in seconds and in milliseconds since 1970
    uint64_t count;                         // of the requests that it stands for; see requests.h for 0
    struct span user;                       // whose rights counted; empty when authentication failed
    struct span impersonator;               // who acted as `user`, if anyone did
    struct person person;                   // set by the log reader
    struct span sequence, mark, stage_time; // see lib/formats/sequence.h
    struct span method, node;
    struct span target;           // the path and query as the kubelet would see them, but see `pod_call`
    struct span route, view;      // the gate's; empty at the API server
    struct span outcome, message; // of a request that failed
    struct span would_refuse;     // under --observe-only: the grant that was missing, or another reason
    struct span claimed_command;  // kubectl's header, which any client can send
    struct span naming;           // what the collector told the gate of who asked
    struct span witnessed;        // the person, or else the candidates, that it named
    struct span user_agent;
    struct span peer; // the address that connected
    struct span
        client; // the one address that the peer claims to speak for; empty if it names none or several
    // At the API server, for exec, attach, portforward and log of a pod. `target` is then the API server's
    // own.
    struct {
        struct span subresource, namespace, name;
    } pod_call;
    int status;
    enum request_result result;
    bool at_api_server;
    bool lacks_query;    // the log leaves queries out, so the container and the command are not known
    bool lacks_decision; // it was answered, and yet has none that can be read
    bool is_addendum;    // its request was passed on before
    bool other_port;     // the API server relayed it to something other than the kubelet
    bool own_node;       // the caller's token is bound to `node`
    bool is_superuser;   // in system:masters, for which RBAC is never asked
    bool legacy, stale, relayed;
};

#define WOULD_REFUSE_NO_ROUTE "no route"
#define WOULD_REFUSE_ROUTE_OFF "route off"
#define WOULD_REFUSE_BODY_OR_QUERY "body or query"
// Marks an event that was converted from a format without queries.
#define LACKS_QUERY_MEMBER "lacksQuery"

enum event_kind {
    EVENT_REQUEST,
    EVENT_UNRELATED,  // the API server's, about something else
    EVENT_MARK,       // a gate's, about its own trail
    EVENT_UNREADABLE, // without annotations, it cannot be told whose it is
    EVENT_DAMAGED,
};

// One rule reads what log stores make of an event: a name may have another case, or _ for its punctuation,
// and a number may be a string.
const cJSON *event_member(const cJSON *object, const char *name);
struct span event_text(const cJSON *object, const char *name);
MUST_USE bool event_number(const cJSON *object, const char *name, uint64_t max, uint64_t *number);
// A store with columns turns an event's objects into strings. This turns them back.
void event_restore_objects(cJSON *json);

// By its kind, or by its members, since log stores drop `kind` and `apiVersion`.
bool is_audit_event(const cJSON *json);
bool is_audit_event_list(const cJSON *json);
enum event_kind log_event_read(const cJSON *json, struct log_event *event);
// Whether it asks for an exec, an attach or a port-forward.
bool log_event_is_tunnel(const struct log_event *event);
// The route that `policy` has for the request. The match borrows from `path`.
struct match log_event_match(const struct log_event *event, const struct policy *policy, struct path *path);
