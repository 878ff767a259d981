// Confines the process for good: no new privileges, a list of system calls, and only the files and TCP ports
// that it needs. The order is sandbox_refuse_io_uring, filling the list of lib/net/ports.h, sandbox_open, the
// sandbox_allow functions, and sandbox_enter. The caller owns the struct, and there is nothing to free.
#pragma once

#include "lib/base/error.h"

// Zeroed memory is not ready: call sandbox_open.
struct sandbox {
    int ruleset;          // Landlock's descriptor, or -1 where the kernel has no Landlock
    int why_missing;      // in that case, the errno
    uint64_t file_rights; // those that this kernel's Landlock knows
    bool limits_ports;    // which takes Linux 6.7
    bool makes_folders;   // set by sandbox_allow_tree
    bool sets_firewall;   // the caller sets it for steer, which gets netlink in place of Unix sockets
};

// Call before the event loop is made. libuv 1.50 sets up an io_uring with the loop, whatever its environment
// says, and aborts once the sandbox refuses to enter that ring. The ring cannot be allowed, since seccomp
// does not see its operations. When the set-up itself fails, libuv does without.
MUST_USE bool sandbox_refuse_io_uring(struct error *error);

MUST_USE bool sandbox_open(struct sandbox *sandbox, struct error *error);
// Both allow the file's whole folder, since files are replaced by renaming, and also the folder that a
// symlink leads to.
MUST_USE bool sandbox_allow_reading(struct sandbox *sandbox, const char *file, struct error *error);
MUST_USE bool sandbox_allow_writing(struct sandbox *sandbox, const char *file, struct error *error);
// That very file, or that folder, and nothing beside it.
MUST_USE bool sandbox_allow_reading_just(struct sandbox *sandbox, const char *path, struct error *error);
// That folder alone, for files that are yet to be made.
MUST_USE bool sandbox_allow_writing_in(struct sandbox *sandbox, const char *folder, struct error *error);
// The same, and folders may be made and removed in it.
MUST_USE bool sandbox_allow_tree(struct sandbox *sandbox, const char *folder, struct error *error);
// Call before any thread starts: Landlock binds only this thread and those that it makes later. What the
// kernel lacks is logged and skipped.
MUST_USE bool sandbox_enter(struct sandbox *sandbox, struct error *error);
