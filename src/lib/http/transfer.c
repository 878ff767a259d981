#include "lib/http/transfer.h"

#include "lib/http/fetch.h"
#include "lib/net/party_memory.h"

#include <stdlib.h>
#include <time.h>

#define RETRY_AFTER_LIMIT_SECONDS 3600

struct transfer {
    struct fetch fetch;
    struct buf target, headers, request_body, body;
    size_t size_limit;
    struct memory_use memory_use;
    struct timer *deadline;
    struct transfer_result result;
    transfer_done_fn *done;
    void *context;
};

void transfer_cancel(struct transfer *transfer)
{
    if (!transfer)
        return;
    fetch_cancel(&transfer->fetch);
    memory_use_release(&transfer->memory_use);
    timer_free(transfer->deadline);
    buf_free(&transfer->target);
    buf_free(&transfer->headers);
    buf_free(&transfer->request_body);
    buf_free(&transfer->body);
    free(transfer);
}

static void finish(struct transfer *transfer, enum failure failure, const char *problem)
{
    fetch_cancel(&transfer->fetch);
    transfer->result.body = buf_span(&transfer->body);
    transfer->result.failure = failure;
    transfer->result.problem = problem;
    if (problem) {
        transfer->result.status = 0;
        transfer->result.body = SPAN("");
    }
    transfer->done(transfer->context, &transfer->result);
    transfer_cancel(transfer);
}

static bool charge(struct transfer *transfer)
{
    return memory_use_resize(&transfer->memory_use, sizeof *transfer + transfer->target.capacity +
                                                        transfer->request_body.capacity +
                                                        transfer->body.capacity);
}

static void on_cut(struct memory_use *memory_use)
{
    finish(CONTAINER_OF(memory_use, struct transfer, memory_use), FAILURE_OUT_OF_MEMORY, "out of memory");
}

static int64_t read_date(struct span value)
{
    char text[sizeof "Mon, 02 Jan 2006 15:04:05 GMT"];
    struct tm date = {0};
    bool valid = span_to_string(value, text, sizeof text) && strptime(text, "%a, %d %b %Y %T GMT", &date);
    return valid ? MAX(timegm(&date), 0) : 0;
}

static void on_head(void *owner, const struct head *response)
{
    struct transfer *transfer = owner;
    uint64_t seconds;
    transfer->result.status = response->status;
    transfer->result.date = read_date(head_get(response, HEADER_DATE));
    if (span_to_uint(head_get(response, HEADER_RETRY_AFTER), UINT32_MAX, &seconds))
        transfer->result.retry_after = (int64_t)MIN(seconds, RETRY_AFTER_LIMIT_SECONDS) * SECOND;
}

static void on_data(void *owner, struct span bytes)
{
    struct transfer *transfer = owner;
    transfer->result.too_large = transfer->body.len + bytes.len > transfer->size_limit;
    if (transfer->result.too_large)
        finish(transfer, FAILURE_INVALID_ANSWER, "its answer is larger than the limit");
    else if (!buf_reserve(&transfer->body, bytes.len) || !charge(transfer))
        finish(transfer, FAILURE_OUT_OF_MEMORY, "out of memory");
    else
        buf_add(&transfer->body, bytes);
}

static void on_end(void *owner)
{
    finish(owner, FAILURE_NONE, NULL);
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    finish(owner, failure, problem);
}

static void on_deadline(void *context)
{
    finish(context, FAILURE_TIMEOUT, "no answer in time");
}

void transfer_write_target(struct buf *out, const struct remote *remote, struct span path)
{
    struct span base = span_of(remote->url.path);
    if (path.len > 0 && span_ends_with(base, SPAN("/")))
        base.len--;
    buf_add(out, base);
    buf_add(out, base.len + path.len > 0 ? path : SPAN("/"));
}

void transfer_write_headers(struct buf *out, const char *accept, bool has_body)
{
    header_write(out, HEADER_USER_AGENT, SPAN("kubelet-gate/" KUBELET_GATE_VERSION));
    header_write(out, HEADER_ACCEPT, span_of(accept ? accept : "application/json"));
    if (has_body)
        header_write(out, HEADER_CONTENT_TYPE, SPAN("application/json"));
}

struct transfer *transfer_start(struct remote *remote, const struct transfer_request *request,
                                transfer_done_fn *done, void *context)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = on_end, .failed = on_failed};
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return NULL;
    // A TokenReview carries the token both ways.
    *transfer = (struct transfer){
        .request_body.secret = true,
        .body.secret = request->body.len > 0,
        .size_limit = request->size_limit,
        .deadline = timer_new(on_deadline, transfer),
        .memory_use.cut = on_cut,
        .done = done,
        .context = context,
    };
    transfer_write_target(&transfer->target, remote, request->path);
    transfer_write_headers(&transfer->headers, request->accept, request->body.len > 0 && !request->body_type);
    if (request->body_type)
        header_write(&transfer->headers, HEADER_CONTENT_TYPE, span_of(request->body_type));
    buf_add(&transfer->request_body, request->body);
    memory_use_assign(&transfer->memory_use, request->party);
    if (!transfer->deadline || !charge(transfer) || transfer->target.failed || transfer->headers.failed ||
        transfer->request_body.failed) {
        transfer_cancel(transfer);
        return NULL;
    }

    const char *usual_method = request->body.len > 0 ? "POST" : "GET";
    transfer->fetch = (struct fetch){
        .events = &events,
        .owner = transfer,
        .remote = remote,
        .party = request->party,
        .method = span_of(request->method ? request->method : usual_method),
        .target = buf_span(&transfer->target),
        .headers = buf_span(&transfer->headers),
        .body = buf_span(&transfer->request_body),
        .repeatable = true,
    };
    timer_start(transfer->deadline, request->timeout);
    fetch_start(&transfer->fetch);
    return transfer;
}

struct wait {
    int status;
    struct buf *body;
    struct error *error;
};

static void stop_waiting(void *context, const struct transfer_result *result)
{
    struct wait *wait = context;
    wait->status = result->status;
    buf_add(wait->body, result->body);
    if (result->problem)
        error_set(wait->error, "%s", result->problem);
    loop_stop();
}

bool transfer_wait(struct remote *remote, const struct transfer_request *request, int *status,
                   struct buf *body, struct error *error)
{
    struct wait wait = {.body = body, .error = error};
    buf_clear(body);
    uv_update_time(loop_get());
    if (!transfer_start(remote, request, stop_waiting, &wait))
        return fail_memory(error);
    loop_run();
    *status = wait.status;
    return wait.status != 0 && (!body->failed || fail_memory(error));
}
