// Names the person behind each call that the API server made to a gate, by joining the two logs. No I/O.
//
// The logs come in any order, so it keeps the calls of both sides, which it owns, until all input is read.
// Then the candidates for a gate's call are the API server's calls with the same key, at most `skew` away. It
// never picks the likeliest of several.
#pragma once

#include "lib/base/clock.h"
#include "lib/base/document.h"
#include "tools/logs/call_key.h"
#include "tools/output/tally.h"

#define PEOPLE_SIZE_LIMIT (128 * MIB)
#define PEOPLE_USUAL_SKEW "5s"
// The names in the API server's kubelet client certificate, in the usual distributions.
#define PEOPLE_USUAL_API_SERVER_USERS \
    "kube-apiserver-kubelet-client,kube-apiserver,system:kube-apiserver,system:apiserver"

// Ready when the first three are set and the rest is zero.
struct people {
    struct strings api_server_users;
    int64_t skew;
    size_t size_limit;

    struct buf api_calls, gate_calls; // arrays of the structs of these names in people.c
    struct tally names;               // of each person: who logged in, and whom they impersonated
    size_t size;
    bool has_api_log, has_kind[CALL_KIND_COUNT];
    int64_t api_log_start, api_log_end;
    uint64_t api_calls_left_out, gate_calls_left_out;
    uint64_t outside_api_log, suspicious; // counts of the gate's calls
    bool out_of_memory;
};

// Whether it is a gate's event of a call with the API server's identity.
bool people_is_api_server(const struct people *people, const struct log_event *event);
// For every event of the API server, to learn which period its log covers.
void people_note_api_time(struct people *people, int64_t millis);
void people_add_api_call(struct people *people, const struct log_event *event);
// False if the call cannot wait, and so stays without a name.
bool people_hold(struct people *people, const struct log_event *event);
// Passes on each call that was held, oldest first, with its `person` set.
void people_name_all(struct people *people, void (*take)(void *context, const struct log_event *event),
                     void *context);
// Whether a call may lack its name only for want of room.
bool people_overflowed(const struct people *people);
void people_write_notices(const struct people *people, struct buf *notices);
void people_free(struct people *people);

// "alice", or "admin as bob" for an impersonation.
void person_write(struct buf *out, struct span impersonator, struct span user);
