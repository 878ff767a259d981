#include "gate/relay/relay.h"

#include "gate/relay/all_nodes.h"
#include "gate/relay/device_watch.h"
#include "gate/relay/upstream_refusal.h"
#include "gate/relay/view_sender.h"
#include "lib/base/log.h"
#include "lib/net/party_memory.h"

#include <stdlib.h>

// A relay ends, and its request stops counting against the caller's limit, only with less than this to send.
#define FINAL_BACKLOG_LIMIT (4 * KIB)

struct relay {
    struct sources *sources;
    const struct relay_events *events;
    void *owner;
    struct timer *silence; // how long either side may make no progress

    enum relay_stage stage;
    const struct permit_terms *terms;
    struct reply *reply;
    struct source *source;
    const struct remote *remote;
    bool distrusts_answer;
    bool source_has_view; // it applies the permit's view itself
    bool is_streaming;
    struct api_lookup lookup;
    struct fetch_source own_fetch;
    // Large, and so made only for a request that needs them:
    struct fetch_node *node;
    struct snapshot_reader *reader;
    struct view_sender sender;
    struct memory_use memory_use; // the view's memory
};

static void end(struct relay *relay, enum outcome outcome, const char *message)
{
    relay->events->ended(relay->owner, outcome,
                         outcome == OUTCOME_OUT_OF_MEMORY ? OUT_OF_MEMORY_MESSAGE : message);
}

static void on_source_failed(void *owner, enum outcome outcome, const char *message)
{
    struct relay *relay = owner;
    struct error error;
    if (outcomes[outcome].status == 502 || outcomes[outcome].status == 504)
        log_often("on the route %s, %s", permit_route(relay->terms)->name, message);
    error_set(&error, "%s", message);
    if (relay->terms->view.pod.len > 0 && relay->node)
        error_prefix(&error, "the pod is on the node %s", relay->node->name);
    end(relay, outcome, error.text);
}

static void fail_view(struct relay *relay, enum outcome outcome, struct error *error)
{
    if (outcome == OUTCOME_VIEW_FAILED) {
        relay->distrusts_answer = true;
        log_often("the view %s failed: %s", view_types[relay->terms->view.kind].name, error->text);
        error_prefix(error, "the upstream's answer cannot be filtered");
    }
    // A failed view ends its output with a line that no parser takes, for clients that overlook broken
    // framing.
    if (outcome == OUTCOME_VIEW_FAILED && relay->reply->status != 0)
        view_sender_send(&relay->sender, relay->reply, span_of(relay->source->age), false);
    end(relay, outcome, error->text);
}

static void note_progress(struct relay *relay)
{
    if (!relay->is_streaming)
        timer_start(relay->silence, permit_route(relay->terms)->timeout);
}

static void after_sending(struct relay *relay)
{
    // A quiet stream is a healthy one.
    if (permit_route(relay->terms)->stream && !relay->is_streaming && relay->reply->status != 0) {
        timer_stop(relay->silence);
        relay->is_streaming = true;
        relay->events->streaming(relay->owner);
    }
    if (call_backlog(relay->reply->call) > BACKLOG_LIMIT)
        relay->source->ops->pause(relay->source, true);
}

static void finish(struct relay *relay)
{
    after_sending(relay);
    if (call_backlog(relay->reply->call) < FINAL_BACKLOG_LIMIT) {
        end(relay, OUTCOME_OK, "");
        return;
    }
    relay->stage = RELAY_FLUSHING;
    timer_start(relay->silence, permit_route(relay->terms)->timeout);
}

// Whether the view is one that snapshot.h keeps. Compressing is most of its work.
static bool shares_view(const struct relay *relay)
{
    const struct view_options *view = &relay->terms->view;
    return relay->reader && relay->reader->namespace.len > 0 && view->gzip && view->pod.len == 0;
}

static void open_view(struct relay *relay, const struct head *answer)
{
    struct error error;
    enum outcome outcome = view_sender_open(&relay->sender, &relay->terms->view, answer, &error);
    if (outcome != OUTCOME_OK) {
        fail_view(relay, outcome, &error);
        return;
    }
    struct span finished = shares_view(relay) ? snapshot_reader_find_view(relay->reader) : SPAN("");
    if (finished.len > 0) {
        view_sender_send_finished(&relay->sender, relay->reply, span_of(relay->source->age), finished);
        relay->source->ops->stop(relay->source, false);
        finish(relay);
    }
}

static void pass_head_on(struct relay *relay, const struct head *answer)
{
    struct head response = ANSWER_HEAD(answer->status, answer->length);
    for (size_t i = 0; i < answer->count; i++)
        if (header_types[answer->headers[i].id].passage & PASS_DOWN)
            head_add(&response, answer->headers[i].id, answer->headers[i].value);
    if (answer->status == 101)
        head_add(&response, HEADER_UPGRADE, relay->terms->upstream.upgrade);
    if (relay->source->age[0])
        head_add(&response, HEADER_AGE, span_of(relay->source->age));
    reply_start(relay->reply, &response);
    note_progress(relay);
    after_sending(relay);
}

static void on_source_head(void *owner, const struct head *answer)
{
    struct relay *relay = owner;
    struct error error;
    bool bypasses_view = false;
    enum outcome outcome =
        relay->remote == relay->sources->kubelets->remote
            ? read_upstream_refusal(answer, relay->terms, relay->remote, &error)
            : relay->sources->api_service->ops->read_status(answer->status, &bypasses_view, &error);
    if (outcome != OUTCOME_OK) {
        end(relay, outcome, error.text);
        return;
    }
    relay->stage = answer->status == 101 ? RELAY_TUNNEL : RELAY_RELAYING;
    if (relay->terms->view.kind == VIEW_NONE || bypasses_view || relay->source_has_view)
        pass_head_on(relay, answer);
    else
        open_view(relay, answer);
}

// False if that ended the relay.
static bool pass_through_view(struct relay *relay, struct span bytes, bool is_last)
{
    struct error error;
    enum outcome outcome = view_sender_feed(&relay->sender, bytes, is_last, &error);
    if (outcome == OUTCOME_OK && !memory_use_resize(&relay->memory_use, view_sender_memory(&relay->sender)))
        outcome = OUTCOME_OUT_OF_MEMORY;
    if (outcome == OUTCOME_OK && is_last && relay->reply->status == 0 && shares_view(relay))
        snapshot_reader_keep_view(relay->reader, buf_span(&relay->sender.output));
    if (outcome == OUTCOME_OK)
        view_sender_send(&relay->sender, relay->reply, span_of(relay->source->age), is_last);
    else
        fail_view(relay, outcome, &error);
    return outcome == OUTCOME_OK;
}

static void on_source_data(void *owner, struct span bytes)
{
    struct relay *relay = owner;
    note_progress(relay);
    if (!relay->sender.view)
        reply_write(relay->reply, bytes);
    else if (!pass_through_view(relay, bytes, false))
        return;
    after_sending(relay);
}

static void on_source_end(void *owner)
{
    struct relay *relay = owner;
    if (relay->sender.view && !pass_through_view(relay, SPAN(""), true))
        return;
    finish(relay);
}

static void send_request(struct relay *relay, struct remote *remote, const struct fetch_node *node)
{
    const struct permit_terms *terms = relay->terms;
    const struct fetch request = {
        .remote = remote,
        .party = terms->payer,
        .node = node,
        .method = terms->upstream.method,
        .target = buf_span(&terms->upstream.target),
        .headers = buf_span(&terms->upstream.headers),
        .body = terms->upstream.body,
        .upgrade = terms->upstream.upgrade,
        .repeatable = terms->upstream.repeatable,
        .may_stall =
            permit_route(terms)->stream || terms->view.kind != VIEW_NONE, // all that a tenant can ask for
    };
    relay->stage = RELAY_WAITING;
    relay->remote = remote;
    note_progress(relay);
    relay->source->ops->start(relay->source, &request);
}

static void send_to_node(struct relay *relay, struct span node)
{
    const struct kubelets *kubelets = relay->sources->kubelets;
    struct error error;
    struct fetch_node found = {0};
    enum outcome outcome =
        kubelets->ops->locate(kubelets, node, relay->terms->findings->match.named_port, &found, &error);
    if (found.name[0]) {
        if ((relay->node = malloc(sizeof found)))
            *relay->node = found;
        else
            outcome = OUTCOME_OUT_OF_MEMORY;
    }
    if (outcome == OUTCOME_OK)
        send_request(relay, kubelets->remote, relay->node);
    else if (outcome == OUTCOME_UPSTREAM_FAILED)
        source_report_failure(relay->source, FAILURE_CONNECTION, error.text);
    else
        end(relay, outcome, error.text);
}

static void use_source(struct relay *relay, struct source *source)
{
    static const struct source_events events = {on_source_head, on_source_data, on_source_end,
                                                on_source_failed};
    relay->source = source;
    source->events = &events;
    source->owner = relay;
}

// These sources take the place of the plain one, which has not started.
static void send_to_api_server(struct relay *relay, const struct api_source *wanted)
{
    const struct match *match = &relay->terms->findings->match;
    struct source *source = relay->source;
    if (wanted->kind == API_WATCH_OF_DEVICES)
        source = device_watch_new(&relay->terms->view.listing);
    else if (wanted->kind == API_METRICS_OF_ALL_NODES)
        source = all_nodes_new(relay->sources->kubelets, &relay->sources->shelf,
                               match_capture(match, SPAN("namespace")), MAX(match->path->max_age, 0));
    if (!source) {
        end(relay, OUTCOME_OUT_OF_MEMORY, "");
        return;
    }
    relay->source_has_view = wanted->kind != API_ONE_ANSWER;
    use_source(relay, source);
    send_request(relay, wanted->api_server, NULL);
}

static void on_found(struct api_lookup *lookup, const struct api_source *source)
{
    struct relay *relay = CONTAINER_OF(lookup, struct relay, lookup);
    if (source->api_server) {
        send_to_api_server(relay, source);
    } else if (source->document) {
        reply_document(relay->reply, span_of(source->document));
        end(relay, OUTCOME_OK, "");
    } else {
        send_to_node(relay, source->node);
    }
}

static void on_not_found(struct api_lookup *lookup, enum outcome outcome, const char *message)
{
    end(CONTAINER_OF(lookup, struct relay, lookup), outcome, message);
}

// NULL when out of memory.
static struct source *choose_source(struct relay *relay)
{
    const struct permit_terms *terms = relay->terms;
    if (terms->upstream.max_age == NOT_SHARED)
        return fetch_source_init(&relay->own_fetch);
    if (!(relay->reader = malloc(sizeof *relay->reader)))
        return NULL;
    snapshot_reader_init(relay->reader, &relay->sources->shelf, terms->upstream.max_age,
                         permit_route(terms)->timeout);
    if (terms->view.kind == VIEW_TENANT_METRICS)
        relay->reader->namespace = terms->view.namespace;
    return &relay->reader->source;
}

void relay_start(struct relay *relay, const struct permit *permit, struct reply *reply, struct source *tunnel)
{
    const struct permit_terms *terms = permit_terms(permit);
    relay->terms = terms;
    relay->reply = reply;
    relay->is_streaming = relay->distrusts_answer = relay->source_has_view = false;
    struct source *source = tunnel ? tunnel : choose_source(relay);
    if (!source) {
        end(relay, OUTCOME_OUT_OF_MEMORY, "");
        return;
    }
    use_source(relay, source);
    memory_use_assign(&relay->memory_use, terms->payer);

    if (terms->findings->is_api_call) {
        const struct api_service *service = relay->sources->api_service;
        relay->stage = RELAY_LOCATING;
        service->ops->look_up(service, &relay->lookup, &terms->findings->match, terms->payer);
    } else {
        send_to_node(relay, terms->findings->facts.node);
    }
}

void relay_on_caller_drained(struct relay *relay)
{
    if (relay->stage == RELAY_FLUSHING) {
        end(relay, OUTCOME_OK, "");
    } else if (relay->stage == RELAY_RELAYING || relay->stage == RELAY_TUNNEL) {
        note_progress(relay);
        relay->source->ops->pause(relay->source, false);
    }
}

static void on_silence(void *context)
{
    struct relay *relay = context;
    char problem[64];
    snprintf(problem, sizeof problem, "it sent nothing for %gs",
             (double)permit_route(relay->terms)->timeout / SECOND);
    if (relay->source->ops->is_held_back(relay->source))
        note_progress(relay);
    else if (relay->reply->status != 0 && call_backlog(relay->reply->call) > 0)
        end(relay, OUTCOME_CALLER_STALLED, "the caller stopped reading");
    else
        source_report_failure(relay->source, FAILURE_TIMEOUT, problem);
}

static void on_cut(struct memory_use *memory_use)
{
    end(CONTAINER_OF(memory_use, struct relay, memory_use), OUTCOME_OUT_OF_MEMORY, "");
}

enum relay_stage relay_stage(const struct relay *relay)
{
    return relay->stage;
}

void relay_stop(struct relay *relay)
{
    relay->stage = RELAY_IDLE;
    timer_stop(relay->silence);
    if (relay->sources->api_service)
        relay->sources->api_service->ops->stop(&relay->lookup);
    if (relay->source)
        relay->source->ops->stop(relay->source, relay->distrusts_answer);
    relay->source = NULL;
    memory_use_release(&relay->memory_use);
}

void relay_clear(struct relay *relay)
{
    view_sender_close(&relay->sender);
    free(relay->node);
    free(relay->reader);
    relay->node = NULL;
    relay->reader = NULL;
}

struct relay *relay_new(struct sources *sources, const struct relay_events *events, void *owner)
{
    struct relay *relay = malloc(sizeof *relay);
    if (!relay)
        return NULL;
    *relay = (struct relay){.sources = sources,
                            .lookup = {.found = on_found, .failed = on_not_found},
                            .events = events,
                            .owner = owner,
                            .memory_use.cut = on_cut};
    if ((relay->silence = timer_new(on_silence, relay)))
        return relay;
    free(relay);
    return NULL;
}

void relay_free(struct relay *relay)
{
    if (relay)
        timer_free(relay->silence);
    free(relay);
}
