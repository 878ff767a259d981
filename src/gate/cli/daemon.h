// The life of enroll and of collect: signals, the sandbox, the admin listener and the reloading of files.
#pragma once

#include "gate/admin/admin.h"
#include "gate/sandbox/sandbox.h"
#include "lib/net/address.h"

// The functions get `hooks.context`.
struct daemon {
    const char *admin_text; // --admin-listen-address, or NULL
    bool sandboxed;
    struct admin_hooks hooks;
    // Reads files and binds sockets.
    bool (*prepare)(void *context, struct error *error);
    // Allows more than the watched files. May be NULL.
    bool (*confine)(void *context, struct sandbox *sandbox, struct error *error);
    // Inside the sandbox: makes threads and connections.
    bool (*start)(void *context, struct error *error);
    // After either of those has failed too.
    void (*stop)(void *context);

    struct address admin_address; // set by daemon_validate
};

// The rows of a table of flags for the first two members.
#define DAEMON_FLAGS(daemon)                                                                            \
    {"admin-listen-address",                                                                            \
     &(daemon).admin_text,                                                                              \
     "ADDRESS",                                                                                         \
     "127.0.0.1:10271",                                                                                 \
     "For /livez, /readyz and /metrics, in plain HTTP; an empty value turns it off.",                   \
     .kind = FLAG_STRING},                                                                              \
    {                                                                                                   \
        "sandbox", &(daemon).sandboxed, NULL, "true", "Confine the process with seccomp and Landlock.", \
            .kind = FLAG_BOOL                                                                           \
    }

MUST_USE bool daemon_validate(struct daemon *daemon, struct error *error);
// Until SIGTERM or SIGINT. Returns the exit code.
int daemon_run(struct daemon *daemon);
// Logs where a listener has been bound.
void daemon_announce(const char *listener, const struct address *address);
