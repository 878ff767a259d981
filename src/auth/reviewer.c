#include "auth/reviewer.h"

#include "base/log.h"
#include "base/metrics.h"
#include "http/fetch.h"
#include "http/transfer.h"

#include <stdlib.h>

#define CONCURRENT_REVIEWS 32
#define ATTEMPT_LIMIT 3
#define FIRST_RETRY_PAUSE 100
// Longer than a request waits, so that a slow API server's answer still serves the caller's next try.
#define ATTEMPT_TIMEOUT (2 * VERDICT_BUDGET)
#define LONGEST_THROTTLE VERDICT_BUDGET

struct review {
    struct table_entry entry;
    struct link link; // in one of the reviewer's lists
    struct reviewer *reviewer;
    struct review_order order;
    struct buf body;
    struct list waiters;
    bool has_had_waiters;
    struct timer *wake;
    struct transfer *transfer;
    unsigned attempts;
    int64_t queued_at, asked_at, asked_at_micros;
};

struct reviewer {
    struct reviewer_options options;
    struct table mergeable;
    struct list delayed, urgent, spare, sent, retrying;
    int64_t throttled_until;
    struct timer *throttle_end;
    struct task send;
    uint64_t answers[REVIEW_KIND_COUNT][REVIEW_ACCEPTED + 1], shed;
    struct histogram durations[REVIEW_KIND_COUNT];
};

static const struct {
    const char *label, *path, *resource;
} kinds[REVIEW_KIND_COUNT] = {
    [REVIEW_TOKEN] = {"token", TOKEN_REVIEW_PATH, "tokenreviews"},
    [REVIEW_ACCESS] = {"access", ACCESS_REVIEW_PATH, "subjectaccessreviews"},
};

static struct review *review_of(struct link *link)
{
    return CONTAINER_OF(link, struct review, link);
}

static size_t pending_count(const struct reviewer *reviewer)
{
    return reviewer->urgent.count + reviewer->spare.count + reviewer->sent.count + reviewer->retrying.count;
}

static void withdraw(struct review *review)
{
    table_remove(&review->reviewer->mergeable, &review->entry);
    list_remove(&review->link);
}

static void free_review(struct review *review)
{
    withdraw(review);
    transfer_cancel(review->transfer);
    timer_free(review->wake);
    buf_free(&review->body);
    free(review);
}

static void enqueue(struct review *review)
{
    struct reviewer *reviewer = review->reviewer;
    timer_stop(review->wake);
    if (review->attempts == 0)
        review->queued_at = loop_now();
    list_append(review->order.priority == REVIEW_SPARE ? &reviewer->spare : &reviewer->urgent, &review->link);
    loop_defer(&reviewer->send);
}

static void conclude(struct review *review, struct review_result *result)
{
    withdraw(review);
    if (result->answer != REVIEW_NO_VERDICT)
        cache_store(review->order.cache, &review->order.key, result, &review->order.lifetimes,
                    review->asked_at);
    for (struct link *link; (link = list_pop(&review->waiters));) {
        struct review_waiter *waiter = CONTAINER_OF(link, struct review_waiter, link);
        waiter->done(waiter, result);
    }
    identity_unref(result->identity);
    free_review(review);
}

static void read_answer(const struct review *review, const struct transfer_result *answer,
                        struct review_result *result)
{
    const struct strings *audiences = &review->reviewer->options.audiences;
    if (answer->status == 200 || answer->status == 201) {
        if (review->order.kind == REVIEW_TOKEN)
            token_review_read(answer->body, audiences, result);
        else
            access_review_read(answer->body, result);
    } else if (answer->status == 0) {
        snprintf(result->reason, sizeof result->reason, "%s", answer->problem);
    } else if (answer->status == 401) {
        snprintf(result->reason, sizeof result->reason, "it does not accept the gate's own credential");
    } else if (answer->status == 403) {
        snprintf(result->reason, sizeof result->reason, "the gate lacks the right to create %s",
                 kinds[review->order.kind].resource);
    } else {
        snprintf(result->reason, sizeof result->reason, "it answered %d", answer->status);
    }
}

// False when another attempt would be of no use, or come too late.
static bool schedule_retry(struct review *review, const struct transfer_result *answer)
{
    int64_t base = (int64_t)FIRST_RETRY_PAUSE << (review->attempts - 1);
    int64_t pause = MAX(base, answer->retry_after) + (int64_t)(random_bits() % (uint64_t)base);
    bool passing = answer->status == 0 || answer->status == 429 || answer->status >= 500;
    if (!passing || review->attempts == ATTEMPT_LIMIT ||
        loop_now() + pause >= review->queued_at + VERDICT_BUDGET)
        return false;
    list_append(&review->reviewer->retrying, &review->link);
    timer_start(review->wake, pause);
    return true;
}

static void on_answer(void *context, const struct transfer_result *answer)
{
    struct review *review = context;
    struct reviewer *reviewer = review->reviewer;
    struct review_result result = {0};
    review->transfer = NULL;
    loop_defer(&reviewer->send);
    read_answer(review, answer, &result);
    reviewer->answers[review->order.kind][result.answer]++;
    histogram_observe(&reviewer->durations[review->order.kind],
                      clock_monotonic_micros() - review->asked_at_micros);

    if (answer->status == 429 && answer->retry_after > 0)
        reviewer->throttled_until = loop_now() + MIN(answer->retry_after, LONGEST_THROTTLE);
    // If the server vanished, each of its other connections would cost a timeout too.
    if (answer->status == 0)
        pool_close_idle(&reviewer->options.api->pool);
    if (result.answer == REVIEW_NO_VERDICT)
        log_often("no verdict from the API server: %s", result.reason);
    if (result.answer != REVIEW_NO_VERDICT || !schedule_retry(review, answer))
        conclude(review, &result);
}

static void send_review(struct review *review)
{
    struct reviewer *reviewer = review->reviewer;
    // Its callers have left, or it is a refresh that has waited too long to be worth it.
    if (review->waiters.count == 0 &&
        (review->has_had_waiters || loop_now() > review->queued_at + VERDICT_BUDGET)) {
        free_review(review);
        return;
    }
    const struct transfer_request request = {
        .path = span_of(kinds[review->order.kind].path),
        .body = buf_span(&review->body),
        .timeout = ATTEMPT_TIMEOUT,
        .size_limit = REVIEW_SIZE_LIMIT,
    };
    review->attempts++;
    review->asked_at = loop_now();
    review->asked_at_micros = clock_monotonic_micros();
    list_append(&reviewer->sent, &review->link);
    if (!(review->transfer = transfer_start(reviewer->options.api, &request, on_answer, review)))
        conclude(review, &(struct review_result){.reason = "out of memory"});
}

static void send_queued(struct task *task)
{
    struct reviewer *reviewer = CONTAINER_OF(task, struct reviewer, send);
    if (loop_now() < reviewer->throttled_until) {
        timer_start(reviewer->throttle_end, reviewer->throttled_until - loop_now());
        return;
    }
    while (reviewer->urgent.count > 0 && reviewer->sent.count < CONCURRENT_REVIEWS)
        send_review(review_of(list_pop(&reviewer->urgent)));
    while (reviewer->spare.count > 0 && reviewer->sent.count < CONCURRENT_REVIEWS / 2)
        send_review(review_of(list_pop(&reviewer->spare)));
}

static void on_throttle_end(void *context)
{
    struct reviewer *reviewer = context;
    loop_defer(&reviewer->send);
}

static bool has_room(const struct reviewer *reviewer, enum review_priority priority)
{
    size_t limit = reviewer->options.max_pending;
    return pending_count(reviewer) < (priority == REVIEW_SPARE ? (limit + 1) / 2 : limit);
}

static void on_wake(void *context)
{
    struct review *review = context;
    if (review->link.list == &review->reviewer->delayed && !has_room(review->reviewer, REVIEW_SPARE))
        free_review(review);
    else
        enqueue(review);
}

static struct review *find_mergeable(const struct reviewer *reviewer, const struct digest *key)
{
    struct table_entry *entry = table_find(&reviewer->mergeable, key);
    return entry ? CONTAINER_OF(entry, struct review, entry) : NULL;
}

bool reviewer_join(struct reviewer *reviewer, const struct digest *key, struct review_waiter *waiter)
{
    struct review *review = find_mergeable(reviewer, key);
    if (!review)
        return false;
    // A refresh that someone now waits for is urgent. A doubtful token stays so, however many send it.
    bool is_refresh = !review->has_had_waiters;
    if (is_refresh)
        review->order.priority = REVIEW_URGENT;
    if (is_refresh && (review->link.list == &reviewer->delayed || review->link.list == &reviewer->spare))
        enqueue(review);
    review->has_had_waiters = true;
    list_append(&review->waiters, &waiter->link);
    return true;
}

bool reviewer_order(struct reviewer *reviewer, const struct review_order *order, struct review_waiter *waiter)
{
    struct review *review = find_mergeable(reviewer, &order->key);
    if (review && order->live && review->transfer) {
        table_remove(&reviewer->mergeable, &review->entry); // later comers join the newer one
        review = NULL;
    }
    if (review && waiter)
        return reviewer_join(reviewer, &order->key, waiter);
    if (review && review->link.list == &reviewer->delayed && order->delay == 0)
        on_wake(review);
    if (review)
        return true;
    bool fits = order->delay > 0 ? reviewer->delayed.count < reviewer->options.max_pending
                                 : has_room(reviewer, order->priority);
    if (!fits && !order->essential) {
        reviewer->shed += waiter != NULL;
        return false;
    }

    if (!(review = malloc(sizeof *review)))
        return false;
    *review = (struct review){
        .entry.key = order->key,
        .reviewer = reviewer,
        .order = *order,
        .body.secret = true,
        .has_had_waiters = waiter != NULL,
        .wake = timer_new(on_wake, review),
    };
    buf_add(&review->body, order->body);
    if (!review->wake || review->body.failed || !table_add(&reviewer->mergeable, &review->entry)) {
        free_review(review);
        return false;
    }
    if (waiter)
        list_append(&review->waiters, &waiter->link);
    if (order->delay > 0) {
        list_append(&reviewer->delayed, &review->link);
        timer_start(review->wake, order->delay);
    } else {
        enqueue(review);
    }
    return true;
}

void review_waiter_leave(struct review_waiter *waiter)
{
    struct review *review =
        waiter->link.list ? CONTAINER_OF(waiter->link.list, struct review, waiters) : NULL;
    list_remove(&waiter->link);
    // Callers who leave must not leave work behind. One that is on its way may still fill the cache.
    if (review && review->waiters.count == 0 && review->link.list && !review->transfer)
        free_review(review);
}

struct reviewer *reviewer_new(const struct reviewer_options *options)
{
    struct reviewer *reviewer = calloc(1, sizeof *reviewer);
    if (!reviewer || !(reviewer->throttle_end = timer_new(on_throttle_end, reviewer))) {
        free(reviewer);
        return NULL;
    }
    reviewer->options = *options;
    reviewer->send.run = send_queued;
    return reviewer;
}

void reviewer_free(struct reviewer *reviewer)
{
    if (!reviewer)
        return;
    struct list *lists[] = {&reviewer->delayed, &reviewer->urgent, &reviewer->spare, &reviewer->sent,
                            &reviewer->retrying};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (struct link *link; (link = list_pop(lists[i]));)
            free_review(review_of(link));
    task_cancel(&reviewer->send);
    timer_free(reviewer->throttle_end);
    table_free(&reviewer->mergeable);
    free(reviewer);
}

void reviewer_write_metrics(const struct reviewer *reviewer, struct buf *out)
{
    static const char *const results[] = {[REVIEW_NO_VERDICT] = "error", "refused", "accepted"};
    metrics_write_family(out, "reviews_total", "counter",
                         "Reviews sent to the API server, retries included.");
    for (size_t kind = 0; kind < REVIEW_KIND_COUNT; kind++)
        for (size_t result = 0; result < COUNT_OF(results); result++)
            metrics_write_sample(out, "reviews_total", reviewer->answers[kind][result],
                                 "kind=\"%s\",result=\"%s\"", kinds[kind].label, results[result]);
    metrics_write_family(out, "review_duration_seconds", "histogram",
                         "Time for the API server to answer a review.");
    for (size_t kind = 0; kind < REVIEW_KIND_COUNT; kind++) {
        char labels[32];
        snprintf(labels, sizeof labels, "kind=\"%s\"", kinds[kind].label);
        metrics_write_histogram(out, "review_duration_seconds", labels, &reviewer->durations[kind]);
    }
    metrics_write_single(out, "pending_reviews", "gauge", "Reviews that are queued or on their way.",
                         pending_count(reviewer));
    metrics_write_single(out, "reviews_shed_total", "counter", "Reviews refused because the queue was full.",
                         reviewer->shed);
}
