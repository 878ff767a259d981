#include "gate/auth/reviewer.h"

#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/rate.h"
#include "lib/http/fetch.h"
#include "lib/http/transfer.h"
#include "lib/net/party_memory.h"
#include "lib/net/tls.h"

#include <stdlib.h>

// Over any ten seconds, that comes to 50 a second.
#define REFUSALS_PER_SECOND 40
#define REFUSAL_BURST 100
#define ATTEMPT_LIMIT 3
#define BACKOFF ((struct backoff){100, SECOND})
// Longer than a request waits, so that a slow API server's answer still serves the caller's next try.
#define ATTEMPT_TIMEOUT (2 * VERDICT_BUDGET)
#define LONGEST_THROTTLE VERDICT_BUDGET
// Nothing is cached in an outage, so demand rises just when the API server needs rest. Beyond a burst of
// failures, reviews therefore go at this pace. Each answer takes back two, so full speed returns at once.
#define FAILURES_PER_SECOND 2
#define FAILURE_BURST 50
#define FAILURES_FORGIVEN 2

enum review_stage {
    DELAYED,
    QUEUED,
    SENT,
    RETRYING,
    DISPLACED,
    STAGE_COUNT,
};

struct review {
    struct table_entry entry; // while others may join it
    enum review_stage stage;
    struct link link; // among the reviews of its stage
    struct ticket ticket;
    struct memory_use memory_use;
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
    struct list stages[STAGE_COUNT];
    struct review_queue queue;
    struct rate failures; // of the API server itself, which no token and no role can cause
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
    return reviewer->stages[QUEUED].count + reviewer->stages[SENT].count + reviewer->stages[RETRYING].count;
}

static void leave_stage(struct review *review)
{
    if (review->link.list && review->stage == SENT)
        review_queue_return(&review->reviewer->queue, &review->ticket);
    fair_queue_remove(&review->ticket.link);
    list_remove(&review->link);
}

static void enter_stage(struct review *review, enum review_stage stage)
{
    leave_stage(review);
    review->stage = stage;
    list_append(&review->reviewer->stages[stage], &review->link);
}

static void withdraw(struct review *review)
{
    table_remove(&review->reviewer->mergeable, &review->entry);
    leave_stage(review);
}

static void free_review(struct review *review)
{
    withdraw(review);
    transfer_cancel(review->transfer);
    timer_free(review->wake);
    buf_free(&review->body);
    memory_use_release(&review->memory_use); // and with it the party
    free(review);
}

static void enqueue(struct review *review)
{
    struct reviewer *reviewer = review->reviewer;
    timer_stop(review->wake);
    if (review->attempts == 0)
        review->queued_at = loop_now();
    enter_stage(review, QUEUED);
    review->ticket.priority = review->order.priority;
    review_queue_add(&reviewer->queue, &review->ticket, review->order.cause != FOR_NEW_REQUEST);
    loop_defer(&reviewer->send);
}

PARTY_PART(struct rate, refusals_of)

void reviewer_forgive(struct party *party, unsigned refusals)
{
    rate_charge(refusals_of(party), -(double)refusals);
}

static bool has_refusals_left(struct party *party)
{
    return rate_allows(refusals_of(party), REFUSALS_PER_SECOND, REFUSAL_BURST, loop_now());
}

static void conclude(struct review *review, struct review_result *result)
{
    enum review_cause cause = review->order.cause;
    withdraw(review);
    loop_defer(&review->reviewer->send);
    if (result->answer == REVIEW_REFUSED && (cause == FOR_NEW_REQUEST || cause == FOR_SAME_REQUEST))
        rate_charge(refusals_of(review->order.party), 1);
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

static void on_cut(struct memory_use *memory_use)
{
    conclude(CONTAINER_OF(memory_use, struct review, memory_use),
             &(struct review_result){.reason = "out of memory"});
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
        const char *problem = tls_client_certificate_problem(review->reviewer->options.api->tls);
        snprintf(result->reason, sizeof result->reason, "%s",
                 problem ? problem : "it does not accept the gate's own credential");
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
    int64_t pause = backoff_pause(BACKOFF, review->attempts, answer->retry_after);
    bool passing = answer->status == 0 || answer->status == 429 || answer->status >= 500;
    if (!passing || review->attempts == ATTEMPT_LIMIT ||
        loop_now() + pause >= review->queued_at + VERDICT_BUDGET)
        return false;
    enter_stage(review, RETRYING);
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

    rate_charge(&reviewer->failures, answer->status == 200 || answer->status == 201 ? -FAILURES_FORGIVEN : 1);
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
    enter_stage(review, SENT);
    if (review->order.cause == FOR_NEW_REQUEST && !has_refusals_left(review->order.party)) {
        party_note_shed(review->order.party, RESOURCE_REVIEWS);
        conclude(review, &(struct review_result){.over_share = true});
        return;
    }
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
    if (!(review->transfer = transfer_start(reviewer->options.api, &request, on_answer, review)))
        conclude(review, &(struct review_result){.reason = "out of memory"});
}

// Those on their way may fail too.
static bool may_fail_again(struct reviewer *reviewer)
{
    return rate_allows(&reviewer->failures, FAILURES_PER_SECOND,
                       FAILURE_BURST - (double)reviewer->stages[SENT].count, loop_now());
}

static void send_queued(struct task *task)
{
    struct reviewer *reviewer = CONTAINER_OF(task, struct reviewer, send);
    for (struct link *link; (link = list_pop(&reviewer->stages[DISPLACED]));)
        conclude(review_of(link), &(struct review_result){.reason = "too many reviews are pending"});
    if (loop_now() < reviewer->throttled_until) {
        timer_start(reviewer->throttle_end, reviewer->throttled_until - loop_now());
        return;
    }
    for (struct ticket *ticket; may_fail_again(reviewer) && (ticket = review_queue_take(&reviewer->queue));)
        send_review(CONTAINER_OF(ticket, struct review, ticket));
    if (reviewer->stages[QUEUED].count > 0 && !may_fail_again(reviewer))
        timer_start(reviewer->throttle_end, SECOND / FAILURES_PER_SECOND / 2);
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
    if (review->stage == DELAYED && !has_room(review->reviewer, REVIEW_SPARE))
        free_review(review);
    else
        enqueue(review);
}

// In a full queue, a review that someone waits for takes the place of one of the party that has most there.
static bool make_room(struct reviewer *reviewer, const struct review_order *order, bool is_awaited)
{
    if (order->delay > 0)
        return reviewer->stages[DELAYED].count < reviewer->options.max_pending;
    if (order->cause == FOR_RECHECK || has_room(reviewer, order->priority))
        return true;
    if (!is_awaited)
        return false;
    struct ticket *excess = review_queue_find_excess(&reviewer->queue, order->party);
    struct review *displaced = excess ? CONTAINER_OF(excess, struct review, ticket) : NULL;
    // Rechecks cannot be displaced, so they must not keep others out either.
    if (displaced && displaced->order.cause == FOR_RECHECK)
        return true;
    reviewer->shed++;
    party_note_shed(displaced ? displaced->order.party : order->party, RESOURCE_REVIEWS);
    if (!displaced)
        return false;
    table_remove(&reviewer->mergeable, &displaced->entry);
    enter_stage(displaced, DISPLACED);
    loop_defer(&reviewer->send);
    return true;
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
    if (is_refresh && (review->stage == DELAYED || review->stage == QUEUED))
        enqueue(review);
    review->has_had_waiters = true;
    waiter->ordered_it = false;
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
    if (review && order->cause == FOR_RECHECK)
        review->order.cause = FOR_RECHECK;
    if (review && waiter)
        return reviewer_join(reviewer, &order->key, waiter);
    if (review && review->stage == DELAYED && order->delay == 0)
        on_wake(review);
    else if (review && review->stage == DELAYED)
        timer_start(review->wake, order->delay);
    if (review)
        return true;
    if (!make_room(reviewer, order, waiter != NULL))
        return false;

    if (!(review = malloc(sizeof *review)))
        return false;
    *review = (struct review){
        .entry.key = order->key,
        .ticket.party = order->party,
        .memory_use.cut = on_cut,
        .reviewer = reviewer,
        .order = *order,
        .body.secret = true,
        .has_had_waiters = waiter != NULL,
        .wake = timer_new(on_wake, review),
    };
    buf_add(&review->body, order->body);
    memory_use_assign(&review->memory_use, order->party);
    if (!review->wake || review->body.failed ||
        !memory_use_resize(&review->memory_use, sizeof *review + review->body.capacity) ||
        !table_add(&reviewer->mergeable, &review->entry)) {
        free_review(review);
        return false;
    }
    if (waiter) {
        list_append(&review->waiters, &waiter->link);
        waiter->ordered_it = true;
    }
    if (order->delay > 0) {
        enter_stage(review, DELAYED);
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
    for (size_t stage = 0; stage < STAGE_COUNT; stage++)
        LIST_EACH (link, &reviewer->stages[stage])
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
