#include "fake_net.h"

#include "fuzz.h"
#include "lib/net/listener.h"
#include "lib/net/loop.h"
#include "lib/net/party_turn.h"
#include "lib/net/tls.h"

#define STEP_LIMIT 100000

struct socket fake_socket;

static struct list deferred, turns;
static int64_t now;
static bool chose_http2;

static struct timer {
    void (*expired)(void *context);
    void *context;
    int64_t due; // 0 while it is stopped
} deadline;

static struct listener {
    listener_accept_fn *accepted;
    void *context;
} only_listener;

int64_t loop_now(void)
{
    return now;
}

void loop_defer(struct task *task)
{
    if (!task->link.list)
        list_append(&deferred, &task->link);
}

void loop_run_deferred(void)
{
    size_t steps = 0;
    while (deferred.first || turns.first) {
        REQUIRE(++steps < STEP_LIMIT);
        if (deferred.first) {
            struct task *task = CONTAINER_OF(list_pop(&deferred), struct task, link);
            task->run(task);
        } else {
            struct turn *turn = CONTAINER_OF(list_pop(&turns), struct turn, link);
            turn->run(turn);
        }
    }
}

void turn_queue(struct turn *turn, struct party *party)
{
    (void)party;
    list_append(&turns, &turn->link);
}

void turn_cancel(struct turn *turn)
{
    list_remove(&turn->link);
}

// Only a server that is freed with a tunnel still open runs the loop.
void loop_run_for(int64_t timeout)
{
    (void)timeout;
    loop_run_deferred();
}

struct timer *timer_new(void (*expired)(void *context), void *context)
{
    REQUIRE(!deadline.expired);
    deadline = (struct timer){expired, context, 0};
    return &deadline;
}

void timer_start(struct timer *timer, int64_t delay)
{
    REQUIRE(timer->expired);
    timer->due = now + MAX(delay, 1);
}

void timer_stop(struct timer *timer)
{
    timer->due = 0;
}

void timer_free(struct timer *timer)
{
    if (timer)
        *timer = (struct timer){0};
}

struct listener *listener_new(int fd, listener_accept_fn *accepted, void *context)
{
    (void)fd;
    only_listener = (struct listener){accepted, context};
    return &only_listener;
}

void listener_free(struct listener *listener)
{
    (void)listener;
}

SSL *tls_server_new(SSL_CTX *context)
{
    (void)context;
    return NULL;
}

bool tls_chose_http2(const SSL *tls)
{
    (void)tls;
    return chose_http2;
}

struct socket *socket_accept(int fd, SSL *tls, const struct socket_events *events, void *owner)
{
    (void)fd, (void)tls;
    buf_clear(&fake_socket.output);
    fake_socket = (struct socket){.events = events, .owner = owner, .output = fake_socket.output};
    return &fake_socket;
}

void socket_assign(struct socket *socket, struct party *party)
{
    (void)party;
    REQUIRE(socket->events);
}

bool socket_charge(struct socket *socket, size_t owner_bytes)
{
    (void)owner_bytes;
    REQUIRE(socket->events);
    return true;
}

bool socket_reset_unless_ended(struct socket *socket)
{
    REQUIRE(socket->events);
    return socket->resets_unless_ended = true;
}

void socket_write(struct socket *socket, struct span bytes)
{
    REQUIRE(socket->events);
    if (!socket->ending)
        buf_add(&socket->output, bytes);
}

size_t socket_backlog(const struct socket *socket)
{
    REQUIRE(socket->events);
    return socket->output.len - socket->delivered;
}

bool socket_is_delivered(const struct socket *socket)
{
    return socket_backlog(socket) == 0;
}

void socket_expect_bulk(struct socket *socket)
{
    (void)socket;
}

void socket_expect_last_words(struct socket *socket)
{
    (void)socket;
}

void socket_set_reading(struct socket *socket, enum socket_reading reading)
{
    REQUIRE(socket->events);
    socket->reading = reading;
}

void socket_end(struct socket *socket, bool linger)
{
    (void)linger;
    REQUIRE(socket->events);
    socket->ending = true;
}

void socket_free(struct socket *socket)
{
    if (socket)
        socket->events = NULL;
}

void fake_connect(bool http2)
{
    struct address peer;
    REQUIRE(address_from_ip("192.0.2.1", 1, &peer));
    now = HOUR;
    chose_http2 = http2;
    only_listener.accepted(only_listener.context, -1, &peer);
    fake_settle();
}

void fake_settle(void)
{
    loop_run_deferred();
    for (size_t steps = 0; fake_socket.events && !fake_socket.stalled && socket_backlog(&fake_socket) > 0;
         steps++) {
        REQUIRE(steps < STEP_LIMIT);
        fake_socket.delivered = fake_socket.output.len;
        fake_socket.events->sent(fake_socket.owner);
        loop_run_deferred();
    }
}

void fake_receive(struct span bytes)
{
    if (!fake_socket.events || fake_socket.ending || fake_socket.reading != SOCKET_READ || bytes.len == 0)
        return;
    // A copy, so that AddressSanitizer sees a span that outlives the event.
    char *copy = malloc(bytes.len);
    REQUIRE(copy);
    fake_socket.events->data(fake_socket.owner, (struct span){memcpy(copy, bytes.ptr, bytes.len), bytes.len});
    free(copy);
    fake_settle();
}

void fake_hang_up(void)
{
    if (fake_socket.events)
        fake_socket.events->closed(fake_socket.owner, FAILURE_NONE, "");
    fake_settle();
}

bool fake_expire(void)
{
    if (deadline.due == 0)
        return false;
    now = deadline.due;
    deadline.due = 0;
    deadline.expired(deadline.context);
    fake_settle();
    return true;
}
