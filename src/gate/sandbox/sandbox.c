#include "gate/sandbox/sandbox.h"

#include "gate/sandbox/syscall_filter.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/net/ports.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// These are <linux/landlock.h>'s constants and structures that are newer than Debian 12's headers.
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define SCOPE_ABSTRACT_SOCKET_AND_SIGNAL UINT64_C(3)
#define ACCESS_BIND_TCP UINT64_C(1)
#define ACCESS_CONNECT_TCP UINT64_C(2)
#define RULE_NET_PORT 2

struct ruleset_attributes {
    uint64_t files, network, scoped;
};

struct port_rule {
    uint64_t rights, port;
};

// The resolver asks again over TCP when an answer does not fit in a datagram.
#define DNS_PORT 53

#define READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITING                                                              \
    (READING | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG | \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | ACCESS_TRUNCATE)

// Every right that each version of Landlock knows is denied unless a rule allows it. The rights on files
// are consecutive bits, and versions 2, 3 and 5 each added one.
static struct ruleset_attributes attributes_for(long version)
{
    int file_rights = version >= 5 ? 16 : version >= 3 ? 15 : version >= 2 ? 14 : 13;
    uint64_t network_rights = ACCESS_BIND_TCP | (ports_need_all() ? 0 : ACCESS_CONNECT_TCP);
    return (struct ruleset_attributes){
        .files = (UINT64_C(1) << file_rights) - 1,
        .network = version >= 4 ? network_rights : 0,
        .scoped = version >= 6 ? SCOPE_ABSTRACT_SOCKET_AND_SIGNAL : 0,
    };
}

static bool allow(struct sandbox *sandbox, const char *path, uint64_t rights, struct error *error)
{
    if (sandbox->ruleset < 0)
        return true;
    struct landlock_path_beneath_attr rule = {rights & sandbox->file_rights, open(path, O_PATH | O_CLOEXEC)};
    bool added = rule.parent_fd >= 0 &&
                 syscall(SYS_landlock_add_rule, sandbox->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
    int problem = errno;
    if (rule.parent_fd >= 0)
        close(rule.parent_fd);
    return added || fail(error, "cannot allow %s in the sandbox: %s", path, strerror(problem));
}

static bool allow_folder_of(struct sandbox *sandbox, const char *file, uint64_t rights, struct error *error)
{
    char folder[PATH_MAX];
    return span_to_string(file_folder(file), folder, sizeof folder)
               ? allow(sandbox, folder, rights, error)
               : fail(error, "the path %s is too long", file);
}

static bool allow_around(struct sandbox *sandbox, const char *file, uint64_t rights, struct error *error)
{
    char real[PATH_MAX];
    // A pipe, as in --kubeconfig <(...), has no inode here. It was read once, and is never read again.
    if (file_version_of(file).inode == 0)
        return true;
    return allow_folder_of(sandbox, file, rights, error) &&
           (!realpath(file, real) || allow_folder_of(sandbox, real, rights, error));
}

bool sandbox_allow_reading(struct sandbox *sandbox, const char *file, struct error *error)
{
    return allow_around(sandbox, file, READING, error);
}

bool sandbox_allow_writing(struct sandbox *sandbox, const char *file, struct error *error)
{
    return allow_around(sandbox, file, WRITING, error);
}

bool sandbox_allow_reading_just(struct sandbox *sandbox, const char *path, struct error *error)
{
    bool is_file = file_version_of(path).inode != 0;
    return allow(sandbox, path, is_file ? LANDLOCK_ACCESS_FS_READ_FILE : READING, error);
}

bool sandbox_allow_writing_in(struct sandbox *sandbox, const char *folder, struct error *error)
{
    return allow(sandbox, folder, WRITING, error);
}

bool sandbox_allow_tree(struct sandbox *sandbox, const char *folder, struct error *error)
{
    sandbox->makes_folders = true;
    return allow(sandbox, folder, WRITING | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_DIR,
                 error);
}

// Not all of /etc, which on a node holds the cluster's keys.
static bool allow_resolver(struct sandbox *sandbox, struct error *error)
{
    static const char *const files[] = {"/etc/resolv.conf", "/etc/hosts",    "/etc/nsswitch.conf",
                                        "/etc/host.conf",   "/etc/gai.conf", "/etc/ld.so.cache"};
    // The C library loads a module for each source in nsswitch.conf.
    static const char *const libraries[] = {"/lib", "/lib64", "/usr/lib", "/usr/lib64"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (access(files[i], F_OK) == 0 && !allow(sandbox, files[i], LANDLOCK_ACCESS_FS_READ_FILE, error))
            return false;
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (access(libraries[i], F_OK) == 0 &&
            !allow(sandbox, libraries[i], LANDLOCK_ACCESS_FS_READ_FILE, error))
            return false;

    // A resolver daemon replaces the file that resolv.conf links to.
    char real[PATH_MAX];
    bool managed = realpath(files[0], real) && span_starts_with(file_folder(real), SPAN("/run/"));
    return !managed || allow_folder_of(sandbox, real, READING, error);
}

bool sandbox_refuse_io_uring(struct error *error)
{
    return syscall_filter_refuse_io_uring(error) ||
           fail_in(error, "--sandbox (set it to false to run unconfined)");
}

static bool allow_needed_ports(const struct sandbox *sandbox, struct error *error)
{
    for (unsigned port = 1; port <= UINT16_MAX; port++) {
        const struct port_rule rule = {ACCESS_CONNECT_TCP, port};
        if ((port == DNS_PORT || ports_include((uint16_t)port)) &&
            syscall(SYS_landlock_add_rule, sandbox->ruleset, RULE_NET_PORT, &rule, 0) != 0)
            return fail(error, "cannot allow port %u in the sandbox: %s", port, strerror(errno));
    }
    ports_close_list();
    return true;
}

bool sandbox_open(struct sandbox *sandbox, struct error *error)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    *sandbox = (struct sandbox){.ruleset = -1, .why_missing = errno};
    if (version < 1)
        return true;
    struct ruleset_attributes attributes = attributes_for(version);
    sandbox->file_rights = attributes.files;
    sandbox->limits_ports = attributes.network & ACCESS_CONNECT_TCP;
    sandbox->ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    return sandbox->ruleset >= 0 ? allow_resolver(sandbox, error)
                                 : fail(error, "cannot set up Landlock: %s", strerror(errno));
}

bool sandbox_enter(struct sandbox *sandbox, struct error *error)
{
    // Memory holds keys and tokens: no core dump, and no debugger of the same user.
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return fail(error, "cannot give up privileges: %s", strerror(errno));

    if (sandbox->limits_ports && !allow_needed_ports(sandbox, error))
        return false;
    if (sandbox->ruleset < 0)
        log_warning("Landlock is not available (%s), so access to files and ports is not confined",
                    strerror(sandbox->why_missing));
    else if (syscall(SYS_landlock_restrict_self, sandbox->ruleset, 0) != 0 || close(sandbox->ruleset) != 0)
        return fail(error, "cannot enter Landlock: %s", strerror(errno));
    else if (!sandbox->limits_ports)
        log_info("outgoing connections may go to any port, since %s",
                 ports_need_all() ? "--sandbox-ports names none" : "Linux before 6.7 cannot limit them");
    return syscall_filter_install(sandbox->sets_firewall, sandbox->makes_folders, error);
}
