#include "net/stream.h"

#include "net/listener.h"
#include "net/loop.h"
#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <unistd.h>

#define RECORD_SIZE (16 * KIB)
// One read bounds what a stalled destination makes us hold. Callers are not trusted with as much as
// upstreams.
#define ACCEPTED_READ_SIZE (20 * KIB)
// Seven records. Passed on, they fit two of the kernel's 64 KiB packets, where eight would spill into a
// third.
#define DIALLED_READ_SIZE (7 * (RECORD_SIZE + 22))
// A body moves faster while its buffers are in the cache, but other streams are waiting.
#define BURST_READS 10
#define BURST_TURN_AGE 50
// Small messages are passed on together: answers for one connection then share a packet, and a peer is woken
// once. The limit bounds their delay, and the memory that is not yet accounted for.
#define SMALL_READ_SIZE (4 * KIB)
#define BATCH_LIMIT 32
// Room for a usual head, which is written in many small pieces.
#define FIRST_BUFFER_SIZE 512
// TLS answers some messages by itself, and a peer that never reads could pile those answers up.
#define UNASKED_BACKLOG_LIMIT (512 * KIB)

#define WARM_STREAM_LIMIT 40

enum state {
    CONNECTING,
    HANDSHAKING,
    OPEN,
    ENDING,
    LINGERING,
    CLOSED,
};

struct stream {
    uv_poll_t poll;
    int fd;
    int polled_events;
    enum state state;
    enum stream_reading reading;
    bool accepted, reads_secrets, mid_record, linger, write_failed;
    SSL *tls;
    struct span undecrypted; // during a read, what OpenSSL has yet to take
    struct buf gathered;     // small writes that will share one record
    struct buf outgoing;     // ready for the socket, from `sent` on
    size_t sent;
    struct task flush;
    struct link warm;
    const struct stream_events *events;
    void *owner;
};

// Streams hold buffers only while bytes are on their way, and hand them on through these.
static struct buf spare_gathered, spare_outgoing;
static struct list warm_streams;
static char received[DIALLED_READ_SIZE], decrypted[RECORD_SIZE];

static void add_borrowing(struct buf *buf, struct buf *spare, struct span bytes)
{
    if (!buf->data && !buf->failed && spare->data) {
        buf->data = spare->data;
        buf->capacity = spare->capacity;
        *spare = (struct buf){0};
    }
    if (buf->data || buf_reserve(buf, MAX(bytes.len, FIRST_BUFFER_SIZE)))
        buf_add(buf, bytes);
}

static void give_back(struct buf *buf, struct buf *spare)
{
    buf_clear(buf);
    if (buf->capacity > spare->capacity && buf->capacity <= 2 * DIALLED_READ_SIZE) {
        struct buf smaller = {.data = spare->data, .capacity = spare->capacity, .secret = buf->secret};
        *spare = *buf;
        *buf = smaller;
    }
    buf_free(buf);
}

// OpenSSL works on our buffers instead of the socket, so that one system call carries many records.
static int bio_read(BIO *bio, char *out, size_t size, size_t *taken)
{
    struct stream *stream = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *taken = MIN(size, stream->undecrypted.len);
    if (*taken == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, stream->undecrypted.ptr, *taken);
    stream->undecrypted = span_skip(stream->undecrypted, *taken);
    return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t len, size_t *taken)
{
    struct stream *stream = BIO_get_data(bio);
    add_borrowing(&stream->outgoing, &spare_outgoing, (struct span){bytes, len});
    loop_defer(&stream->flush);
    *taken = len;
    return !stream->outgoing.failed;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static bool attach_bio(struct stream *stream)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(stream->tls, bio, bio);
    return true;
}

static void on_poll(uv_poll_t *poll, int status, int events);

// Each change costs system calls, so unless `exact`, interest that is no longer needed stays until it fires.
static void update_poll(struct stream *stream, bool exact)
{
    static const int for_reading[] = {
        [STREAM_READ] = UV_READABLE, [STREAM_PAUSE_UNTIL_HANGUP] = UV_DISCONNECT};
    if (stream->state == CLOSED)
        return;
    int wanted = stream->state == CONNECTING ? UV_WRITABLE : for_reading[stream->reading];
    // A socket that is polled for nothing reports no error either, so a caller's reset would go unnoticed.
    if (wanted == 0 && stream->accepted)
        wanted = UV_PRIORITIZED;
    if (stream->sent < stream->outgoing.len)
        wanted |= UV_WRITABLE;
    if (exact ? wanted != stream->polled_events : (wanted & ~stream->polled_events) != 0) {
        stream->polled_events = wanted;
        uv_poll_start(&stream->poll, wanted, on_poll);
    }
}

static void report_closed(struct stream *stream, enum failure failure, const char *problem)
{
    if (stream->state == CLOSED)
        return;
    stream->state = CLOSED;
    uv_poll_stop(&stream->poll);
    stream->events->closed(stream->owner, failure, problem);
}

// OpenSSL has 33 KiB of buffers for a connection. Making them for each record is dear, and so is keeping them
// for all: only the streams that were used last do.
static void keep_warm(struct stream *stream)
{
    if (!stream->warm.list)
        SSL_clear_mode(stream->tls, SSL_MODE_RELEASE_BUFFERS);
    list_append(&warm_streams, &stream->warm);
    if (warm_streams.count <= WARM_STREAM_LIMIT)
        return;
    struct stream *coldest = CONTAINER_OF(list_pop(&warm_streams), struct stream, warm);
    SSL_set_mode(coldest->tls, SSL_MODE_RELEASE_BUFFERS);
    if (!coldest->mid_record) // CVE-2024-4741
        SSL_free_buffers(coldest->tls);
}

static void encrypt(struct stream *stream, struct span bytes)
{
    size_t written;
    if (bytes.len > 0 && !SSL_write_ex(stream->tls, bytes.ptr, bytes.len, &written))
        stream->outgoing.failed = true;
}

static void encrypt_gathered(struct stream *stream)
{
    if (stream->gathered.failed)
        stream->outgoing.failed = true;
    if (!stream->outgoing.failed)
        encrypt(stream, buf_span(&stream->gathered));
    give_back(&stream->gathered, &spare_gathered);
}

void stream_write(struct stream *stream, struct span bytes)
{
    if (stream->state != OPEN || stream->write_failed)
        return;
    loop_defer(&stream->flush);
    if (!stream->tls) {
        add_borrowing(&stream->outgoing, &spare_outgoing, bytes);
        return;
    }
    bool large = bytes.len >= RECORD_SIZE / 2;
    if (large || stream->gathered.len + bytes.len > RECORD_SIZE)
        encrypt_gathered(stream);
    if (!large)
        add_borrowing(&stream->gathered, &spare_gathered, bytes);
    else if (!stream->outgoing.failed)
        encrypt(stream, bytes);
}

size_t stream_backlog(const struct stream *stream)
{
    return stream->gathered.len + stream->outgoing.len - stream->sent;
}

// The number of bytes that left, or -1 with errno set.
static ssize_t send_backlog(struct stream *stream, int flags)
{
    if (stream->gathered.data || stream->gathered.failed)
        encrypt_gathered(stream);
    if (stream->outgoing.failed) {
        errno = ENOMEM;
        return -1;
    }
    struct span rest = span_skip(buf_span(&stream->outgoing), stream->sent);
    ssize_t sent = rest.len > 0 ? send(stream->fd, rest.ptr, rest.len, MSG_NOSIGNAL | flags) : 0;
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;

    stream->sent += (size_t)sent;
    if (stream->sent >= stream->outgoing.len / 2) {
        buf_consume(&stream->outgoing, stream->sent);
        stream->sent = 0;
    }
    if (stream->outgoing.len == 0)
        give_back(&stream->outgoing, &spare_outgoing);
    return sent;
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
        stream->sent = 0;
        give_back(&stream->outgoing, &spare_outgoing);
    }

    if (stream->state == ENDING && stream_backlog(stream) == 0) {
        if (shutdown(stream->fd, SHUT_WR) != 0 || !stream->linger) {
            report_closed(stream, FAILURE_NONE, "the connection was closed");
            return;
        }
        stream->state = LINGERING;
    }
    update_poll(stream, false);
    if (sent != 0 && (stream->state == OPEN || stream->state == ENDING))
        stream->events->sent(stream->owner);
}

// After an OpenSSL call that did not succeed: closes the stream unless it only needs more input.
static void check_tls(struct stream *stream, int result)
{
    int kind = SSL_get_error(stream->tls, result);
    if (kind == SSL_ERROR_WANT_READ)
        return;
    bool orderly = kind == SSL_ERROR_ZERO_RETURN && stream->state == OPEN;
    bool untrusted = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    if (orderly)
        report_closed(stream, FAILURE_NONE, "the connection was closed");
    else
        report_closed(stream, untrusted ? FAILURE_UNTRUSTED : FAILURE_TLS, tls_problem(stream->tls));
}

static void shake_hands(struct stream *stream)
{
    ERR_clear_error();
    int result = stream->tls ? SSL_do_handshake(stream->tls) : 1;
    if (result != 1) {
        check_tls(stream, result);
        return;
    }
    stream->state = OPEN;
    stream->events->ready(stream->owner);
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
    stream->undecrypted = bytes;
    keep_warm(stream);
    if (stream->state == HANDSHAKING) {
        shake_hands(stream);
        stream->mid_record = stream->state != OPEN;
    }
    while (stream->state == OPEN && stream->undecrypted.len > 0) {
        size_t len, before = stream->outgoing.len;
        if (ERR_peek_error() != 0)
            ERR_clear_error(); // someone else's error would be taken for this stream's
        int result = SSL_read_ex(stream->tls, decrypted, sizeof decrypted, &len);
        if (stream->outgoing.len > before && backlog > UNASKED_BACKLOG_LIMIT)
            report_closed(stream, FAILURE_TLS, "the peer asks for TLS messages and does not read them");
        else if (result == 1)
            deliver(stream, decrypted, len);
        else
            check_tls(stream, result);
        stream->mid_record = result != 1;
    }
    stream->undecrypted = SPAN("");
}

// The peer has sent all that it will, but may still be reading.
static void stop_discarding(struct stream *stream)
{
    stream->reading = STREAM_PAUSE;
    stream->linger = false;
}

// The number of bytes that came, or -1.
static ssize_t receive_once(struct stream *stream)
{
    ssize_t len = recv(stream->fd, received, stream->accepted ? ACCEPTED_READ_SIZE : DIALLED_READ_SIZE, 0);
    if (len < 0 && errno != EAGAIN && errno != EINTR)
        report_closed(stream, FAILURE_CONNECTION, strerror(errno));
    else if (len == 0 && stream->state == ENDING)
        stop_discarding(stream);
    else if (len == 0)
        report_closed(stream, stream->tls && stream->state != LINGERING ? FAILURE_CONNECTION : FAILURE_NONE,
                      "the connection was closed");
    else if (len < 0 || stream->state == ENDING || stream->state == LINGERING)
        return len;
    else if (stream->tls)
        decrypt(stream, (struct span){received, (size_t)len});
    else
        deliver(stream, received, (size_t)len);
    return len;
}

// Whether only a little came.
static bool receive(struct stream *stream)
{
    ssize_t len = receive_once(stream);
    for (int reads = 1; len == DIALLED_READ_SIZE && reads < BURST_READS; reads++) {
        loop_run_deferred(); // passes the bytes on, and ends the pause that they caused
        if (stream->state != OPEN || stream->reading != STREAM_READ || loop_turn_age() > BURST_TURN_AGE)
            break;
        len = receive_once(stream);
    }
    return len < (ssize_t)SMALL_READ_SIZE;
}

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

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct stream *stream = CONTAINER_OF(poll, struct stream, poll);
    if (status < 0) {
        // libuv has stopped polling; trying each operation brings out the real error.
        events = stream->polled_events;
        stream->polled_events = 0;
    }
    bool little_came = false;
    if (stream->state == CONNECTING)
        finish_connecting(stream);
    else if (stream->reading == STREAM_READ && (events & UV_READABLE))
        little_came = receive(stream);
    else if ((stream->reading == STREAM_PAUSE_UNTIL_HANGUP && (events & UV_DISCONNECT)) ||
             (stream->reading == STREAM_PAUSE && (events & UV_PRIORITIZED)))
        report_closed(stream, FAILURE_CONNECTION, "the connection was closed");
    if (stream->state != CLOSED && (events & UV_WRITABLE))
        loop_defer(&stream->flush);
    bool can_wait = little_came && stream->state == OPEN && stream->outgoing.len == 0;
    if (!can_wait || loop_deferred_count() >= BATCH_LIMIT)
        loop_run_deferred();
    update_poll(stream, true);
}

static struct stream *stream_new(int fd, SSL *tls, enum state state, const struct stream_events *events,
                                 void *owner)
{
    struct stream *stream = malloc(sizeof *stream);
    if (stream)
        *stream = (struct stream){
            .fd = fd,
            .state = state,
            .accepted = state != CONNECTING,
            .reads_secrets = state != CONNECTING,
            .tls = tls,
            .gathered.secret = state == CONNECTING, // requests hold our token, or one under review
            .flush.run = flush,
            .events = events,
            .owner = owner,
        };
    if (!stream || (tls && !attach_bio(stream)) || uv_poll_init(loop_get(), &stream->poll, fd) != 0) {
        SSL_free(tls);
        close(fd);
        free(stream);
        return NULL;
    }
    update_poll(stream, true);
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

void stream_expect_secrets(struct stream *stream)
{
    stream->reads_secrets = true;
    if (stream->tls)
        SSL_set_options(stream->tls, SSL_OP_CLEANSE_PLAINTEXT);
}

void stream_set_reading(struct stream *stream, enum stream_reading reading)
{
    if (stream->state != OPEN)
        return;
    stream->reading = reading;
    update_poll(stream, false);
}

void stream_end(struct stream *stream, bool linger)
{
    if (stream->state != OPEN)
        return;
    if (stream->tls) {
        encrypt_gathered(stream);
        SSL_shutdown(stream->tls);
    }
    stream->state = ENDING;
    stream->reading = STREAM_READ;
    stream->linger = linger;
    loop_defer(&stream->flush);
}

static void release(uv_handle_t *handle)
{
    struct stream *stream = CONTAINER_OF(handle, struct stream, poll);
    SSL_free(stream->tls);
    free(stream);
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    if (stream_backlog(stream) > 0)
        send_backlog(stream, 0);
    stream->state = CLOSED;
    stream->sent = 0;
    give_back(&stream->gathered, &spare_gathered);
    give_back(&stream->outgoing, &spare_outgoing);
    task_cancel(&stream->flush);
    list_remove(&stream->warm);
    // The memory outlives this turn, since callers up the stack may still read it.
    uv_close((uv_handle_t *)&stream->poll, release);
    close(stream->fd);
}
