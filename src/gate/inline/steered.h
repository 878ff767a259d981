// The part of serve that works with steer. It says when the gate can take callers, learns who the API server
// is, puts the times in which the node was unguarded into the audit trail, and says when the gate may stop.
#pragma once

#include "gate/proxy/exchange.h"
#include "gate/sandbox/sandbox.h"

struct steered_options {
    const char *dir;
    struct gate *gate;
    struct exchanges *exchanges;
    bool has_second_pair;
    const char *(*why_unready)(void *context);
    // Follows steered_leave. If another gate has taken over, this one may finish its sessions in peace.
    void (*may_stop)(void *context, bool replaced);
    void *context;
};

// Blocks until steer has found the kubelet's files. From now on SIGTERM ends the process, until it has
// another handler.
void steered_await_files(const char *dir);
// Moves both addresses to the second pair of ports, and says so, if one of them is taken, as by the gate that
// this one is to replace. `admin` may be NULL.
bool steered_choose_ports(struct address *secure, struct address *admin);
// Opens its files, and starts to work with the loop's next round.
struct steered *steered_new(const struct steered_options *options, struct error *error);
MUST_USE bool steered_allow_files(const struct steered *steered, struct sandbox *sandbox,
                                  struct error *error);
// In place of exchanges_take_call.
void steered_take_call(struct steered *steered, struct call *call);
// The gate goes on serving for as long as steer needs it.
void steered_leave(struct steered *steered);
// Both accept NULL. No call may be open when it is freed.
void steered_write_metrics(const struct steered *steered, struct buf *out);
void steered_free(struct steered *steered);
