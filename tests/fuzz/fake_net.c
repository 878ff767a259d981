#include "fake_net.h"

#include "fuzz.h"
#include "lib/net/listener.h"
#include "lib/net/loop.h"
#include "lib/net/party_turn.h"
#include "lib/net/tls.h"

#define STEP_LIMIT 100000

struct stream fake_stream;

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

struct stream *stream_accept(int fd, SSL *tls, const struct stream_events *events, void *owner)
{
    (void)fd, (void)tls;
    buf_clear(&fake_stream.output);
    fake_stream = (struct stream){.events = events, .owner = owner, .output = fake_stream.output};
    return &fake_stream;
}

void stream_assign(struct stream *stream, struct party *party)
{
    (void)party;
    REQUIRE(stream->events);
}

bool stream_charge(struct stream *stream, size_t owner_bytes)
{
    (void)owner_bytes;
    REQUIRE(stream->events);
    return true;
}

bool stream_reset_unless_ended(struct stream *stream)
{
    REQUIRE(stream->events);
    return stream->resets_unless_ended = true;
}

void stream_write(struct stream *stream, struct span bytes)
{
    REQUIRE(stream->events);
    if (!stream->ending)
        buf_add(&stream->output, bytes);
}

size_t stream_backlog(const struct stream *stream)
{
    REQUIRE(stream->events);
    return stream->output.len - stream->delivered;
}

bool stream_is_delivered(const struct stream *stream)
{
    return stream_backlog(stream) == 0;
}

void stream_expect_last_words(struct stream *stream)
{
    (void)stream;
}

void stream_set_reading(struct stream *stream, enum stream_reading reading)
{
    REQUIRE(stream->events);
    stream->reading = reading;
}

void stream_end(struct stream *stream, bool linger)
{
    (void)linger;
    REQUIRE(stream->events);
    stream->ending = true;
}

void stream_free(struct stream *stream)
{
    if (stream)
        stream->events = NULL;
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
    for (size_t steps = 0; fake_stream.events && !fake_stream.stalled && stream_backlog(&fake_stream) > 0;
         steps++) {
        REQUIRE(steps < STEP_LIMIT);
        fake_stream.delivered = fake_stream.output.len;
        fake_stream.events->sent(fake_stream.owner);
        loop_run_deferred();
    }
}

void fake_receive(struct span bytes)
{
    if (!fake_stream.events || fake_stream.ending || fake_stream.reading != STREAM_READ || bytes.len == 0)
        return;
    // A copy, so that AddressSanitizer sees a span that outlives the event.
    char *copy = malloc(bytes.len);
    REQUIRE(copy);
    fake_stream.events->data(fake_stream.owner, (struct span){memcpy(copy, bytes.ptr, bytes.len), bytes.len});
    free(copy);
    fake_settle();
}

void fake_hang_up(void)
{
    if (fake_stream.events)
        fake_stream.events->closed(fake_stream.owner, FAILURE_NONE, "");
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
