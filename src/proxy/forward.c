// Sends an allowed request upstream, and relays the answer: as it is, through a view, or as a tunnel.
#include "base/log.h"
#include "proxy/exchange.h"
#include "proxy/upstream_request.h"

#include <stdlib.h>

// With this much waiting for one side, the other is not read.
#define BACKLOG_LIMIT (32 * KIB)
// A view's answer begins only once there is this much of it, so that most failures can still be a 502.
#define VIEW_HOLD_SIZE (32 * KIB)
// A view holds a whole pod, whose size its tenant chooses. What views need beyond the usual comes from one
// budget.
#define USUAL_VIEW_MEMORY MIB
#define VIEW_EXCESS_LIMIT (96 * MIB)
// An exchange ends, and stops counting against its caller's limit, only with less than this left to send.
#define FINAL_BACKLOG_LIMIT (4 * KIB)

static void fail_upstream(struct exchange *exchange, enum failure failure, const char *problem)
{
    const char *hint =
        failure == FAILURE_UNTRUSTED ? "; check --upstream-ca-file and the names in the certificate" : "";
    log_often("the upstream failed on the route %s: %s%s", exchange->match.route->name, problem, hint);
    exchange_fail(exchange, failure_outcome(failure), "the upstream failed: %s%s", problem, hint);
}

static void fail_view(struct exchange *exchange, const char *problem)
{
    log_often("the view %s failed: %s", view_types[exchange->view_kind].name, problem);
    exchange_fail(exchange, OUTCOME_VIEW_FAILED, "the upstream's answer cannot be filtered: %s", problem);
}

// Passed on, a 401 or 403 would seem to be about the caller.
static void fail_own_credential(struct exchange *exchange, int status)
{
    AUTO_BUF struct buf problem = {0};
    struct check right = upstream_right(exchange->match.route, exchange->call->request.head.method);
    buf_printf(&problem, "the upstream refused the gate itself with %d", status);
    if (status == 401)
        buf_add_text(&problem,
                     "; the gate needs a valid --upstream-token-file or --upstream-client-cert-file");
    if (right.verb.len > 0) {
        buf_add_text(&problem, status == 401 ? ", with " : "; the gate lacks ");
        check_write(&problem, &right);
    }
    log_often("%s", buf_string(&problem));
    exchange_fail(exchange, OUTCOME_UPSTREAM_REFUSED, "%s", buf_string(&problem));
}

static void start_answer(struct exchange *exchange, struct head *response)
{
    reply_start(exchange, response);
    if (!exchange->match.route->stream)
        return;
    // A quiet stream is a healthy one.
    timer_stop(exchange->kit.deadline);
    exchange->streaming = true;
    exchange->stats->streams++;
    record_stream_start(exchange);
}

static void note_progress(struct exchange *exchange)
{
    if (!exchange->streaming)
        timer_start(exchange->kit.deadline, exchange->match.route->timeout);
}

static void relay(struct exchange *exchange, struct span bytes)
{
    reply_write(exchange, bytes);
    if (call_backlog(exchange->call) > BACKLOG_LIMIT)
        fetch_pause(&exchange->fetch, true);
}

static void open_view(struct exchange *exchange, const struct head *answer)
{
    char problem[48];
    struct span content_type = head_get(answer, HEADER_CONTENT_TYPE);
    struct span media_type = span_trim(span_cut(&content_type, ';'));
    if (answer->status != 200) {
        snprintf(problem, sizeof problem, "its status is %d", answer->status);
        fail_view(exchange, problem);
    } else if (!span_equal_fold(media_type, span_of(view_types[exchange->view_kind].input_media_type)) ||
               head_has(answer, HEADER_CONTENT_ENCODING)) {
        fail_view(exchange, "it is not in the format that was asked for");
    } else if (!(exchange->view = view_new(&(struct view_options){
                     .kind = exchange->view_kind,
                     .namespace = match_capture(&exchange->match, SPAN("namespace")),
                     .annotation_prefixes = exchange->policy->annotation_prefixes,
                     .gzip = request_accepts_gzip(&exchange->call->request),
                 }))) {
        exchange_fail_memory(exchange);
    }
}

static void relay_view_output(struct exchange *exchange, bool is_last)
{
    struct buf *output = &exchange->view_output;
    if (exchange->status == 0 && !is_last && output->len < VIEW_HOLD_SIZE)
        return;
    if (exchange->status == 0) {
        struct head response;
        head_reset(&response);
        response.status = 200;
        response.length = is_last ? (int64_t)output->len : LENGTH_UNKNOWN;
        head_add(&response, HEADER_CONTENT_TYPE,
                 span_of(view_types[exchange->view_kind].output_content_type));
        head_add(&response, HEADER_VARY, header_types[HEADER_ACCEPT_ENCODING].name);
        if (request_accepts_gzip(&exchange->call->request))
            head_add(&response, HEADER_CONTENT_ENCODING, SPAN("gzip"));
        start_answer(exchange, &response);
    }
    relay(exchange, buf_span(output));
    buf_clear(output);
}

static bool within_view_budget(struct exchange *exchange)
{
    // The output counts twice, since it is about to be copied to the caller's backlog.
    size_t memory = view_memory(exchange->view) + 2 * exchange->view_output.capacity;
    size_t excess = MAX(memory, USUAL_VIEW_MEMORY) - USUAL_VIEW_MEMORY;
    if (excess <= exchange->view_excess)
        return true;
    exchange->gate->view_excess += excess - exchange->view_excess;
    exchange->view_excess = excess;
    return exchange->gate->view_excess <= VIEW_EXCESS_LIMIT;
}

// False if the view failed, which ends the exchange.
static bool use_view_result(struct exchange *exchange, bool succeeded, bool is_last)
{
    if (succeeded && !within_view_budget(exchange)) {
        log_often("ended a view: those that are open hold too many very large items");
        exchange_fail(exchange, OUTCOME_OUT_OF_MEMORY,
                      "open views hold too many very large items; try again");
        return false;
    }
    if (succeeded) {
        relay_view_output(exchange, is_last);
        return true;
    }
    // The view ends its output with a line that no parser takes, for clients that overlook broken framing.
    if (exchange->status != 0)
        reply_write(exchange, buf_span(&exchange->view_output));
    fail_view(exchange, view_error(exchange->view));
    return false;
}

static void on_head(void *owner, const struct head *answer)
{
    struct exchange *exchange = owner;
    // A container runtime answers 403 when it speaks none of the caller's stream protocols.
    if (answer->status == 401 ||
        (answer->status == 403 && !head_has(answer, HEADER_ACCEPTED_STREAM_PROTOCOLS))) {
        fail_own_credential(exchange, answer->status);
        return;
    }
    exchange->phase = answer->status == 101 ? PHASE_TUNNEL : PHASE_RELAYING;
    if (exchange->view_kind != VIEW_NONE) {
        open_view(exchange, answer);
        return;
    }

    struct head response;
    head_reset(&response);
    response.status = answer->status;
    response.length = answer->length;
    for (size_t i = 0; i < answer->count; i++)
        if (header_types[answer->headers[i].id].passage & PASS_DOWN)
            head_add(&response, answer->headers[i].id, answer->headers[i].value);
    if (answer->status == 101)
        head_add(&response, HEADER_UPGRADE, exchange->fetch.upgrade);
    note_progress(exchange);
    start_answer(exchange, &response);
}

static void on_data(void *owner, struct span bytes)
{
    struct exchange *exchange = owner;
    note_progress(exchange);
    if (exchange->view_kind == VIEW_NONE)
        relay(exchange, bytes);
    else
        use_view_result(exchange, view_feed(exchange->view, bytes, &exchange->view_output), false);
}

static void on_end(void *owner)
{
    struct exchange *exchange = owner;
    if (exchange->view &&
        !use_view_result(exchange, view_finish(exchange->view, &exchange->view_output), true))
        return;
    if (call_backlog(exchange->call) < FINAL_BACKLOG_LIMIT) {
        exchange_finish(exchange);
        return;
    }
    exchange->phase = PHASE_FLUSHING;
    timer_start(exchange->kit.deadline, exchange->match.route->timeout);
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    if (failure == FAILURE_OUT_OF_MEMORY)
        exchange_fail_memory(owner);
    else
        fail_upstream(owner, failure, problem);
}

void forward_on_drained(void *owner)
{
    struct exchange *exchange = owner;
    if (exchange->phase == PHASE_FLUSHING) {
        exchange_finish(exchange);
    } else if (exchange->status != 0) {
        note_progress(exchange);
        fetch_pause(&exchange->fetch, false);
    }
}

void forward_on_tunnel_data(void *owner, struct span bytes)
{
    struct exchange *exchange = owner;
    exchange->bytes_received += bytes.len;
    fetch_write(&exchange->fetch, bytes);
    if (fetch_backlog(&exchange->fetch) > BACKLOG_LIMIT)
        call_pause(exchange->call, true);
}

static void on_tunnel_drained(void *owner)
{
    struct exchange *exchange = owner;
    call_pause(exchange->call, false);
}

void forward_time_out(struct exchange *exchange)
{
    char problem[64];
    snprintf(problem, sizeof problem, "it sent nothing for %gs",
             (double)exchange->match.route->timeout / SECOND);
    if (exchange->status != 0 && call_backlog(exchange->call) > 0)
        exchange_fail(exchange, OUTCOME_CALLER_STALLED, "the caller stopped reading");
    else
        fail_upstream(exchange, FAILURE_TIMEOUT, problem);
}

// Only now, after the verdict, may a gateway's caller learn whether the node exists.
static bool find_node(struct exchange *exchange)
{
    const struct node_table *table = nodes_table(exchange->gate->nodes);
    struct span name = exchange->facts.node;
    if (!table)
        exchange_fail(exchange, OUTCOME_NO_VERDICT, "the API server has not listed the nodes yet; try again");
    else if (!node_table_find(table, name, &exchange->node))
        exchange_fail(exchange, OUTCOME_UNKNOWN_NODE, "there is no node %.*s; check its name",
                      SPAN_ARG(name));
    else if (!exchange->node.host[0])
        fail_upstream(exchange, FAILURE_CONNECTION,
                      "the node has no address of a type in --kubelet-preferred-address-types");
    return exchange->phase != PHASE_ENDED;
}

void forward_start(struct exchange *exchange)
{
    static const struct fetch_events events = {on_head, on_data, on_tunnel_drained, on_end, on_failed};
    const struct request *request = &exchange->call->request;
    const struct route *route = exchange->match.route;
    struct exchange_kit *kit = &exchange->kit;
    if (!exchange->allowed)
        abort();
    exchange->phase = PHASE_WAITING;
    if (exchange->gate->nodes && !find_node(exchange))
        return;

    upstream_write_target(&kit->target, request, &exchange->match);
    upstream_write_headers(&kit->headers, request, route, exchange->view_kind);
    if (kit->target.failed || kit->headers.failed) {
        exchange_fail_memory(exchange);
        return;
    }
    bool only_reads = span_is(request->head.method, "GET") || request_is_head(request);
    exchange->fetch = (struct fetch){
        .events = &events,
        .owner = exchange,
        .remote = exchange->gate->upstream,
        .node = exchange->gate->nodes ? &exchange->node : NULL,
        .method = request->head.method,
        .target = buf_span(&kit->target),
        .headers = buf_span(&kit->headers),
        // A server that reads no body on a GET could take one for the next request.
        .body = only_reads ? SPAN("") : buf_span(&request->body),
        .upgrade = upstream_upgrade(request, route),
        .repeatable = only_reads && !route->sensitive && !route->upgrade,
    };
    timer_start(kit->deadline, route->timeout);
    fetch_start(&exchange->fetch);
}
