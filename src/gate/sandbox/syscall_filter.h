// The sandbox's seccomp filters. Each binds the calling thread and those that it makes later, for good, and
// is skipped where the kernel has no seccomp.
#pragma once

#include "lib/base/error.h"

// Makes the set-up of an io_uring fail with ENOSYS, and allows everything else.
MUST_USE bool syscall_filter_refuse_io_uring(struct error *error);
// Allows a list of calls. Any other fails with EPERM: above all exec, fork, ptrace, kill, bind and mount.
MUST_USE bool syscall_filter_install(bool sets_firewall, bool makes_folders, struct error *error);
