// One audit.k8s.io/v1 event, as one line of valid JSON whatever bytes it is given. No I/O. An event borrows
// all that it points to, and lives only for the call that it is passed to.
#pragma once

#include "lib/base/identity.h"
#include "lib/base/outcome.h"
#include "lib/formats/sequence.h"

#define AUDIT_ID_SIZE 37
#define SOURCE_IP_LIMIT 8
#define ANNOTATION_PREFIX "kubelet-gate/"
// Only the first event of a sensitive request has a longer URL whole. The others cut it, and say so.
#define REPEATED_URI_LIMIT (16 * KIB)
#define TRUNCATION_SIGN "...TRUNCATED"

enum audit_stage {
    STAGE_REQUEST_RECEIVED,
    STAGE_RESPONSE_STARTED,
    STAGE_RESPONSE_COMPLETE,
    STAGE_PANIC,
    STAGE_COUNT,
};

enum audit_level {
    LEVEL_NONE,
    LEVEL_METADATA,
    LEVEL_REQUEST,
    LEVEL_REQUEST_RESPONSE,
    LEVEL_COUNT,
};

extern const char *const audit_stage_names[STAGE_COUNT];
extern const char *const audit_level_names[LEVEL_COUNT];

// An empty resource makes it a non-resource request.
struct object_ref {
    struct span group, version, resource, subresource, namespace, name;
};

// What became of a session's recording.
struct recording_note {
    bool exists;
    struct span sha256;     // of the file
    bool is_partial;        // it lacks something that passed
    uint64_t omitted_bytes; // of output
    struct span problem;    // why it is partial, or why it failed
};

// Empty spans are left out.
struct audit_event {
    enum audit_stage stage;
    struct span id, uri, verb, user_agent;
    struct span path;            // what an audit policy's nonResourceURLs are matched against
    const struct identity *user; // NULL when unknown
    struct span source_ips[SOURCE_IP_LIMIT];
    size_t source_ip_count;
    struct object_ref object;
    int status; // 0 before any answer
    struct span message;
    int64_t received_micros, stage_micros;

    struct span decision, reason; // "allow" or "forbid", and the authorizer's words
    struct span node, route, method, grant, view;
    bool legacy, stale, own_node, relayed, local, is_recorded;
    struct span person, naming, candidates; // for whom the API server opened a session, and how sure that is
    struct span would_refuse; // under --observe-only, the right that enforcing would have missed
    struct span kubectl_command, kubectl_session; // headers that any caller can make up
    struct span api_server_audit_id;              // that came with an aggregated call
    struct span mark, mark_reason;                // if it stands for no request; see sequence.h

    // These three are not written. They choose the queue, the file, and whether a summary may stand in.
    struct span party; // who caused it: a user's name, or before that is known an address
    bool sensitive;    // its route is a sensitive one
    bool refused;      // it ended before it was admitted, so nothing was forwarded and it has no other event

    bool is_final; // the last event of its request; only this one has what follows
    enum outcome outcome;
    struct span phase;
    struct span detail; // why authentication failed, or why an answer was broken off
    uint64_t bytes_sent, bytes_received;
    bool has_exit_code;
    uint64_t exit_code;
    struct recording_note recording;
    uint64_t count; // in a summary, how many refusals it stands for; otherwise 0
};

// A random UUID.
void audit_id_generate(char id[AUDIT_ID_SIZE]);
// An event is written in two steps, since its sequence may differ from one sink to the next. The second ends
// the line, and takes NULL for an event without a number.
void audit_event_begin(struct buf *out, const struct audit_event *event, enum audit_level level);
void audit_event_end(struct buf *out, const struct sequence *sequence);
