// The sink that posts events as EventLists. Ordinary events leave one batch at a time, so that they arrive in
// order. Sensitive events have posts of their own beside that one, so that they wait for no other answer.
//
// A post owns its batch, and is in one of three states:
//   free     no events            -> sending, when its category is due
//   sending  `transfer` is set    -> free, on success or after the last attempt; otherwise pausing
//   pausing  `retry` is running   -> sending, when that expires or the sink is hurried
#include "gate/audit/sink.h"
#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/kube/cluster.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define BATCH_EVENTS 400
#define BATCH_WAIT SECOND
// While one sensitive post is on its way, the next starts no sooner than the gap after it. So however many
// events come, a post is free within that gap as long as the receiver answers within 2 s.
#define SENSITIVE_POSTS 8
#define SENSITIVE_GAP 250
#define ATTEMPT_LIMIT 5
#define ATTEMPT_TIMEOUT (10 * SECOND)
#define BACKOFF ((struct backoff){SECOND / 2, 4 * SECOND})
#define ANSWER_SIZE_LIMIT MIB

struct post {
    struct webhook_sink *webhook;
    struct list events;
    struct transfer *transfer;
    struct timer *retry;
    int64_t retry_at;
    unsigned attempts;
};

struct webhook_sink {
    struct sink sink;
    struct remote *remote;
    struct event_queue queue;
    size_t batch_size;
    struct post ordinary, sensitive[SENSITIVE_POSTS];
    int64_t ordinary_due_at; // when the events that wait leave, even if they fill no batch
    int64_t sensitive_gap_end;
    bool hurried; // the process is about to exit
    struct timer *next_batch;
};

static struct webhook_sink *webhook_of(struct sink *sink)
{
    return CONTAINER_OF(sink, struct webhook_sink, sink);
}

static void end_attempt(struct post *post, bool delivered, int64_t retry_after)
{
    // An attempt that was made early does not use up the batch's own.
    if (!delivered && loop_now() < post->retry_at) {
        timer_start(post->retry, post->retry_at - loop_now());
        return;
    }
    if (!delivered && ++post->attempts < ATTEMPT_LIMIT) {
        int64_t pause = backoff_pause(BACKOFF, post->attempts, retry_after);
        post->retry_at = loop_now() + pause;
        timer_start(post->retry, pause);
        return;
    }
    post->retry_at = 0;
    post->attempts = 0;
    LIST_EACH (link, &post->events)
        queued_event_of(link)->written = delivered;
    sink_settle(&post->webhook->sink, &post->events);
    timer_start(post->webhook->next_batch, 0);
}

static void on_answer(void *context, const struct transfer_result *result)
{
    struct post *post = context;
    bool delivered = result->status >= 200 && result->status < 300;
    post->transfer = NULL;
    if (result->status == 0)
        log_often("the audit webhook failed: %s", result->problem);
    else if (!delivered)
        log_often("the audit webhook answered %d", result->status);
    end_attempt(post, delivered, result->retry_after);
}

// Does nothing to a post that is free or already sending.
static void send_post(void *context)
{
    struct post *post = context;
    if (post->transfer || post->events.count == 0)
        return;
    timer_stop(post->retry);
    AUTO_BUF struct buf body = {0};
    buf_add_text(&body,
                 "{\"kind\":\"EventList\",\"apiVersion\":\"audit.k8s.io/v1\",\"metadata\":{},\"items\":[");
    LIST_EACH (link, &post->events) {
        buf_add(&body, span_trim(queued_event_of(link)->line.text));
        buf_add_text(&body, link->next ? "," : "]}");
    }
    struct transfer_request request = {
        .body = buf_span(&body), .timeout = ATTEMPT_TIMEOUT, .size_limit = ANSWER_SIZE_LIMIT};
    if (body.failed || !(post->transfer = transfer_start(post->webhook->remote, &request, on_answer, post)))
        end_attempt(post, false, 0);
}

static bool has_full_batch(const struct webhook_sink *webhook)
{
    struct batch_limit waiting = event_queue_waiting(&webhook->queue, CATEGORY_ORDINARY);
    return waiting.events >= BATCH_EVENTS || waiting.bytes >= webhook->batch_size;
}

// These two start a post if one is due. They return when to look again, or NEVER if an event or the end of a
// post must come first.
#define NEVER INT64_MAX

static int64_t start_ordinary_post(struct webhook_sink *webhook)
{
    if (webhook->ordinary.events.count > 0 ||
        event_queue_waiting(&webhook->queue, CATEGORY_ORDINARY).events == 0)
        return NEVER;
    if (!webhook->hurried && !has_full_batch(webhook) && loop_now() < webhook->ordinary_due_at)
        return webhook->ordinary_due_at;
    struct batch_limit limit = {webhook->batch_size, BATCH_EVENTS};
    event_queue_take_oldest(&webhook->queue, CATEGORY_ORDINARY, limit, &webhook->ordinary.events);
    send_post(&webhook->ordinary);
    return NEVER;
}

static int64_t start_sensitive_post(struct webhook_sink *webhook)
{
    struct post *unused = NULL;
    bool all_free = true;
    for (struct post *post = webhook->sensitive; post < webhook->sensitive + SENSITIVE_POSTS; post++) {
        unused = post->events.count == 0 ? post : unused;
        all_free &= post->events.count == 0;
    }
    if (webhook->queue.categories[CATEGORY_SENSITIVE].by_arrival.count == 0)
        return NEVER;
    if (!all_free && loop_now() < webhook->sensitive_gap_end)
        return webhook->sensitive_gap_end;

    webhook->sensitive_gap_end = loop_now() + SENSITIVE_GAP;
    if (unused) {
        struct batch_limit limit = {webhook->batch_size / 4, BATCH_EVENTS};
        event_queue_take_sensitive(&webhook->queue, limit, &unused->events);
        send_post(unused);
        return webhook->sensitive_gap_end;
    }
    // The receiver may be back, and a request should not be refused while every post sits out its pause.
    for (size_t i = 0; i < SENSITIVE_POSTS; i++)
        send_post(&webhook->sensitive[i]);
    return NEVER;
}

static void start_posts(void *context)
{
    struct webhook_sink *webhook = context;
    int64_t sensitive_at = start_sensitive_post(webhook), ordinary_at = start_ordinary_post(webhook);
    if (MIN(sensitive_at, ordinary_at) != NEVER)
        timer_start(webhook->next_batch, MIN(sensitive_at, ordinary_at) - loop_now());
}

static void hurry(struct sink *sink)
{
    struct webhook_sink *webhook = webhook_of(sink);
    webhook->hurried = true;
    send_post(&webhook->ordinary);
    for (size_t i = 0; i < SENSITIVE_POSTS; i++)
        send_post(&webhook->sensitive[i]);
    timer_start(webhook->next_batch, 0);
}

static bool take(struct sink *sink, const struct event_line *line)
{
    struct webhook_sink *webhook = webhook_of(sink);
    struct list pushed_out = {0};
    bool is_first = event_queue_waiting(&webhook->queue, CATEGORY_ORDINARY).events == 0;
    bool taken = event_queue_add(&webhook->queue, line, &pushed_out);
    sink_settle(sink, &pushed_out);
    if (is_first)
        webhook->ordinary_due_at = loop_now() + BATCH_WAIT;
    if (is_first || line->category == CATEGORY_SENSITIVE || has_full_batch(webhook))
        timer_start(webhook->next_batch, 0);
    return taken;
}

static bool init_post(struct post *post, struct webhook_sink *webhook)
{
    post->webhook = webhook;
    return (post->retry = timer_new(send_post, post)) != NULL;
}

static void free_post(struct post *post)
{
    transfer_cancel(post->transfer);
    timer_free(post->retry);
    event_list_free(&post->events);
}

static void free_sink(struct sink *sink)
{
    struct webhook_sink *webhook = webhook_of(sink);
    free_post(&webhook->ordinary);
    for (size_t i = 0; i < SENSITIVE_POSTS; i++)
        free_post(&webhook->sensitive[i]);
    timer_free(webhook->next_batch);
    remote_free(webhook->remote);
    event_queue_free(&webhook->queue);
    free(webhook);
}

struct sink *webhook_sink_new(const char *kubeconfig, size_t memory, struct error *error)
{
    static const struct sink_ops ops = {take, hurry, free_sink};
    struct webhook_sink *webhook = calloc(1, sizeof *webhook);
    if (!webhook) {
        error_set(error, "out of memory");
        return NULL;
    }
    webhook->sink = (struct sink){.name = "webhook", .ops = &ops};
    event_queue_init(&webhook->queue, sink_queue_size(memory));
    // The posts together hold three batches' worth, each as events and as a body.
    webhook->batch_size = MIN(MIB, (memory - sink_queue_size(memory)) / 6);

    bool ready =
        (webhook->next_batch = timer_new(start_posts, webhook)) && init_post(&webhook->ordinary, webhook);
    for (size_t i = 0; ready && i < SENSITIVE_POSTS; i++)
        ready = init_post(&webhook->sensitive[i], webhook);
    if (!ready)
        error_set(error, "out of memory");
    else if ((webhook->remote = remote_new("audit_webhook", describe_kubeconfig, kubeconfig, error)))
        return &webhook->sink;
    free_sink(&webhook->sink);
    return NULL;
}
