// Finds out whether the API server comes through this gate, and under which name. The gate asks the API
// server to relay a call to its own node, with a secret in it. Whoever then shows that secret here, with a
// client certificate that the gate trusts, is the API server.
//
// The call is an upgrade, since for those the API server always dials afresh.
#pragma once

#include "gate/listen/call.h"
#include "gate/proxy/gate.h"
#include "lib/http/fetch.h"

#define PROBE_PATH "/kubelet-gate/probe"

// Zero it, then call probe_init.
struct probe {
    bool may_ask;          // the API server has accepted the gate's credential for this
    struct identity *user; // the API server's, once it has come through
    struct error problem;  // why it has not

    struct gate *gate;
    struct remote *api; // with the credential that the gate shows its kubelet
    struct timer *deadline;
    struct fetch fetch;
    struct buf target, headers, answer;
    char secret[33]; // empty while no call is under way
    int status;
    bool arrived;
};

// Reads files, and makes no connection.
MUST_USE bool probe_init(struct probe *probe, struct gate *gate, struct error *error);
// Does nothing while a call is under way.
void probe_start(struct probe *probe);
// False, without touching the call, unless it is the one that is under way.
MUST_USE bool probe_answer(struct probe *probe, struct call *call);
void probe_free(struct probe *probe);
