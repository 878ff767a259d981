// The life of enroll and of collect: signals, the sandbox, the admin listener and the reloading of files.
#pragma once

#include "gate/admin/admin.h"
#include "gate/sandbox/sandbox.h"
#include "lib/cli/flags.h"
#include "lib/net/address.h"

// The functions get `hooks.context`.
struct daemon {
    const char *admin_text; // --admin-listen-address, or NULL
    bool sandboxed;
    struct admin_hooks hooks;
    // Checks the flags; a failure is a usage error.
    bool (*validate)(void *context, struct error *error);
    // Reads files and binds sockets.
    bool (*prepare)(void *context, struct error *error);
    // Allows more than the watched files. May be NULL.
    bool (*confine)(void *context, struct sandbox *sandbox, struct error *error);
    // Inside the sandbox: makes threads and connections.
    bool (*start)(void *context, struct error *error);
    // After either of those has failed too.
    void (*stop)(void *context);

    struct address admin_address; // read from `admin_text`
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

// Parses the command line, and runs until SIGTERM or SIGINT. Returns the exit code.
int daemon_main(struct daemon *daemon, struct command_line *line, int argc, char **argv);
// Logs where a listener has been bound.
void daemon_announce(const char *listener, const struct address *address);
