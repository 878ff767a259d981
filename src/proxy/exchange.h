// One request on its way through the gate. exchange.c tells that way from top to bottom; the other files of
// this folder each do one step of it.
#pragma once

#include "proxy/gate.h"

enum phase {
    PHASE_READING,
    PHASE_AUTHENTICATING,
    PHASE_AUTHORIZING,
    PHASE_AUDITING,
    PHASE_WAITING, // for the head of the upstream's answer
    PHASE_RELAYING,
    PHASE_TUNNEL,
    PHASE_FLUSHING, // the upstream has finished, and the caller has yet to take the rest
    PHASE_ENDED,
};

// What a finished exchange hands to the next, so that a warm request allocates nothing.
struct exchange_kit {
    struct timer *deadline, *recheck_due;
    struct buf request_path, target, headers;
    struct path path;
};

// A later authorization of an open exchange, under the policy of that time.
struct recheck {
    struct policy *policy;
    struct match match;
    struct request_facts facts;
    struct authorization authorization;
};

struct exchange {
    struct gate *gate;
    struct call *call;
    struct policy *policy;
    enum phase phase;
    char id[AUDIT_ID_SIZE];
    int64_t received_micros, started_micros; // wall and monotonic
    bool out_of_time;                        // the budget for verdicts is spent

    struct match match;
    struct request_facts facts;
    struct route_stats *stats;
    struct authentication authentication;
    const struct identity *identity;
    struct caller *caller;
    struct authorization authorization;
    struct recheck recheck;
    bool allowed;
    enum view_kind view_kind;
    struct audit_receipt receipt;

    bool forwarding, streaming; // counted in `stats`
    struct fetch_node node;
    struct fetch fetch;
    struct view *view;
    struct buf view_output;
    size_t view_excess; // its part of gate->view_excess
    int status;         // sent to the caller; 0 until then
    uint64_t bytes_sent, bytes_received;

    struct task release;
    struct link spare;
    struct exchange_kit kit;
};

// exchange.c
// Ends an exchange whose answer is whole.
void exchange_finish(struct exchange *exchange);
// Refuses with one line of text, or breaks off an answer that has begun.
void exchange_fail(struct exchange *exchange, enum outcome outcome, const char *format, ...) PRINTF_LIKE(3);
void exchange_fail_memory(struct exchange *exchange);
void exchange_on_deadline(void *context);

// lifetime.c
// NULL when out of memory. Deferring `release` gives it back.
struct exchange *exchange_new(struct gate *gate, struct call *call);
// Sets all but the kit.
void exchange_init(struct exchange *exchange, struct gate *gate, struct call *call);
void exchange_free_spares(struct gate *gate);

// forward.c: only for an exchange that is allowed.
void forward_start(struct exchange *exchange);
void forward_time_out(struct exchange *exchange);
void forward_on_drained(void *owner);
void forward_on_tunnel_data(void *owner, struct span bytes);

// recheck.c: ends an open exchange whose right is revoked.
void recheck_schedule(struct exchange *exchange, int64_t valid_until);
void recheck_start(void *context);

// reply.c
// Adds the Audit-Id, and sends the head.
void reply_start(struct exchange *exchange, struct head *response);
void reply_write(struct exchange *exchange, struct span bytes);
void reply_refusal(struct exchange *exchange, enum outcome outcome, struct span message);
// For a call that no exchange could be made for.
void reply_out_of_memory(struct gate *gate, struct call *call);

// record.c
const char *phase_name(enum phase phase);
// Describes the exchange as it stands. The event borrows from it, and from `scratch`.
struct record_scratch {
    char verb[20];
};
void record_describe(const struct exchange *exchange, enum audit_stage stage, struct record_scratch *scratch,
                     struct audit_event *event);
void record_stream_start(const struct exchange *exchange);
void record_end(const struct exchange *exchange, enum outcome outcome, struct span message);
