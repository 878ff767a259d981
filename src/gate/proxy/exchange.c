#include "gate/proxy/exchange.h"

#include "gate/admission/admission.h"
#include "gate/proxy/comparison.h"
#include "gate/proxy/recheck.h"
#include "gate/proxy/trail.h"
#include "gate/relay/relay.h"
#include "gate/relay/tunnel.h"
#include "lib/base/log.h"
#include "lib/formats/exec_status.h"
#include "lib/net/party_memory.h"

#include <stdlib.h>

#define SPARE_LIMIT 64
// The exchange, its relay and their timers, without the admission.
#define EXCHANGE_SIZE (3 * KIB)
#define AUDIT_TIMEOUT (2 * SECOND)

enum exchange_stage {
    ADMITTING,
    COMPARING,
    AUDITING,
    READING_BODY,
    RELAYING,
    CLOSING,
    ENDED,
};

// What the last event of a recorded session needs once its call is gone.
struct closing {
    struct kept_call call;
    struct error message;
};

struct exchange {
    struct exchanges *all;
    struct link link; // among the open or the spare ones
    enum exchange_stage stage;
    struct admission *admission;
    struct comparison *comparison; // only under --observe-only
    const char *would_refuse;
    struct audit_receipt receipt;
    struct timer *audit_deadline;
    struct relay *relay;
    struct recheck recheck;
    struct tunnel *tunnel;   // or NULL
    struct closing *closing; // made in advance, if the tunnel is recorded
    bool is_accepted;
    struct ending ending;
    struct reply reply;
    bool is_streaming;
    struct memory_use memory_use;
    struct task release;
};

static struct trail trail_of(const struct exchange *exchange)
{
    const struct permit *permit = admission_permit(exchange->admission);
    return (struct trail){
        .reply = &exchange->reply,
        .findings = admission_findings(exchange->admission),
        .permit = permit,
        .is_accepted = exchange->is_accepted,
        .would_refuse = exchange->would_refuse,
        .is_recorded = permit && permit_terms(permit)->upstream.recorded,
    };
}

static const struct permit_terms *terms_of(const struct exchange *exchange)
{
    return permit_terms(admission_permit(exchange->admission));
}

// As audit events and the log name it.
static const char *phase_of(const struct exchange *exchange)
{
    static const char *const admitting[] = {
        [ADMISSION_READING] = "reading",         [ADMISSION_AUTHENTICATING] = "authenticating",
        [ADMISSION_AUTHORIZING] = "authorizing", [ADMISSION_NAMING] = "authorizing",
        [ADMISSION_PERMITTED] = "authorizing",
    };
    static const char *const relaying[] = {
        [RELAY_IDLE] = "waiting",      [RELAY_LOCATING] = "waiting", [RELAY_WAITING] = "waiting",
        [RELAY_RELAYING] = "relaying", [RELAY_TUNNEL] = "tunnel",    [RELAY_FLUSHING] = "flushing",
    };
    if (exchange->stage == ADMITTING || exchange->stage == COMPARING)
        return admitting[admission_findings(exchange->admission)->stage];
    if (exchange->stage == READING_BODY)
        return admitting[ADMISSION_READING];
    return exchange->stage != RELAYING ? "auditing" : relaying[relay_stage(exchange->relay)];
}

static struct route_stats *stats_of(const struct exchange *exchange)
{
    return stats_for(&exchange->all->gate->stats, admission_findings(exchange->admission)->match.route);
}

static void write_last_event(struct exchange *exchange)
{
    struct trail trail = trail_of(exchange);
    trail_record_end(exchange->all->gate->audit, &trail, &exchange->ending);
    exchange->reply.stats->ended[exchange->ending.outcome]++;
    exchange->stage = ENDED;
    loop_defer(&exchange->release);
}

static void begin_closing(struct exchange *exchange)
{
    struct closing *closing = exchange->closing;
    call_keep(exchange->reply.call, &closing->call);
    exchange->reply.call = &closing->call.call;
    error_set(&closing->message, "%.*s", SPAN_ARG(exchange->ending.message));
    exchange->ending.message = span_of(closing->message.text);
    exchange->stage = CLOSING;
}

static void on_recorded(void *owner, const struct recording_note *note, bool failed)
{
    struct exchange *exchange = owner;
    struct ending *ending = &exchange->ending;
    if (failed && (ending->outcome == OUTCOME_OK || ending->outcome == OUTCOME_CALLER_LEFT)) {
        ending->outcome = OUTCOME_RECORDING_FAILED;
        ending->message = note->problem;
    }
    ending->recording = note;
    write_last_event(exchange);
}

// Every exchange ends here. Unless the outcome is OK, it refuses the call, or breaks off an answer that has
// begun.
static void end(void *owner, enum outcome outcome, const char *message)
{
    struct exchange *exchange = owner;
    struct gate *gate = exchange->all->gate;
    struct reply *reply = &exchange->reply;
    struct call *call = reply->call;
    const struct findings *findings = admission_findings(exchange->admission);
    bool has_begun = reply->status != 0;
    bool refuses = !has_begun && outcome != OUTCOME_CALLER_LEFT && outcome != OUTCOME_CALLER_STALLED;
    if (exchange->stage == ADMITTING)
        reply->stats = stats_of(exchange);
    if (refuses)
        reply_refusal(reply, outcome, span_of(message),
                      (struct advice){findings->match.other_methods, findings->is_api_call,
                                      gate->admitter.limiter.per_second});
    exchange->ending = (struct ending){
        .outcome = exchange->tunnel ? tunnel_close(exchange->tunnel, outcome, message) : outcome,
        .phase = phase_of(exchange),
        .micros = clock_wall_micros(),
        .message = span_of(message),
        .has_begun = has_begun,
        .exit_code = exchange->tunnel ? tunnel_exit_code(exchange->tunnel) : EXIT_CODE_UNKNOWN,
    };
    if (exchange->closing)
        begin_closing(exchange);
    else
        write_last_event(exchange);

    reply->stats->forwarding -= exchange->is_accepted;
    reply->stats->streams -= exchange->is_streaming;
    gate->stats.open_requests--;
    list_remove(&exchange->link);
    timer_stop(exchange->audit_deadline);
    audit_receipt_cancel(&exchange->receipt);
    relay_stop(exchange->relay);
    recheck_stop(&exchange->recheck);
    comparison_cancel(exchange->comparison);
    admission_cancel(exchange->admission);
    memory_use_release(&exchange->memory_use);
    // A tunnel says in its own frames that it was cut, and those must arrive.
    call_end(call, outcome == OUTCOME_OK || refuses || reply->status == 101);
}

static void on_cut(struct memory_use *memory_use)
{
    end(CONTAINER_OF(memory_use, struct exchange, memory_use), OUTCOME_OUT_OF_MEMORY, OUT_OF_MEMORY_MESSAGE);
}

// Has the party pay for the exchange. A permit brings a recheck of the same size. False if that ended it.
static bool pay(struct exchange *exchange)
{
    size_t admissions = admission_permit(exchange->admission) ? 2 : 1;
    bool paid = memory_use_resize(&exchange->memory_use,
                                  EXCHANGE_SIZE + admissions * admission_memory(exchange->admission));
    if (!paid)
        on_cut(&exchange->memory_use);
    return paid;
}

static void on_revoked(struct recheck *recheck, const char *message)
{
    end(CONTAINER_OF(recheck, struct exchange, recheck), OUTCOME_REVOKED, message);
}

static void recheck_all(struct task *task)
{
    LIST_EACH (link, &CONTAINER_OF(task, struct exchanges, recheck_all)->open)
        recheck_after_reload(&CONTAINER_OF(link, struct exchange, link)->recheck);
}

// From the permit to the relay

// False if that ended the exchange.
static bool open_tunnel(struct exchange *exchange)
{
    const struct permit_terms *terms = terms_of(exchange);
    if (!(exchange->tunnel = tunnel_new(terms, &exchange->reply))) {
        on_cut(&exchange->memory_use);
        return false;
    }
    if (!terms->upstream.recorded)
        return true;
    struct trail trail = trail_of(exchange);
    struct verb_text verb;
    struct audit_event event;
    struct error error = {OUT_OF_MEMORY_MESSAGE};
    trail_describe(&trail, STAGE_REQUEST_RECEIVED, &verb, &event);
    struct closing *closing = calloc(1, sizeof *closing);
    if (closing && tunnel_record(exchange->tunnel, exchange->all->gate->recorder, &event, on_recorded,
                                 exchange, &error)) {
        exchange->closing = closing;
        return true;
    }
    free(closing);
    end(exchange, OUTCOME_RECORDING_FAILED, error.text);
    return false;
}

static void start_relay(struct exchange *exchange)
{
    if (exchange->reply.call->request.lacks_body) {
        exchange->stage = READING_BODY;
        call_read_body(exchange->reply.call);
        return;
    }
    if (terms_of(exchange)->upstream.upgrade.len > 0 && !open_tunnel(exchange))
        return;
    exchange->stage = RELAYING;
    timer_stop(exchange->audit_deadline);
    recheck_watch(&exchange->recheck, exchange->admission);
    relay_start(exchange->relay, admission_permit(exchange->admission), &exchange->reply,
                exchange->tunnel ? tunnel_source(exchange->tunnel) : NULL);
}

static void on_audited(struct audit_receipt *receipt, bool written)
{
    struct exchange *exchange = CONTAINER_OF(receipt, struct exchange, receipt);
    struct error error;
    if (written) {
        start_relay(exchange);
        return;
    }
    if (receipt->over_share) {
        party_note_shed(terms_of(exchange)->payer, RESOURCE_REQUESTS);
        end(exchange, OUTCOME_RATE_LIMITED, "your share of the sensitive audit log is used up; try later");
        return;
    }
    error_set(&error, "the route %s must be audited first, and its event could not be written; try again",
              permit_route(terms_of(exchange))->name);
    end(exchange, OUTCOME_AUDIT_UNAVAILABLE, error.text);
}

// It waits for no audit sink, since an observing gate must not stand in the way.
static void on_compared(void *owner, const char *would_refuse)
{
    struct exchange *exchange = owner;
    exchange->would_refuse = would_refuse;
    exchange->reply.stats->would_refuse += would_refuse != NULL;
    if (permit_route(terms_of(exchange))->sensitive) {
        struct trail trail = trail_of(exchange);
        trail_record_unawaited(exchange->all->gate->audit, &trail, STAGE_REQUEST_RECEIVED);
    }
    start_relay(exchange);
}

static void compare(struct exchange *exchange, const struct permit *permit)
{
    exchange->stage = COMPARING;
    if ((exchange->comparison = comparison_new(&exchange->all->gate->admitter, on_compared, exchange)))
        comparison_start(exchange->comparison, permit);
    else
        on_cut(&exchange->memory_use);
}

static void on_permitted(void *owner, const struct permit *permit)
{
    struct exchange *exchange = owner;
    const struct permit_terms *terms = permit_terms(permit);
    const struct route *route = permit_route(terms);
    struct route_stats *stats = exchange->reply.stats = stats_of(exchange);
    stats->legacy +=
        terms->grant && terms->grant->legacy && !admission_findings(exchange->admission)->nodes_proxy_is_due;
    stats->stale += admission_findings(exchange->admission)->stale;
    if (!pay(exchange))
        return;
    if (route->max_concurrent > 0 && stats->forwarding >= route->max_concurrent) {
        struct error error;
        error_set(&error, "the route %s takes %zu requests at a time; try again", route->name,
                  route->max_concurrent);
        end(exchange, OUTCOME_TOO_MANY_OPEN, error.text);
        return;
    }
    stats->forwarding++;
    exchange->is_accepted = true;
    if (route->is_observe_only) {
        compare(exchange, permit);
        return;
    }
    if (!route->sensitive) {
        start_relay(exchange);
        return;
    }
    struct trail trail = trail_of(exchange);
    exchange->stage = AUDITING;
    exchange->receipt = (struct audit_receipt){.done = on_audited};
    timer_start(exchange->audit_deadline, AUDIT_TIMEOUT);
    trail_record_awaited(exchange->all->gate->audit, &trail, &exchange->receipt);
}

static void on_identified(void *owner)
{
    struct exchange *exchange = owner;
    const struct findings *findings = admission_findings(exchange->admission);
    memory_use_assign(&exchange->memory_use, findings->party);
    call_assign(exchange->reply.call, findings->party);
    call_assign_connection(exchange->reply.call, findings->is_api_server ? NULL : findings->party);
}

static void on_streaming(void *owner)
{
    struct exchange *exchange = owner;
    struct trail trail = trail_of(exchange);
    exchange->is_streaming = true;
    exchange->reply.stats->streams++;
    trail_record_unawaited(exchange->all->gate->audit, &trail, STAGE_RESPONSE_STARTED);
}

static void on_audit_deadline(void *context)
{
    struct exchange *exchange = context;
    on_audited(&exchange->receipt, false);
}

// Events of the call

static void on_caller_drained(void *owner)
{
    struct exchange *exchange = owner;
    relay_on_caller_drained(exchange->relay);
}

static void on_caller_data(void *owner, struct span bytes)
{
    struct exchange *exchange = owner;
    tunnel_take_input(exchange->tunnel, bytes);
}

static void on_caller_body(void *owner)
{
    struct exchange *exchange = owner;
    const struct refusal *refusal = &exchange->reply.call->request.refusal;
    if (refusal->outcome != OUTCOME_OK) {
        end(exchange, refusal->outcome, refusal->detail ? refusal->detail : OUT_OF_MEMORY_MESSAGE);
        return;
    }
    admission_take_body(exchange->admission);
    start_relay(exchange);
}

static void on_caller_gone(void *owner, enum outcome why)
{
    struct exchange *exchange = owner;
    const struct reply *reply = &exchange->reply;
    const struct identity *identity = admission_findings(exchange->admission)->identity;
    if (why == OUTCOME_CALLER_LEFT && reply->status == 0)
        log_often("%s at %s left after %lld ms, in the phase %s of the route %s",
                  identity ? identity->username : "a caller", reply->call->peer->ip,
                  (long long)(clock_monotonic_micros() - reply->started_micros) / 1000, phase_of(exchange),
                  stats_of(exchange)->name);
    end(exchange, why,
        why == OUTCOME_SHUTDOWN        ? "the gate is shutting down; try again"
        : why == OUTCOME_OUT_OF_MEMORY ? OUT_OF_MEMORY_MESSAGE
                                       : "the connection was closed");
}

// Making and freeing

static void destroy(struct exchange *exchange)
{
    recheck_free(&exchange->recheck);
    relay_free(exchange->relay);
    admission_free(exchange->admission);
    timer_free(exchange->audit_deadline);
    free(exchange);
}

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    relay_clear(exchange->relay);
    tunnel_free(exchange->tunnel);
    exchange->tunnel = NULL;
    if (exchange->closing)
        request_free(&exchange->closing->call.call.request);
    free(exchange->closing);
    exchange->closing = NULL;
    recheck_clear(&exchange->recheck);
    comparison_free(exchange->comparison);
    exchange->comparison = NULL;
    admission_clear(exchange->admission);
    if (exchange->all->spare.count < SPARE_LIMIT && !exchange->all->is_exiting)
        list_append(&exchange->all->spare, &exchange->link);
    else
        destroy(exchange);
}

static struct exchange *reuse_or_make(struct exchanges *all)
{
    static const struct admission_events admission_events = {on_identified, on_permitted, end};
    static const struct relay_events relay_events = {on_streaming, end};
    if (all->spare.last)
        return CONTAINER_OF(all->spare.last, struct exchange, link);
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .all = all,
        .admission = admission_new(&all->gate->admitter, &admission_events, exchange),
        .relay = relay_new(&all->gate->sources, &relay_events, exchange),
        .audit_deadline = timer_new(on_audit_deadline, exchange),
        .memory_use.cut = on_cut,
        .release.run = release,
    };
    if (recheck_init(&exchange->recheck, &all->gate->admitter, on_revoked) && exchange->admission &&
        exchange->relay && exchange->audit_deadline)
        return exchange;
    destroy(exchange);
    return NULL;
}

static void refuse_for_memory(struct gate *gate, struct call *call)
{
    struct reply reply;
    reply_init(&reply, call, stats_for(&gate->stats, NULL));
    reply_refusal(&reply, OUTCOME_OUT_OF_MEMORY, SPAN(OUT_OF_MEMORY_MESSAGE), (struct advice){0});
    trail_record_end(gate->audit, &(struct trail){.reply = &reply, .findings = &(struct findings){0}},
                     &(struct ending){.outcome = OUTCOME_OUT_OF_MEMORY,
                                      .phase = "reading",
                                      .message = SPAN(OUT_OF_MEMORY_MESSAGE),
                                      .exit_code = EXIT_CODE_UNKNOWN});
    reply.stats->ended[OUTCOME_OUT_OF_MEMORY]++;
    call_end(call, true);
}

void exchanges_take_call(void *context, struct call *call)
{
    static const struct call_events events = {on_caller_drained, on_caller_data, on_caller_gone,
                                              on_caller_body};
    struct exchanges *all = context;
    struct exchange *exchange = reuse_or_make(all);
    if (!exchange) {
        refuse_for_memory(all->gate, call);
        return;
    }
    list_append(&all->open, &exchange->link);
    all->gate->stats.open_requests++;
    memory_use_assign(&exchange->memory_use, call_party(call));
    exchange->stage = ADMITTING;
    exchange->is_accepted = exchange->is_streaming = false;
    exchange->would_refuse = NULL;
    reply_init(&exchange->reply, call, NULL);
    call->events = &events;
    call->owner = exchange;

    struct peer *peer = call->peer;
    const struct credentials credentials = {
        .leaf = peer->leaf,
        .chain = peer->chain,
        .proof = &peer->proof,
        .address = peer->address_party,
        .payer = call_party(call),
        .audit_id = exchange->reply.id,
    };
    admission_start(exchange->admission, &call->request, &credentials, peer->local);
    // Admission may have ended the exchange already, but its memory lasts until `release`.
    if (exchange->stage == ADMITTING)
        pay(exchange);
}

void exchanges_init(struct exchanges *exchanges, struct gate *gate)
{
    exchanges->gate = gate;
    exchanges->recheck_all.run = recheck_all;
    gate->policy_changed = &exchanges->recheck_all;
}

void exchanges_free(struct exchanges *exchanges)
{
    exchanges->is_exiting = true;
    loop_run_deferred();
    for (struct link *link; (link = list_pop(&exchanges->spare));)
        destroy(CONTAINER_OF(link, struct exchange, link));
}
