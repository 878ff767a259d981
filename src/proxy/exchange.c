#include "proxy/exchange.h"

#include "admission/admission.h"
#include "base/log.h"
#include "net/party_memory.h"
#include "proxy/trail.h"
#include "relay/relay.h"

#include <stdlib.h>

#define SPARE_LIMIT 64
// The exchange, its relay and their timers, without the admission.
#define EXCHANGE_SIZE (3 * KIB)
#define AUDIT_TIMEOUT (2 * SECOND)
#define SHORTEST_RECHECK_INTERVAL (SECOND / 2)
#define OUTAGE_RECHECK_INTERVAL (2 * SECOND)

enum exchange_stage {
    ADMITTING,
    AUDITING,
    RELAYING,
    ENDED,
};

struct exchange {
    struct exchanges *all;
    struct link link; // among the open or the spare ones
    enum exchange_stage stage;
    struct admission *admission;
    struct admission *recheck; // made when it is first needed
    struct relay *relay;
    struct reply reply;
    struct audit_receipt receipt;
    struct timer *timer; // while AUDITING its deadline, and while RELAYING the next recheck
    struct holding holding;
    bool is_streaming;
    struct task release;
};

static struct trail trail_of(const struct exchange *exchange)
{
    return (struct trail){&exchange->reply, admission_findings(exchange->admission),
                          admission_permit(exchange->admission)};
}

static const struct permit_terms *terms_of(const struct exchange *exchange)
{
    return permit_terms(admission_permit(exchange->admission));
}

// As audit events and the log name it.
static const char *phase_of(const struct exchange *exchange)
{
    static const char *const admitting[] = {
        [ADMISSION_READING] = "reading",
        [ADMISSION_AUTHENTICATING] = "authenticating",
        [ADMISSION_AUTHORIZING] = "authorizing",
        [ADMISSION_PERMITTED] = "authorizing",
    };
    static const char *const relaying[] = {
        [RELAY_IDLE] = "waiting",  [RELAY_WAITING] = "waiting",   [RELAY_RELAYING] = "relaying",
        [RELAY_TUNNEL] = "tunnel", [RELAY_FLUSHING] = "flushing",
    };
    if (exchange->stage == ADMITTING)
        return admitting[admission_findings(exchange->admission)->stage];
    return exchange->stage == AUDITING ? "auditing" : relaying[relay_stage(exchange->relay)];
}

static struct route_stats *stats_of(const struct exchange *exchange)
{
    return stats_for(&exchange->all->gate->stats, admission_findings(exchange->admission)->match.route);
}

// Every exchange ends here. Unless the outcome is OK, it refuses the call, or breaks off an answer that has
// begun.
static void end(void *owner, enum outcome outcome, const char *message)
{
    struct exchange *exchange = owner;
    struct gate *gate = exchange->all->gate;
    struct reply *reply = &exchange->reply;
    struct trail trail = trail_of(exchange);
    bool has_begun = reply->status != 0;
    bool refuses = !has_begun && outcome != OUTCOME_CALLER_LEFT && outcome != OUTCOME_CALLER_STALLED;
    if (exchange->stage == ADMITTING)
        reply->stats = stats_of(exchange);
    if (refuses)
        reply_refusal(
            reply, outcome, span_of(message),
            (struct advice){trail.findings->match.other_methods, gate->admitter.limiter.per_second});
    trail_record_end(gate->audit, &trail, outcome, phase_of(exchange), span_of(has_begun ? NULL : message));

    reply->stats->ended[outcome]++;
    reply->stats->forwarding -= exchange->stage != ADMITTING;
    reply->stats->streams -= exchange->is_streaming;
    gate->stats.open_requests--;

    exchange->stage = ENDED;
    list_remove(&exchange->link);
    timer_stop(exchange->timer);
    audit_receipt_cancel(&exchange->receipt);
    relay_stop(exchange->relay);
    admission_cancel(exchange->recheck);
    admission_cancel(exchange->admission);
    holding_release(&exchange->holding);
    call_end(reply->call, outcome == OUTCOME_OK || refuses);
    loop_defer(&exchange->release);
}

static void on_cut(struct holding *holding)
{
    end(CONTAINER_OF(holding, struct exchange, holding), OUTCOME_OUT_OF_MEMORY, OUT_OF_MEMORY_MESSAGE);
}

// Has the party pay for the exchange. A permit brings a recheck of the same size. False if that ended it.
static bool pay(struct exchange *exchange)
{
    size_t admissions = admission_permit(exchange->admission) ? 2 : 1;
    bool paid = holding_resize(&exchange->holding,
                               EXCHANGE_SIZE + admissions * admission_memory(exchange->admission));
    if (!paid)
        on_cut(&exchange->holding);
    return paid;
}

// Rechecking

static void schedule_recheck(struct exchange *exchange, const struct admission *latest)
{
    int64_t due = permit_terms(admission_permit(latest))->expires - RECHECK_LEAD - loop_now();
    bool is_outdated = terms_of(exchange)->route->stream &&
                       admission_findings(latest)->policy != exchange->all->gate->admitter.policy;
    timer_start(exchange->timer, is_outdated ? 0 : MAX(due, SHORTEST_RECHECK_INTERVAL));
}

static void on_recheck_refused(void *owner, enum outcome outcome, const char *message)
{
    (void)message;
    struct exchange *exchange = owner;
    const struct permit_terms *terms = terms_of(exchange);
    if (outcome == OUTCOME_NO_VERDICT || outcome == OUTCOME_OUT_OF_MEMORY) {
        // With jitter, so that all streams do not come back at once.
        timer_start(exchange->timer,
                    OUTAGE_RECHECK_INTERVAL + (int64_t)(random_bits() % OUTAGE_RECHECK_INTERVAL));
        return;
    }
    struct error error;
    error_set(&error, "%.256s lost the right to the route %s", terms->identity->username, terms->route->name);
    log_often("ended a request of %s on the route %s: its right was revoked", terms->identity->username,
              terms->route->name);
    end(exchange, OUTCOME_REVOKED, error.text);
}

// A caller who may now see all can keep its view. Any other change of view ends the answer.
static void on_recheck_permitted(void *owner, const struct permit *permit)
{
    struct exchange *exchange = owner;
    enum view_kind view = permit_terms(permit)->view.kind;
    if (view == VIEW_NONE || view == terms_of(exchange)->view.kind)
        schedule_recheck(exchange, exchange->recheck);
    else
        on_recheck_refused(exchange, OUTCOME_FORBIDDEN, "");
}

static void recheck(struct exchange *exchange)
{
    static const struct admission_events events = {.permitted = on_recheck_permitted,
                                                   .refused = on_recheck_refused};
    if (!exchange->recheck)
        exchange->recheck = admission_new(&exchange->all->gate->admitter, &events, exchange);
    admission_clear(exchange->recheck);
    if (exchange->recheck)
        admission_recheck(exchange->recheck, admission_permit(exchange->admission));
    else
        on_recheck_refused(exchange, OUTCOME_OUT_OF_MEMORY, "");
}

// An ordinary request is about to end anyway, and may finish under the policy that admitted it.
static void recheck_all(struct task *task)
{
    LIST_EACH (link, &CONTAINER_OF(task, struct exchanges, recheck_all)->open) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        if (exchange->stage == RELAYING && terms_of(exchange)->route->stream)
            timer_start(exchange->timer, 0);
    }
}

// From the permit to the relay

static void start_relay(struct exchange *exchange)
{
    exchange->stage = RELAYING;
    schedule_recheck(exchange, exchange->admission);
    relay_start(exchange->relay, admission_permit(exchange->admission), &exchange->reply);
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
        party_note_shed(terms_of(exchange)->party, RESOURCE_REQUESTS);
        end(exchange, OUTCOME_RATE_LIMITED, "your share of the sensitive audit log is used up; try later");
        return;
    }
    error_set(&error, "the route %s must be audited first, and its event could not be written; try again",
              terms_of(exchange)->route->name);
    end(exchange, OUTCOME_AUDIT_UNAVAILABLE, error.text);
}

static void on_permitted(void *owner, const struct permit *permit)
{
    struct exchange *exchange = owner;
    const struct permit_terms *terms = permit_terms(permit);
    const struct route *route = terms->route;
    struct route_stats *stats = exchange->reply.stats = stats_of(exchange);
    stats->legacy += terms->grant && terms->grant->legacy;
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
    if (!route->sensitive) {
        start_relay(exchange);
        return;
    }
    struct trail trail = trail_of(exchange);
    exchange->stage = AUDITING;
    exchange->receipt = (struct audit_receipt){.done = on_audited};
    timer_start(exchange->timer, AUDIT_TIMEOUT);
    trail_record_first(exchange->all->gate->audit, &trail, &exchange->receipt);
}

static void on_identified(void *owner)
{
    struct exchange *exchange = owner;
    const struct findings *findings = admission_findings(exchange->admission);
    holding_assign(&exchange->holding, findings->party);
    call_assign(exchange->reply.call, findings->party);
    call_assign_connection(exchange->reply.call, findings->is_api_server ? NULL : findings->party);
}

static void on_streaming(void *owner)
{
    struct exchange *exchange = owner;
    struct trail trail = trail_of(exchange);
    exchange->is_streaming = true;
    exchange->reply.stats->streams++;
    trail_record_stream_start(exchange->all->gate->audit, &trail);
}

static void on_timer(void *context)
{
    struct exchange *exchange = context;
    if (exchange->stage == AUDITING)
        on_audited(&exchange->receipt, false);
    else
        recheck(exchange);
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
    relay_on_caller_data(exchange->relay, bytes);
}

static void on_caller_gone(void *owner, enum outcome why)
{
    struct exchange *exchange = owner;
    const struct reply *reply = &exchange->reply;
    const struct identity *identity = admission_findings(exchange->admission)->identity;
    if (why == OUTCOME_CALLER_LEFT)
        relay_on_caller_left(exchange->relay);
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
    relay_free(exchange->relay);
    admission_free(exchange->admission);
    timer_free(exchange->timer);
    free(exchange);
}

static void release(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, release);
    relay_clear(exchange->relay);
    admission_free(exchange->recheck);
    exchange->recheck = NULL;
    admission_clear(exchange->admission);
    if (exchange->all->spare.count < SPARE_LIMIT)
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
        .relay = relay_new(all->gate->kubelets, &all->gate->shelf, &relay_events, exchange),
        .timer = timer_new(on_timer, exchange),
        .holding.cut = on_cut,
        .release.run = release,
    };
    if (exchange->admission && exchange->relay && exchange->timer)
        return exchange;
    destroy(exchange);
    return NULL;
}

static void refuse_for_memory(struct gate *gate, struct call *call)
{
    struct reply reply;
    reply_init(&reply, call, stats_for(&gate->stats, NULL));
    reply_refusal(&reply, OUTCOME_OUT_OF_MEMORY, SPAN(OUT_OF_MEMORY_MESSAGE), (struct advice){0});
    trail_record_end(gate->audit, &(struct trail){&reply, &(struct findings){0}, NULL}, OUTCOME_OUT_OF_MEMORY,
                     "reading", SPAN(OUT_OF_MEMORY_MESSAGE));
    reply.stats->ended[OUTCOME_OUT_OF_MEMORY]++;
    call_end(call, true);
}

void exchanges_take_call(void *context, struct call *call)
{
    static const struct call_events events = {on_caller_drained, on_caller_data, on_caller_gone};
    struct exchanges *all = context;
    struct exchange *exchange = reuse_or_make(all);
    if (!exchange) {
        refuse_for_memory(all->gate, call);
        return;
    }
    list_append(&all->open, &exchange->link);
    all->gate->stats.open_requests++;
    holding_assign(&exchange->holding, call_party(call));
    exchange->stage = ADMITTING;
    exchange->is_streaming = false;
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
    };
    admission_start(exchange->admission, &call->request, &credentials, peer->local);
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
    loop_run_deferred();
    for (struct link *link; (link = list_pop(&exchanges->spare));)
        destroy(CONTAINER_OF(link, struct exchange, link));
}
