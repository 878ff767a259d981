#include "gate/sandbox/syscall_filter.h"

#include "lib/base/log.h"
#include "lib/base/span.h"

#include <errno.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

// A name that an architecture lacks is passed over.
static const char allowed_calls[] =
    // sockets and the loop
    "read readv write writev recvfrom recvmsg accept accept4 connect shutdown close getsockopt "
    "setsockopt getsockname getpeername epoll_wait epoll_pwait epoll_pwait2 epoll_ctl poll ppoll eventfd2 pipe2 fcntl "
    // reloading, and the audit log
    "openat lseek pread64 fstat newfstatat stat lstat statx getdents64 rename renameat renameat2 unlink unlinkat "
    "flock ftruncate fdatasync sync_file_range fadvise64 fstatfs "
    // the party of each recording
    "fsetxattr lgetxattr "
    // memory and threads
    "brk munmap mremap madvise futex set_robust_list rseq sched_yield sched_getaffinity exit exit_group "
    // time, signals and chance
    "clock_gettime gettimeofday clock_nanosleep nanosleep restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn "
    "sigaltstack getrandom getpid gettid getuid geteuid getgid getegid getrusage uname sysinfo";

static int allow_by_name(scmp_filter_ctx filter)
{
    int result = 0;
    for (struct span rest = span_of(allowed_calls); rest.len > 0 && result == 0;) {
        char name[32];
        int number =
            span_to_string(span_cut(&rest, ' '), name, sizeof name) ? seccomp_syscall_resolve_name(name) : -1;
        if (number >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return result;
}

static int allow_by_argument(scmp_filter_ctx filter)
{
    const scmp_datum_t all = UINT32_MAX; // these arguments are 32 bits wide
    const struct {
        int call;
        unsigned argument;
        scmp_datum_t mask, value;
    } rules[] = {
        // Fast Open would connect without connect(), which is where Landlock checks the port.
        {SCMP_SYS(sendto), 3, MSG_FASTOPEN, 0},
        {SCMP_SYS(sendmsg), 2, MSG_FASTOPEN, 0},
        {SCMP_SYS(sendmmsg), 3, MSG_FASTOPEN, 0},
        {SCMP_SYS(ioctl), 1, all, FIONBIO},
        {SCMP_SYS(ioctl), 1, all, FIONREAD},
        {SCMP_SYS(ioctl), 1, all, TIOCOUTQ},
        {SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD},
        {SCMP_SYS(mprotect), 2, PROT_EXEC, 0},
        {SCMP_SYS(mmap), 2, PROT_EXEC, 0},
        {SCMP_SYS(mmap), 2, PROT_WRITE, 0}, // to load a resolver's module
        {SCMP_SYS(prctl), 0, all, PR_SET_NAME},
        {SCMP_SYS(prlimit64), 2, UINT64_MAX, 0},            // to read a limit
        {SCMP_SYS(tgkill), 0, all, (scmp_datum_t)getpid()}, // for abort
    };
    // The kernel skips the filter for a call that is always allowed. Of the others, this one is the busiest.
    int result = seccomp_syscall_priority(filter, SCMP_SYS(sendto), UINT8_MAX);
    // Each rule allows its call when (argument & mask) == value.
    for (size_t i = 0; i < COUNT_OF(rules) && result == 0; i++)
        result =
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, rules[i].call, 1,
                             SCMP_CMP(rules[i].argument, SCMP_CMP_MASKED_EQ, rules[i].mask, rules[i].value));
    // A filter cannot read clone3's flags; ENOSYS makes the C library use clone.
    return result == 0 ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) : result;
}

// Only plain TCP and UDP, since Landlock's port rules do not cover SCTP or Multipath TCP.
static int allow_ip_sockets(scmp_filter_ctx filter, int family)
{
    static const int types[] = {SOCK_STREAM, SOCK_DGRAM};
    const scmp_datum_t without_flags = UINT32_MAX & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(types) && result == 0; i++)
        result = seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, family),
            SCMP_A1(SCMP_CMP_MASKED_EQ, without_flags, types[i]), SCMP_A2(SCMP_CMP_MASKED_EQ, UINT32_MAX, 0));
    return result;
}

// steer gets no Unix socket, since it sees folders of the node that hold those of its drivers.
static int allow_local_sockets(scmp_filter_ctx filter, bool sets_firewall)
{
    static const int protocols[] = {NETLINK_NETFILTER, NETLINK_SOCK_DIAG};
    if (!sets_firewall)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                                SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_UNIX));
    int result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(pselect6), 0); // for libnftables
    for (size_t i = 0; i < COUNT_OF(protocols) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
                                  SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_NETLINK),
                                  SCMP_A2(SCMP_CMP_MASKED_EQ, UINT32_MAX, protocols[i]));
    return result;
}

// Tries to install no filter at all. Only a kernel that has filters gets as far as minding the null pointer.
static bool kernel_has_filters(void)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) != 0 && errno == EFAULT;
}

// Frees the filter. `result` is that of adding its rules.
static bool load(scmp_filter_ctx filter, int result, struct error *error)
{
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result == 0 || fail(error, "cannot install the seccomp filter: %s", strerror(-result));
}

bool syscall_filter_refuse_io_uring(struct error *error)
{
    if (!kernel_has_filters())
        return true;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result =
        filter ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0) : -ENOMEM;
    return load(filter, result, error);
}

bool syscall_filter_install(bool sets_firewall, bool makes_folders, struct error *error)
{
    if (!kernel_has_filters()) {
        log_warning("seccomp is not available (%s), so system calls are not confined", strerror(errno));
        return true;
    }
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? allow_by_name(filter) : -ENOMEM;
    if (result == 0)
        result = allow_by_argument(filter);
    if (result == 0)
        result = allow_local_sockets(filter, sets_firewall);
    if (result == 0 && makes_folders)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mkdirat), 0);
    if (result == 0)
        result = allow_ip_sockets(filter, AF_INET);
    if (result == 0)
        result = allow_ip_sockets(filter, AF_INET6);
    return load(filter, result, error);
}
