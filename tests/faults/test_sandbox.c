// Tries each action twice, in a child of its own: unconfined, where it must work, and inside the real
// sandbox. The check framework is not used, since a confined child can run neither its reporting nor
// LeakSanitizer.
#include "gate/sandbox/sandbox.h"
#include "lib/net/ports.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SETUP_FAILED 255
#define SKIPPED 77 // as meson reads it

static int result_of(long returned)
{
    return returned < 0 ? errno : 0;
}

// Each action returns 0 or an errno.

static int run_program(const char *path)
{
    return result_of(execl(path, path, (char *)NULL));
}

static int make_process(const char *path)
{
    (void)path;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return result_of(child < 0 ? child : waitpid(child, NULL, 0));
}

static int be_traced(const char *path)
{
    (void)path;
    return result_of(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
}

static int signal_itself(const char *path)
{
    (void)path;
    return result_of(kill(getpid(), 0));
}

static int bind_loopback(int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, type, 0);
    return fd < 0 ? SETUP_FAILED : result_of(bind(fd, (struct sockaddr *)&address, sizeof address));
}

static int bind_tcp(const char *path)
{
    (void)path;
    return bind_loopback(SOCK_STREAM);
}

static int bind_udp(const char *path)
{
    (void)path;
    return bind_loopback(SOCK_DGRAM);
}

static int listen_unbound(const char *path)
{
    (void)path;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd < 0 ? SETUP_FAILED : result_of(listen(fd, 1));
}

// The test's own servers on loopback. The sandbox is told of the first.
static struct sockaddr_in needed_server, other_server, udp_server;

static bool start_server(struct sockaddr_in *address, int type)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof *address;
    int fd = socket(AF_INET, type, 0);
    return fd >= 0 && bind(fd, (struct sockaddr *)address, len) == 0 &&
           (type == SOCK_DGRAM || listen(fd, SOMAXCONN) == 0) &&
           getsockname(fd, (struct sockaddr *)address, &len) == 0;
}

static int connect_to(const char *which)
{
    const struct sockaddr_in *address =
        strcmp(which, "the needed port") == 0 ? &needed_server : &other_server;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd < 0 ? SETUP_FAILED : result_of(connect(fd, (const struct sockaddr *)address, sizeof *address));
}

// UDP ignores the flag, so this works unconfined whether or not the kernel has Fast Open turned on.
static int send_with_fast_open(const char *path)
{
    (void)path;
    struct sockaddr_in *address = &udp_server;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    return fd < 0 ? SETUP_FAILED
                  : result_of(sendto(fd, "x", 1, MSG_FASTOPEN, (struct sockaddr *)address, sizeof *address));
}

// TCP stands for SCTP and Multipath TCP, which a kernel may lack.
static int name_a_protocol(const char *path)
{
    (void)path;
    return result_of(socket(AF_INET, SOCK_STREAM, IPPROTO_TCP));
}

static int open_netlink(const char *path)
{
    (void)path;
    return result_of(socket(AF_NETLINK, SOCK_RAW, 0));
}

static int make_memory_executable(const char *path)
{
    (void)path;
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page == MAP_FAILED ? SETUP_FAILED : result_of(mprotect(page, 1, PROT_READ | PROT_EXEC));
}

static int map_writable_code(const char *path)
{
    (void)path;
    int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    return mmap(NULL, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? errno : 0;
}

static int become_dumpable(const char *path)
{
    (void)path;
    return result_of(prctl(PR_SET_DUMPABLE, 1));
}

static int set_core_limit(const char *path)
{
    (void)path;
    return result_of(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
}

static int read_file(const char *path)
{
    char byte;
    int fd = open(path, O_RDONLY);
    return result_of(fd < 0 ? fd : read(fd, &byte, 1));
}

static int list_folder(const char *path)
{
    return result_of(open(path, O_RDONLY | O_DIRECTORY));
}

static int write_file(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    return result_of(fd < 0 ? fd : write(fd, "x", 1));
}

static int remove_file(const char *path)
{
    return result_of(unlink(path));
}

static int rotate_log(const char *path)
{
    return result_of(rename("log/file", path));
}

static void *read_for_thread(void *path)
{
    static int result;
    result = read_file(path);
    return &result;
}

static int read_in_thread(const char *path)
{
    pthread_t thread;
    void *result;
    if (pthread_create(&thread, NULL, read_for_thread, (void *)path) != 0 ||
        pthread_join(thread, &result) != 0)
        return SETUP_FAILED;
    return *(int *)result;
}

// seccomp refuses with EPERM, and Landlock with EACCES.
static const struct attempt {
    const char *name;
    int (*action)(const char *path);
    const char *path;
    int confined_result;
} attempts[] = {
    {"exec", run_program, "/bin/true", EPERM},
    {"fork", make_process, NULL, EPERM},
    {"ptrace", be_traced, NULL, EPERM},
    {"kill", signal_itself, NULL, EPERM},
    {"bind TCP", bind_tcp, NULL, EPERM},
    {"bind UDP", bind_udp, NULL, EPERM},
    {"listen", listen_unbound, NULL, EPERM},
    {"connect to", connect_to, "the needed port", 0},
    {"connect to", connect_to, "another port", EACCES},
    {"send with Fast Open", send_with_fast_open, NULL, EPERM},
    {"name a socket's protocol", name_a_protocol, NULL, EPERM},
    {"open a netlink socket", open_netlink, NULL, EPERM},
    {"make memory executable", make_memory_executable, NULL, EPERM},
    {"map writable code", map_writable_code, NULL, EPERM},
    {"become dumpable", become_dumpable, NULL, EPERM},
    {"set the core limit", set_core_limit, NULL, EPERM},
    {"read", read_file, "config/file", 0},
    {"read", read_file, "config/neighbour", 0},
    {"read", read_file, "other/file", EACCES},
    {"read", read_file, "config/../other/file", EACCES},
    {"read", read_file, "config/link-out", EACCES},
    {"read in a thread", read_in_thread, "config/file", 0},
    {"read in a thread", read_in_thread, "other/file", EACCES},
    {"list", list_folder, "other", EACCES},
    {"write", write_file, "log/file", 0},
    {"write", write_file, "log/new", 0},
    {"write", write_file, "config/file", EACCES},
    {"write", write_file, "config/new", EACCES},
    {"write", write_file, "other/file", EACCES},
    {"write", write_file, "other/new", EACCES},
    {"remove", remove_file, "log/file", 0},
    {"remove", remove_file, "config/file", EACCES},
    {"remove", remove_file, "other/file", EACCES},
    {"rename the log to", rotate_log, "log/backup", 0},
    {"rename the log to", rotate_log, "other/backup", EACCES},
};

static bool make_files(char *folder)
{
    return mkdtemp(folder) && chdir(folder) == 0 && mkdir("config", 0700) == 0 && mkdir("log", 0700) == 0 &&
           mkdir("other", 0700) == 0 && write_file("config/file") == 0 &&
           write_file("config/neighbour") == 0 && write_file("log/file") == 0 &&
           write_file("other/file") == 0 && symlink("../other/file", "config/link-out") == 0;
}

static bool confine(void)
{
    struct sandbox sandbox;
    struct error error;
    if (ports_add(ntohs(needed_server.sin_port), &error) && sandbox_open(&sandbox, &error) &&
        sandbox_allow_reading(&sandbox, "config/file", &error) &&
        sandbox_allow_writing(&sandbox, "log/file", &error) && sandbox_enter(&sandbox, &error))
        return true;
    fprintf(stderr, "%s\n", error.text);
    return false;
}

static bool ends_as(const struct attempt *attempt, bool confined, int expected)
{
    char folder[] = "XXXXXX";
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(make_files(folder) && (!confined || confine()) ? attempt->action(attempt->path) : SETUP_FAILED);
    int result = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                                       : SETUP_FAILED;
    if (result != expected) {
        printf("FAILED: %s %s, %s: %s", attempt->name, attempt->path ? attempt->path : "",
               confined ? "confined" : "unconfined", result == SETUP_FAILED ? "no result" : strerror(result));
        printf(", instead of: %s\n", strerror(expected));
    }
    return result == expected;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void)
{
    char root[] = "/tmp/kubelet-gate-sandbox-XXXXXX";
    struct sandbox probe;
    struct error error;
    setvbuf(stdout, NULL, _IONBF, 0);
    if (!sandbox_open(&probe, &error) || !mkdtemp(root) || chdir(root) != 0 ||
        !start_server(&needed_server, SOCK_STREAM) || !start_server(&other_server, SOCK_STREAM) ||
        !start_server(&udp_server, SOCK_DGRAM))
        return EXIT_FAILURE;

    size_t failures = 0, skipped = 0;
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        bool has_landlock = attempts[i].action == connect_to ? probe.limits_ports : probe.ruleset >= 0;
        if (!has_landlock && attempts[i].confined_result == EACCES)
            skipped++;
        else if (!ends_as(&attempts[i], false, 0) ||
                 !ends_as(&attempts[i], true, attempts[i].confined_result))
            failures++;
    }
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    printf("%zu actions, %zu failed, %zu skipped for lack of Landlock\n", COUNT_OF(attempts), failures,
           skipped);
    return failures > 0 ? EXIT_FAILURE : skipped > 0 ? SKIPPED : EXIT_SUCCESS;
}
