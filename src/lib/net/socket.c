// A socket's file descriptor and its states.
//
//   State        Next         When
//   CONNECTING   HANDSHAKING  the socket has connected
//   HANDSHAKING  OPEN         the TLS handshake is done, or there is none; raises `ready`
//   OPEN         ENDING       socket_end; input is discarded from here on
//   ENDING       LINGERING    the backlog has left, and the owner asked to linger
//   ENDING       CLOSED       the backlog has left, and it did not
//   any          CLOSED       the peer closes, something fails or the budget cuts; raises `closed`
#include "lib/net/socket.h"

#include "lib/net/listener.h"
#include "lib/net/party_memory.h"
#include "lib/net/socket_buffers.h"
#include "lib/net/socket_schedule.h"
#include "lib/net/socket_tls.h"
#include "lib/net/wide_output.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// One read bounds what a stalled destination makes us hold. Callers are not trusted with as much as
// upstreams.
#define ACCEPTED_READ_SIZE (20 * KIB)
// Seven records. Passed on, they fit two of the kernel's 64 KiB packets, where eight would spill into a
// third.
#define DIALLED_READ_SIZE (7 * (TLS_RECORD_SIZE + TLS_RECORD_OVERHEAD))
#define SMALL_READ_SIZE (4 * KIB)
// TLS answers some messages by itself, and a peer that never reads could pile those answers up.
#define UNASKED_BACKLOG_LIMIT (512 * KIB)

#define CLOSED_BY_PEER "the connection was closed"

enum state {
    CONNECTING,
    HANDSHAKING,
    OPEN,
    ENDING,
    LINGERING,
    CLOSED,
};

struct socket {
    struct schedule schedule;
    int fd;
    enum state state;
    enum socket_reading reading;
    bool accepted, reads_secrets, linger, write_failed, resets_on_close, over_budget, has_last_words;
    struct socket_tls tls; // its `ssl` is NULL for plain text
    struct buf outgoing;   // ready for the kernel, from `sent` on
    size_t sent;
    struct task flush;
    struct memory_use memory_use;
    size_t owner_bytes, outgoing_bytes; // what is charged for the owner, and for `outgoing`
    size_t spared_bytes;                // its part of all_spared_bytes
    const struct socket_events *events;
    void *owner;
};

// What sockets hold that were cut, and may still send their last words.
static size_t all_spared_bytes;

// What is read is delivered at once, so all sockets share these.
static char received[DIALLED_READ_SIZE], decrypted[TLS_RECORD_SIZE];

static struct socket *socket_of(struct schedule *schedule)
{
    return CONTAINER_OF(schedule, struct socket, schedule);
}

static void update_wanted_events(struct socket *socket)
{
    static const int for_reading[] = {
        [SOCKET_READ] = UV_READABLE, [SOCKET_PAUSE_UNTIL_HANGUP] = UV_DISCONNECT};
    int wanted = socket->state == CONNECTING ? UV_WRITABLE : for_reading[socket->reading];
    // A socket that is polled for nothing reports no error either, so a caller's reset would go unnoticed.
    if (wanted == 0 && socket->accepted)
        wanted = UV_PRIORITIZED;
    // A flush that is due will try the socket without asking first.
    if (socket->sent < socket->outgoing.len && !task_is_waiting(&socket->flush))
        wanted |= UV_WRITABLE;
    schedule_want(&socket->schedule, socket->state == CLOSED ? 0 : wanted);
}

static void report_closed(struct socket *socket, enum failure failure, const char *problem)
{
    if (socket->state == CLOSED)
        return;
    socket->state = CLOSED;
    update_wanted_events(socket);
    socket->events->closed(socket->owner, failure, problem);
}

// Memory

static size_t memory_of(const struct socket *socket)
{
    return sizeof *socket + socket->owner_bytes + socket->outgoing_bytes +
           (socket->tls.ssl ? socket_tls_memory(&socket->tls) : 0);
}

static void report_over_budget(struct socket *socket)
{
    bool has_last_words = socket->has_last_words && socket->state != CLOSED;
    bool is_spared = has_last_words && all_spared_bytes + memory_of(socket) <= budget_size() / 16;
    socket->has_last_words = false;
    if (is_spared) {
        socket->over_budget = false;
        socket->spared_bytes = memory_of(socket);
        all_spared_bytes += socket->spared_bytes;
        memory_use_release(&socket->memory_use);
        memory_use_resize_own(&socket->memory_use, socket->spared_bytes);
    }
    if (has_last_words && socket->state == OPEN)
        socket->events->must_end(socket->owner);
    if (!is_spared)
        report_closed(socket, FAILURE_OUT_OF_MEMORY, "its party holds too much of the gate's memory");
}

static void on_cut(struct memory_use *memory_use)
{
    report_over_budget(CONTAINER_OF(memory_use, struct socket, memory_use));
}

// A refusal is reported by the next flush, since the owner may be on the stack.
static bool account(struct socket *socket)
{
    if (socket->state == CLOSED || socket->over_budget)
        return false;
    size_t bytes = memory_of(socket);
    if (bytes == socket->memory_use.bytes || memory_use_resize(&socket->memory_use, bytes))
        return true;
    socket->over_budget = true;
    loop_defer(&socket->flush);
    return false;
}

bool socket_charge(struct socket *socket, size_t owner_bytes)
{
    socket->owner_bytes = owner_bytes;
    return account(socket);
}

void socket_assign(struct socket *socket, struct party *party)
{
    memory_use_assign(&socket->memory_use, party);
    schedule_assign(&socket->schedule, party);
}

// Writing

void socket_write(struct socket *socket, struct span bytes)
{
    if (socket->state != OPEN || socket->write_failed)
        return;
    loop_defer(&socket->flush);
    if (socket->tls.ssl)
        socket_tls_write(&socket->tls, bytes);
    else
        socket_buffer_add(&socket->outgoing, BUFFER_FOR_SOCKET, bytes);
}

size_t socket_backlog(const struct socket *socket)
{
    return socket->tls.gathered.len + socket->outgoing.len - socket->sent;
}

bool socket_is_delivered(const struct socket *socket)
{
    return socket_backlog(socket) == 0 && !socket_has_unacknowledged(socket->fd);
}

void socket_expect_bulk(struct socket *socket)
{
    wide_output_ask(socket->fd);
}

void socket_expect_last_words(struct socket *socket)
{
    socket->has_last_words = true;
}

static void drop_outgoing(struct socket *socket)
{
    socket->sent = 0;
    socket_buffer_give_back(&socket->outgoing, BUFFER_FOR_SOCKET);
}

// The number of bytes that left, or -1 with errno set.
static ssize_t send_backlog(struct socket *socket, int flags)
{
    socket_tls_flush(&socket->tls);
    if (socket->outgoing.failed) {
        errno = ENOMEM;
        return -1;
    }
    struct span rest = span_skip(buf_span(&socket->outgoing), socket->sent);
    ssize_t sent = rest.len > 0 ? send(socket->fd, rest.ptr, rest.len, MSG_NOSIGNAL | flags) : 0;
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        return -1;

    sent = MAX(sent, 0);
    socket->sent += (size_t)sent;
    bool backlog_begins = socket->outgoing_bytes == 0;
    if (socket->sent == socket->outgoing.len) {
        drop_outgoing(socket);
    } else if (backlog_begins &&
               socket_buffer_keep_rest(&socket->outgoing, BUFFER_FOR_SOCKET, socket->sent)) {
        socket->sent = 0;
    } else if (socket->sent >= socket->outgoing.len / 2) { // so no byte is moved more than once on average
        buf_consume(&socket->outgoing, socket->sent);
        socket->sent = 0;
    }
    return sent;
}

static bool set_reset_on_close(struct socket *socket, bool resets)
{
    const struct linger no_wait = {.l_onoff = resets, .l_linger = 0};
    socket->resets_on_close = resets;
    return setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &no_wait, sizeof no_wait) == 0;
}

bool socket_reset_unless_ended(struct socket *socket)
{
    int family = AF_UNIX;
    socklen_t size = sizeof family;
    getsockopt(socket->fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
    return family != AF_UNIX && set_reset_on_close(socket, true);
}

static void finish_ending(struct socket *socket)
{
    if (socket->resets_on_close)
        set_reset_on_close(socket, false);
    if (shutdown(socket->fd, SHUT_WR) == 0 && socket->linger)
        socket->state = LINGERING;
    else
        report_closed(socket, FAILURE_NONE, CLOSED_BY_PEER);
}

static void flush(struct task *task)
{
    struct socket *socket = CONTAINER_OF(task, struct socket, flush);
    if (socket->state == CLOSED)
        return;
    // The last bytes wait for shutdown, and share a packet with its FIN.
    ssize_t sent = send_backlog(socket, socket->state == ENDING ? MSG_MORE : 0);
    if (sent < 0 && (socket->accepted || socket->state != OPEN || socket->outgoing.failed)) {
        report_closed(socket, FAILURE_CONNECTION, strerror(errno));
        return;
    }
    if (sent < 0) {
        // An upstream's last words, such as a command's exit code, may still be waiting to be read.
        socket->write_failed = true;
        drop_outgoing(socket);
    }
    // Only now, so that what the kernel takes at once is never charged.
    socket->outgoing_bytes = socket->outgoing.capacity;
    if (!account(socket))
        report_over_budget(socket);
    else if (socket->state == ENDING && socket_backlog(socket) == 0)
        finish_ending(socket);
    update_wanted_events(socket);
    if (sent != 0 && (socket->state == OPEN || socket->state == ENDING))
        socket->events->sent(socket->owner);
}

// Reading

static void shake_hands(struct socket *socket)
{
    enum tls_step step = socket->tls.ssl ? socket_tls_shake_hands(&socket->tls) : TLS_DONE;
    if (step == TLS_CLOSED) {
        report_closed(socket, socket->tls.failure, socket->tls.problem);
    } else if (step == TLS_DONE) {
        socket->state = OPEN;
        socket->events->ready(socket->owner);
    }
}

static void deliver(struct socket *socket, char *bytes, size_t len)
{
    socket->events->data(socket->owner, (struct span){bytes, len});
    if (socket->reads_secrets)
        explicit_bzero(bytes, len);
}

static void decrypt(struct socket *socket, struct span bytes)
{
    size_t backlog = socket_backlog(socket);
    socket->tls.input = bytes;
    if (socket->state == HANDSHAKING)
        shake_hands(socket);
    while (socket->state == OPEN && socket->tls.input.len > 0) {
        size_t len, outgoing_before = socket->outgoing.len;
        enum tls_step step = socket_tls_read(&socket->tls, decrypted, &len);
        if (socket->outgoing.len > outgoing_before && backlog > UNASKED_BACKLOG_LIMIT)
            report_closed(socket, FAILURE_TLS, "the peer asks for TLS messages and does not read them");
        else if (step == TLS_DONE)
            deliver(socket, decrypted, len);
        else if (step == TLS_CLOSED)
            report_closed(socket, socket->tls.failure, socket->tls.problem);
    }
    socket->tls.input = SPAN("");
    if (account(socket) && socket->outgoing.len > 0)
        loop_defer(&socket->flush); // for what TLS wrote by itself
}

// The peer has sent all that it will.
static void take_end_of_input(struct socket *socket)
{
    if (socket->state == ENDING) {
        // It may still be reading the backlog.
        socket->reading = SOCKET_PAUSE;
        socket->linger = false;
        update_wanted_events(socket);
        return;
    }
    // Under TLS, only the peer's closing message shows that nothing was cut off.
    bool cut_off = socket->tls.ssl && socket->state != LINGERING;
    report_closed(socket, cut_off ? FAILURE_CONNECTION : FAILURE_NONE, CLOSED_BY_PEER);
}

static enum read_size on_read(struct schedule *schedule)
{
    struct socket *socket = socket_of(schedule);
    ssize_t len = recv(socket->fd, received, socket->accepted ? ACCEPTED_READ_SIZE : DIALLED_READ_SIZE, 0);
    bool wants_input = socket->state == HANDSHAKING || socket->state == OPEN;
    if (len < 0 && errno != EAGAIN && errno != EINTR)
        report_closed(socket, FAILURE_CONNECTION, strerror(errno));
    else if (len == 0)
        take_end_of_input(socket);
    else if (len > 0 && wants_input && socket->tls.ssl)
        decrypt(socket, (struct span){received, (size_t)len});
    else if (len > 0 && wants_input)
        deliver(socket, received, (size_t)len);

    if (socket->state == OPEN && len == DIALLED_READ_SIZE)
        return READ_FULL;
    bool small = socket->state == OPEN && len < (ssize_t)SMALL_READ_SIZE && socket->outgoing.len == 0;
    return small ? READ_SMALL : READ_ORDINARY;
}

static void on_hung_up(struct schedule *schedule)
{
    report_closed(socket_of(schedule), FAILURE_CONNECTION, CLOSED_BY_PEER);
}

void socket_expect_secrets(struct socket *socket)
{
    socket->reads_secrets = true;
    if (socket->tls.ssl)
        SSL_set_options(socket->tls.ssl, SSL_OP_CLEANSE_PLAINTEXT);
}

void socket_expect_stalls(struct socket *socket)
{
    socket_bound_input(socket->fd);
}

void socket_set_reading(struct socket *socket, enum socket_reading reading)
{
    if (socket->state != OPEN || socket->reading == reading)
        return;
    socket->reading = reading;
    update_wanted_events(socket);
}

// Opening and closing

static void finish_connecting(struct socket *socket)
{
    int problem = 0;
    socklen_t size = sizeof problem;
    if (getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &problem, &size) != 0)
        problem = errno;
    if (problem != 0) {
        report_closed(socket, FAILURE_CONNECTION, strerror(problem));
        return;
    }
    socket->state = HANDSHAKING;
    shake_hands(socket);
}

static void on_writable(struct schedule *schedule)
{
    struct socket *socket = socket_of(schedule);
    loop_defer(&socket->flush);
    if (socket->state == CONNECTING)
        finish_connecting(socket);
}

static void on_released(struct schedule *schedule)
{
    struct socket *socket = socket_of(schedule);
    socket_tls_free(&socket->tls);
    free(socket);
}

static struct socket *socket_new(int fd, SSL *tls, enum state state, const struct socket_events *events,
                                 void *owner)
{
    static const struct schedule_events schedule_events = {on_read, on_writable, on_hung_up, on_released};
    struct socket *socket = malloc(sizeof *socket);
    if (socket)
        *socket = (struct socket){
            .fd = fd,
            .state = state,
            .accepted = state != CONNECTING,
            .reads_secrets = state != CONNECTING,
            .flush.run = flush,
            .memory_use.cut = on_cut,
            .events = events,
            .owner = owner,
        };
    if (!socket || (tls && !socket_tls_start(&socket->tls, tls, &socket->outgoing)) ||
        !schedule_open(&socket->schedule, fd, &schedule_events)) {
        SSL_free(tls);
        close(fd);
        free(socket);
        return NULL;
    }
    update_wanted_events(socket);
    return socket;
}

struct socket *socket_accept(int fd, SSL *tls, const struct socket_events *events, void *owner)
{
    return socket_new(fd, tls, tls ? HANDSHAKING : OPEN, events, owner);
}

struct socket *socket_connect(const struct address *address, SSL *tls, const struct socket_events *events,
                              void *owner, struct error *error)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && address->any.sa_family != AF_UNIX)
        socket_tune(fd);
    if (fd < 0 || (connect(fd, &address->any, address->len) != 0 && errno != EINPROGRESS)) {
        error_set(error, "%s", strerror(errno));
        SSL_free(tls);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    struct socket *socket = socket_new(fd, tls, CONNECTING, events, owner);
    if (!socket)
        error_set(error, "out of memory");
    return socket;
}

void socket_end(struct socket *socket, bool linger)
{
    if (socket->state != OPEN)
        return;
    if (socket->tls.ssl)
        socket_tls_end(&socket->tls);
    socket->state = ENDING;
    socket->reading = SOCKET_READ;
    socket->linger = linger;
    loop_defer(&socket->flush);
}

void socket_free(struct socket *socket)
{
    if (!socket)
        return;
    if (socket_backlog(socket) > 0)
        send_backlog(socket, 0);
    socket->state = CLOSED;
    drop_outgoing(socket);
    socket_tls_stop(&socket->tls);
    task_cancel(&socket->flush);
    // The memory outlives this round, since callers up the stack may still read it.
    schedule_close(&socket->schedule);
    memory_use_release(&socket->memory_use);
    all_spared_bytes -= socket->spared_bytes;
    // After a plain close the kernel would keep the output for minutes, while another socket has the place.
    if (wide_output_forget(socket->fd) && socket_has_unacknowledged(socket->fd))
        set_reset_on_close(socket, true);
    close(socket->fd);
}
