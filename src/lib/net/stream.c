// A stream's socket and its states.
//
//   State        Next         When
//   CONNECTING   HANDSHAKING  the socket has connected
//   HANDSHAKING  OPEN         the TLS handshake is done, or there is none; raises `ready`
//   OPEN         ENDING       stream_end; input is discarded from here on
//   ENDING       LINGERING    the backlog has left, and the owner asked to linger
//   ENDING       CLOSED       the backlog has left, and it did not
//   any          CLOSED       the peer closes, something fails or the budget cuts; raises `closed`
#include "lib/net/stream.h"

#include "lib/net/listener.h"
#include "lib/net/party_memory.h"
#include "lib/net/stream_buffers.h"
#include "lib/net/stream_schedule.h"
#include "lib/net/stream_tls.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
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

struct stream {
    struct schedule schedule;
    int fd;
    enum state state;
    enum stream_reading reading;
    bool accepted, reads_secrets, linger, write_failed, resets_on_close, over_budget, has_last_words;
    struct stream_tls tls; // its `ssl` is NULL for plain text
    struct buf outgoing;   // ready for the socket, from `sent` on
    size_t sent;
    struct task flush;
    struct holding holding;
    size_t owner_bytes, outgoing_bytes; // what is charged for the owner, and for `outgoing`
    size_t spared_bytes;                // its part of all_spared_bytes
    const struct stream_events *events;
    void *owner;
};

// What streams hold that were cut, and may still send their last words.
static size_t all_spared_bytes;

// What is read is delivered at once, so all streams share these.
static char received[DIALLED_READ_SIZE], decrypted[TLS_RECORD_SIZE];

static struct stream *stream_of(struct schedule *schedule)
{
    return CONTAINER_OF(schedule, struct stream, schedule);
}

static void update_wanted_events(struct stream *stream)
{
    static const int for_reading[] = {
        [STREAM_READ] = UV_READABLE, [STREAM_PAUSE_UNTIL_HANGUP] = UV_DISCONNECT};
    int wanted = stream->state == CONNECTING ? UV_WRITABLE : for_reading[stream->reading];
    // A socket that is polled for nothing reports no error either, so a caller's reset would go unnoticed.
    if (wanted == 0 && stream->accepted)
        wanted = UV_PRIORITIZED;
    // A flush that is due will try the socket without asking first.
    if (stream->sent < stream->outgoing.len && !task_is_waiting(&stream->flush))
        wanted |= UV_WRITABLE;
    schedule_want(&stream->schedule, stream->state == CLOSED ? 0 : wanted);
}

static void report_closed(struct stream *stream, enum failure failure, const char *problem)
{
    if (stream->state == CLOSED)
        return;
    stream->state = CLOSED;
    update_wanted_events(stream);
    stream->events->closed(stream->owner, failure, problem);
}

// Memory

static size_t memory_of(const struct stream *stream)
{
    return sizeof *stream + stream->owner_bytes + stream->outgoing_bytes +
           (stream->tls.ssl ? stream_tls_memory(&stream->tls) : 0);
}

static void report_over_budget(struct stream *stream)
{
    bool has_last_words = stream->has_last_words && stream->state != CLOSED;
    bool is_spared = has_last_words && all_spared_bytes + memory_of(stream) <= budget_size() / 16;
    stream->has_last_words = false;
    if (is_spared) {
        stream->over_budget = false;
        stream->spared_bytes = memory_of(stream);
        all_spared_bytes += stream->spared_bytes;
        holding_release(&stream->holding);
        holding_resize_own(&stream->holding, stream->spared_bytes);
    }
    if (has_last_words && stream->state == OPEN)
        stream->events->must_end(stream->owner);
    if (!is_spared)
        report_closed(stream, FAILURE_OUT_OF_MEMORY, "its party holds too much of the gate's memory");
}

static void on_cut(struct holding *holding)
{
    report_over_budget(CONTAINER_OF(holding, struct stream, holding));
}

// A refusal is reported by the next flush, since the owner may be on the stack.
static bool account(struct stream *stream)
{
    if (stream->state == CLOSED || stream->over_budget)
        return false;
    size_t bytes = memory_of(stream);
    if (bytes == stream->holding.bytes || holding_resize(&stream->holding, bytes))
        return true;
    stream->over_budget = true;
    loop_defer(&stream->flush);
    return false;
}

bool stream_charge(struct stream *stream, size_t owner_bytes)
{
    stream->owner_bytes = owner_bytes;
    return account(stream);
}

void stream_assign(struct stream *stream, struct party *party)
{
    holding_assign(&stream->holding, party);
    schedule_assign(&stream->schedule, party);
}

// Writing

void stream_write(struct stream *stream, struct span bytes)
{
    if (stream->state != OPEN || stream->write_failed)
        return;
    loop_defer(&stream->flush);
    if (stream->tls.ssl)
        stream_tls_write(&stream->tls, bytes);
    else
        stream_buffer_add(&stream->outgoing, BUFFER_FOR_SOCKET, bytes);
}

size_t stream_backlog(const struct stream *stream)
{
    return stream->tls.gathered.len + stream->outgoing.len - stream->sent;
}

bool stream_is_delivered(const struct stream *stream)
{
    int unacknowledged = 0;
    return stream_backlog(stream) == 0 &&
           (ioctl(stream->fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0);
}

void stream_expect_last_words(struct stream *stream)
{
    stream->has_last_words = true;
}

static void drop_outgoing(struct stream *stream)
{
    stream->sent = 0;
    stream_buffer_give_back(&stream->outgoing, BUFFER_FOR_SOCKET);
}

// The number of bytes that left, or -1 with errno set.
static ssize_t send_backlog(struct stream *stream, int flags)
{
    stream_tls_flush(&stream->tls);
    if (stream->outgoing.failed) {
        errno = ENOMEM;
        return -1;
    }
    struct span rest = span_skip(buf_span(&stream->outgoing), stream->sent);
    ssize_t sent = rest.len > 0 ? send(stream->fd, rest.ptr, rest.len, MSG_NOSIGNAL | flags) : 0;
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;

    stream->sent += (size_t)sent;
    if (stream->sent == stream->outgoing.len) {
        drop_outgoing(stream);
    } else if (stream->sent >= stream->outgoing.len / 2) { // so no byte is moved more than once on average
        buf_consume(&stream->outgoing, stream->sent);
        stream->sent = 0;
    }
    return sent;
}

static bool set_reset_on_close(struct stream *stream, bool resets)
{
    const struct linger no_wait = {.l_onoff = resets, .l_linger = 0};
    stream->resets_on_close = resets;
    return setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &no_wait, sizeof no_wait) == 0;
}

bool stream_reset_unless_ended(struct stream *stream)
{
    int family = AF_UNIX;
    socklen_t size = sizeof family;
    getsockopt(stream->fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
    return family != AF_UNIX && set_reset_on_close(stream, true);
}

static void finish_ending(struct stream *stream)
{
    if (stream->resets_on_close)
        set_reset_on_close(stream, false);
    if (shutdown(stream->fd, SHUT_WR) == 0 && stream->linger)
        stream->state = LINGERING;
    else
        report_closed(stream, FAILURE_NONE, CLOSED_BY_PEER);
}

static void flush(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    if (stream->state == CLOSED)
        return;
    // The last bytes wait for shutdown, and share a packet with its FIN.
    ssize_t sent = send_backlog(stream, stream->state == ENDING ? MSG_MORE : 0);
    if (sent < 0 && (stream->accepted || stream->state != OPEN || stream->outgoing.failed)) {
        report_closed(stream, FAILURE_CONNECTION, strerror(errno));
        return;
    }
    if (sent < 0) {
        // An upstream's last words, such as a command's exit code, may still be waiting to be read.
        stream->write_failed = true;
        drop_outgoing(stream);
    }
    // Only now, so that what the socket takes at once is never charged.
    stream->outgoing_bytes = stream->outgoing.capacity;
    if (!account(stream))
        report_over_budget(stream);
    else if (stream->state == ENDING && stream_backlog(stream) == 0)
        finish_ending(stream);
    update_wanted_events(stream);
    if (sent != 0 && (stream->state == OPEN || stream->state == ENDING))
        stream->events->sent(stream->owner);
}

// Reading

static void shake_hands(struct stream *stream)
{
    enum tls_step step = stream->tls.ssl ? stream_tls_shake_hands(&stream->tls) : TLS_DONE;
    if (step == TLS_CLOSED) {
        report_closed(stream, stream->tls.failure, stream->tls.problem);
    } else if (step == TLS_DONE) {
        stream->state = OPEN;
        stream->events->ready(stream->owner);
    }
}

static void deliver(struct stream *stream, char *bytes, size_t len)
{
    stream->events->data(stream->owner, (struct span){bytes, len});
    if (stream->reads_secrets)
        explicit_bzero(bytes, len);
}

static void decrypt(struct stream *stream, struct span bytes)
{
    size_t backlog = stream_backlog(stream);
    stream->tls.input = bytes;
    if (stream->state == HANDSHAKING)
        shake_hands(stream);
    while (stream->state == OPEN && stream->tls.input.len > 0) {
        size_t len, outgoing_before = stream->outgoing.len;
        enum tls_step step = stream_tls_read(&stream->tls, decrypted, &len);
        if (stream->outgoing.len > outgoing_before && backlog > UNASKED_BACKLOG_LIMIT)
            report_closed(stream, FAILURE_TLS, "the peer asks for TLS messages and does not read them");
        else if (step == TLS_DONE)
            deliver(stream, decrypted, len);
        else if (step == TLS_CLOSED)
            report_closed(stream, stream->tls.failure, stream->tls.problem);
    }
    stream->tls.input = SPAN("");
    if (account(stream) && stream->outgoing.len > 0)
        loop_defer(&stream->flush); // for what TLS wrote by itself
}

// The peer has sent all that it will.
static void take_end_of_input(struct stream *stream)
{
    if (stream->state == ENDING) {
        // It may still be reading the backlog.
        stream->reading = STREAM_PAUSE;
        stream->linger = false;
        update_wanted_events(stream);
        return;
    }
    // Under TLS, only the peer's closing message shows that nothing was cut off.
    bool cut_off = stream->tls.ssl && stream->state != LINGERING;
    report_closed(stream, cut_off ? FAILURE_CONNECTION : FAILURE_NONE, CLOSED_BY_PEER);
}

static enum read_size on_read(struct schedule *schedule)
{
    struct stream *stream = stream_of(schedule);
    ssize_t len = recv(stream->fd, received, stream->accepted ? ACCEPTED_READ_SIZE : DIALLED_READ_SIZE, 0);
    bool wants_input = stream->state == HANDSHAKING || stream->state == OPEN;
    if (len < 0 && errno != EAGAIN && errno != EINTR)
        report_closed(stream, FAILURE_CONNECTION, strerror(errno));
    else if (len == 0)
        take_end_of_input(stream);
    else if (len > 0 && wants_input && stream->tls.ssl)
        decrypt(stream, (struct span){received, (size_t)len});
    else if (len > 0 && wants_input)
        deliver(stream, received, (size_t)len);

    if (stream->state == OPEN && len == DIALLED_READ_SIZE)
        return READ_FULL;
    bool small = stream->state == OPEN && len < (ssize_t)SMALL_READ_SIZE && stream->outgoing.len == 0;
    return small ? READ_SMALL : READ_ORDINARY;
}

static void on_hung_up(struct schedule *schedule)
{
    report_closed(stream_of(schedule), FAILURE_CONNECTION, CLOSED_BY_PEER);
}

void stream_expect_secrets(struct stream *stream)
{
    stream->reads_secrets = true;
    if (stream->tls.ssl)
        SSL_set_options(stream->tls.ssl, SSL_OP_CLEANSE_PLAINTEXT);
}

void stream_expect_stalls(struct stream *stream)
{
    socket_bound_input(stream->fd);
}

void stream_set_reading(struct stream *stream, enum stream_reading reading)
{
    if (stream->state != OPEN || stream->reading == reading)
        return;
    stream->reading = reading;
    update_wanted_events(stream);
}

// Opening and closing

static void finish_connecting(struct stream *stream)
{
    int problem = 0;
    socklen_t size = sizeof problem;
    if (getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &problem, &size) != 0)
        problem = errno;
    if (problem != 0) {
        report_closed(stream, FAILURE_CONNECTION, strerror(problem));
        return;
    }
    stream->state = HANDSHAKING;
    shake_hands(stream);
}

static void on_writable(struct schedule *schedule)
{
    struct stream *stream = stream_of(schedule);
    loop_defer(&stream->flush);
    if (stream->state == CONNECTING)
        finish_connecting(stream);
}

static void on_released(struct schedule *schedule)
{
    struct stream *stream = stream_of(schedule);
    stream_tls_free(&stream->tls);
    free(stream);
}

static struct stream *stream_new(int fd, SSL *tls, enum state state, const struct stream_events *events,
                                 void *owner)
{
    static const struct schedule_events schedule_events = {on_read, on_writable, on_hung_up, on_released};
    struct stream *stream = malloc(sizeof *stream);
    if (stream)
        *stream = (struct stream){
            .fd = fd,
            .state = state,
            .accepted = state != CONNECTING,
            .reads_secrets = state != CONNECTING,
            .flush.run = flush,
            .holding.cut = on_cut,
            .events = events,
            .owner = owner,
        };
    if (!stream || (tls && !stream_tls_start(&stream->tls, tls, &stream->outgoing)) ||
        !schedule_open(&stream->schedule, fd, &schedule_events)) {
        SSL_free(tls);
        close(fd);
        free(stream);
        return NULL;
    }
    update_wanted_events(stream);
    return stream;
}

struct stream *stream_accept(int fd, SSL *tls, const struct stream_events *events, void *owner)
{
    return stream_new(fd, tls, tls ? HANDSHAKING : OPEN, events, owner);
}

struct stream *stream_connect(const struct address *address, SSL *tls, const struct stream_events *events,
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
    struct stream *stream = stream_new(fd, tls, CONNECTING, events, owner);
    if (!stream)
        error_set(error, "out of memory");
    return stream;
}

void stream_end(struct stream *stream, bool linger)
{
    if (stream->state != OPEN)
        return;
    if (stream->tls.ssl)
        stream_tls_end(&stream->tls);
    stream->state = ENDING;
    stream->reading = STREAM_READ;
    stream->linger = linger;
    loop_defer(&stream->flush);
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    if (stream_backlog(stream) > 0)
        send_backlog(stream, 0);
    stream->state = CLOSED;
    drop_outgoing(stream);
    stream_tls_stop(&stream->tls);
    task_cancel(&stream->flush);
    // The memory outlives this round, since callers up the stack may still read it.
    schedule_close(&stream->schedule);
    holding_release(&stream->holding);
    all_spared_bytes -= stream->spared_bytes;
    close(stream->fd);
}
