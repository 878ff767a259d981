// The flags that serve and check share.
#pragma once

#include "gate/listen/server.h"
#include "gate/proxy/gate.h"
#include "gate/upstream/node_account.h"
#include "lib/cli/flags.h"

struct listen_option {
    const char *flag;
    const char *text; // NULL when it is off
    struct address address;
};

struct serve_options {
    struct gate_options gate;
    struct server_options server;
    struct node_account_options node_account; // the remotes are left for the caller to set
    const char *ready_path;
    struct listen_option secure, local, admin;
    struct listen_option probe; // kube-rbac-proxy's /healthz, over TLS
    unsigned local_socket_mode;
    int64_t shutdown_delay, shutdown_timeout;
    int64_t drain; // in place of that timeout, once another inline gate has taken over
    bool sandbox;
    struct arena arena; // the caller frees it, whatever the result
};

// Fills zeroed memory. False when the command should end now with `exit_code`.
MUST_USE bool serve_options_parse(const char *command, const char *description, int argc, char **argv,
                                  struct serve_options *options, int *exit_code);
// Logs each setting that weakens the gate.
void serve_options_warn(const struct serve_options *options);
