#include "lib/net/listener.h"

#include "lib/base/log.h"
#include "lib/net/loop.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// Milliseconds without accepting, when descriptors or memory have run out.
#define ACCEPT_PAUSE 100
// The kernel's queue is first come, first served. Emptied quickly, it leaves the order to the parties' turns.
#define ACCEPTS_PER_ROUND 16
// A peer that vanished from a quiet connection is noticed after two minutes.
#define KEEPALIVE_IDLE_SECONDS 60
#define KEEPALIVE_INTERVAL_SECONDS 15
#define KEEPALIVE_PROBES 4

// Left alone, the kernel holds megabytes for each stalled socket, and charges them to the gate's container.
#define KERNEL_BACKLOG (192 * KIB)

struct listener {
    uv_poll_t poll;
    int fd;
    struct timer *pause;
    listener_accept_fn *accepted;
    void *context;
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

void listener_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void socket_tune(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, KERNEL_BACKLOG);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

void socket_set_output_wide(int fd, bool is_wide)
{
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, is_wide ? 16 * KERNEL_BACKLOG : KERNEL_BACKLOG);
}

bool socket_has_unacknowledged(int fd)
{
    int bytes = 0;
    return ioctl(fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void socket_bound_input(int fd)
{
    set_option(fd, SOL_SOCKET, SO_RCVBUF, KERNEL_BACKLOG);
}

static void remove_dead_socket(const struct address *address)
{
    struct stat status;
    if (lstat(address->local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, &address->any, address->len) != 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    close(probe);
}

static bool bind_socket(int fd, const struct address *address, mode_t mode)
{
    if (address->any.sa_family == AF_UNIX) {
        remove_dead_socket(address);
        return bind(fd, &address->any, address->len) == 0 && chmod(address->local.sun_path, mode) == 0;
    }
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    socket_tune(fd); // accepted sockets inherit these
    return bind(fd, &address->any, address->len) == 0;
}

static const char *bind_advice(int problem)
{
    if (problem == EADDRINUSE)
        return "choose another address, or stop the program that has this one";
    if (problem == EADDRNOTAVAIL)
        return "use an address of this machine";
    return "check the address and the right to use it";
}

int listener_bind(struct address *address, mode_t mode, struct error *error)
{
    const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int fd = socket(address->any.sa_family, type, 0);
    if (fd < 0 && errno == EAFNOSUPPORT && address->any.sa_family == AF_INET6 &&
        IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr) &&
        address_from_ip("0.0.0.0", address_port(address), address))
        fd = socket(AF_INET, type, 0);

    if (fd >= 0 && bind_socket(fd, address, mode) && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &address->len) == 0)
        return fd;
    error_set(error, "cannot listen: %s; %s", strerror(errno), bind_advice(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

// False if no connection came.
static bool accept_one(struct listener *listener, bool poll_failed)
{
    struct address peer = {.len = sizeof peer.local};
    int fd = accept4(listener->fd, &peer.any, &peer.len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool exhausted = fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);
    if (exhausted)
        log_often("cannot accept a connection: %s; raise the limit, or lower --max-connections",
                  strerror(errno));
    if (exhausted || poll_failed) {
        // The connection stays queued, so polling on would spin.
        uv_poll_stop(&listener->poll);
        timer_start(listener->pause, ACCEPT_PAUSE);
    }
    if (fd >= 0)
        listener->accepted(listener->context, fd, &peer);
    return fd >= 0;
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    for (int left = ACCEPTS_PER_ROUND; left > 0 && accept_one(listener, status < 0); left--)
        continue;
}

static void start_accepting(void *context)
{
    struct listener *listener = context;
    uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

struct listener *listener_new(int fd, listener_accept_fn *accepted, void *context)
{
    struct listener *listener = calloc(1, sizeof *listener);
    struct timer *pause = timer_new(start_accepting, listener);
    if (!listener || !pause || uv_poll_init(loop_get(), &listener->poll, fd) != 0) {
        timer_free(pause);
        free(listener);
        close(fd);
        return NULL;
    }
    listener->fd = fd;
    listener->pause = pause;
    listener->accepted = accepted;
    listener->context = context;
    start_accepting(listener);
    return listener;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct listener, poll));
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    timer_free(listener->pause);
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    close(listener->fd);
}
