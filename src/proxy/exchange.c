// match -> authenticate -> admit -> authorize -> audit a sensitive route -> forward -> end
//
// A step either calls the next, or ends the exchange. An exchange that has ended stays readable until the
// loop's deferred tasks run.
#include "proxy/exchange.h"

#include "base/log.h"

#include <stdarg.h>

// So that the 503 leaves within the budget, not just after it.
#define BUDGET_MARGIN 50
#define AUDIT_TIMEOUT (2 * SECOND)
#define MESSAGE_SIZE (2 * KIB)

static void authenticate(struct exchange *exchange);
static void admit(struct exchange *exchange, const struct identity *identity);
static void authorize(struct exchange *exchange);
static void proceed(struct exchange *exchange);
static void on_caller_gone(void *owner, enum outcome why);

// A page in a browser can reach loopback through a name of its own.
static bool names_local_host(const struct request *request)
{
    struct span host, port;
    char text[INET6_ADDRSTRLEN];
    struct address address;
    return host_port_split(head_get(&request->head, HEADER_HOST), &host, &port) &&
           (span_equal_fold(host, SPAN("localhost")) ||
            (span_to_string(host, text, sizeof text) && address_from_ip(text, 0, &address) &&
             address_is_loopback(&address)));
}

void gate_take_call(void *context, struct call *call)
{
    static const struct call_events events = {forward_on_drained, forward_on_tunnel_data, on_caller_gone};
    struct gate *gate = context;
    struct request *request = &call->request;
    struct exchange *exchange = exchange_new(gate, call);
    if (!exchange) {
        reply_out_of_memory(gate, call);
        return;
    }
    call->events = &events;
    call->owner = exchange;
    gate->stats.open_requests++;
    timer_start(exchange->kit.deadline, VERDICT_BUDGET - BUDGET_MARGIN);

    if (request->refusal.outcome == OUTCOME_OK && call->peer->local && !names_local_host(request))
        refuse(&request->refusal, OUTCOME_BAD_REQUEST,
               "on the local listener, Host must be localhost or a loopback address");
    if (request->refusal.outcome != OUTCOME_OK ||
        !path_parse(&exchange->kit.path, request->path, &request->refusal)) {
        exchange_fail(exchange, request->refusal.outcome, "%s",
                      request->refusal.detail ? request->refusal.detail : "try again");
        return;
    }

    exchange->match = policy_match(exchange->policy, request->head.method, &exchange->kit.path);
    exchange->stats = stats_for(&gate->stats, exchange->match.route);
    if (gate->options->gateway)
        exchange->facts.node = exchange->match.named_node;
    if (exchange->match.route && exchange->match.route->anonymous)
        admit(exchange, gate->anonymous);
    else if (call->peer->local)
        admit(exchange, gate->local_user);
    else
        authenticate(exchange);
}

static bool may_be_stale(const struct route *route)
{
    return route && route->node_scoped && !route->sensitive;
}

static void on_authenticated(struct authentication *authentication)
{
    struct exchange *exchange = CONTAINER_OF(authentication, struct exchange, authentication);
    const char *reason = buf_string(&authentication->reason);
    if (authentication->outcome == OUTCOME_OK)
        admit(exchange, authentication->identity);
    else if (authentication->outcome == OUTCOME_NO_VERDICT)
        exchange_fail(exchange, OUTCOME_NO_VERDICT,
                      "no verdict on the token from the API server (%s); try again", reason);
    else if (authentication->outcome == OUTCOME_UNAUTHENTICATED)
        exchange_fail(exchange, OUTCOME_UNAUTHENTICATED, "%s", reason);
    else
        exchange_fail_memory(exchange);
}

static void authenticate(struct exchange *exchange)
{
    const struct route *route = exchange->match.route;
    exchange->phase = PHASE_AUTHENTICATING;
    exchange->authentication = (struct authentication){
        .authenticator = exchange->gate->authenticator,
        .call = exchange->call,
        .live = route && route->sensitive && !gate_route_barrier(exchange->gate, route),
        .may_be_stale = may_be_stale(route),
        .done = on_authenticated,
    };
    authentication_start(&exchange->authentication);
}

static bool within_caller_limits(struct exchange *exchange)
{
    struct gate *gate = exchange->gate;
    const struct identity *identity = exchange->identity;
    const struct digest *key = identity == gate->anonymous ? &exchange->call->peer->key : &identity->name_key;
    enum outcome outcome = limiter_enter(&gate->limiter, key, loop_now(), &exchange->caller);
    if (outcome == OUTCOME_TOO_MANY_OPEN)
        exchange_fail(exchange, outcome, "%s has %zu requests open; wait for one to end", identity->username,
                      gate->limiter.max_open);
    else if (outcome == OUTCOME_RATE_LIMITED)
        exchange_fail(exchange, outcome, "%s may send %g requests a second; slow down", identity->username,
                      gate->limiter.per_second);
    else if (outcome != OUTCOME_OK)
        exchange_fail_memory(exchange);
    return outcome == OUTCOME_OK;
}

static bool has_route(struct exchange *exchange)
{
    const struct match *match = &exchange->match;
    if (exchange->gate->options->gateway && match->named_node.len == 0)
        exchange_fail(exchange, OUTCOME_NO_ROUTE,
                      "this is a gateway; start the path with /api/v1/nodes/NODE/proxy");
    else if (match->named_node.len > 0 && !span_equal(match->named_node, exchange->facts.node))
        exchange_fail(exchange, OUTCOME_UNKNOWN_NODE,
                      "this gate serves only its own node; ask that node's gate, or a gateway");
    else if (!match->route && match->other_methods != 0)
        exchange_fail(exchange, OUTCOME_WRONG_METHOD, "use one of the methods in the Allow header");
    else if (!match->route)
        exchange_fail(exchange, OUTCOME_NO_ROUTE,
                      "no route has this path; check its spelling, and that its names are valid");
    return exchange->phase != PHASE_ENDED;
}

// Whether the API server may be relaying a call to nodes/proxy. It marks none that merely mentions an
// upgrade.
static bool may_be_relayed(const struct request *request, const struct route *route)
{
    struct entries entries = {.head = &request->head, .id = HEADER_CONNECTION};
    for (struct span entry; !route->upgrade && entries_next(&entries, &entry);)
        if (span_contains_fold(entry, SPAN("upgrade")))
            return true;
    return head_has(&request->head, HEADER_FORWARDED_URI);
}

// What no grant can overrule.
static bool route_takes_request(struct exchange *exchange)
{
    const struct route *route = exchange->match.route;
    const struct request *request = &exchange->call->request;
    const char *user = exchange->identity->username;
    const char *barrier = gate_route_barrier(exchange->gate, route);
    if (!barrier && route->sensitive && exchange->call->peer->local)
        barrier = "the local listener serves no sensitive route";

    if (barrier)
        exchange_fail(exchange, OUTCOME_ROUTE_OFF, "no permission lets %s use the route %s: %s", user,
                      route->name, barrier);
    else if (route->sensitive && may_be_relayed(request, route))
        exchange_fail(exchange, OUTCOME_FORBIDDEN,
                      "%s may not relay the route %s through nodes/proxy; call it directly", user,
                      route->name);
    else if (!route->allows_body && request->body.len > 0)
        exchange_fail(exchange, OUTCOME_BAD_REQUEST,
                      "the route %s takes no body; put parameters in the query", route->name);
    else if (!route->allows_query && request->query.len > 0)
        exchange_fail(exchange, OUTCOME_BAD_REQUEST, "the route %s takes no query; remove it", route->name);
    return exchange->phase != PHASE_ENDED;
}

static void admit(struct exchange *exchange, const struct identity *identity)
{
    exchange->identity = identity;
    exchange->call->peer->authenticated |= identity != exchange->gate->anonymous;
    exchange->phase = PHASE_AUTHORIZING;
    if (!within_caller_limits(exchange) || !has_route(exchange) || !route_takes_request(exchange))
        return;
    if (exchange->match.route->anonymous) {
        exchange->view_kind = exchange->match.path->view;
        proceed(exchange);
    } else {
        authorize(exchange);
    }
}

static void forbid(struct exchange *exchange)
{
    AUTO_BUF struct buf grants = {0};
    facts_write_grants(&grants, &exchange->facts);
    const char *needed = grants.len > 0 ? buf_string(&grants) : "a grant that is turned on";
    log_often("refused %s the route %s, which needs %s", exchange->identity->username,
              exchange->match.route->name, needed);
    exchange_fail(exchange, OUTCOME_FORBIDDEN, "%s may not use the route %s, which needs %s",
                  exchange->identity->username, exchange->match.route->name, needed);
}

static void on_authorized(struct authorization *authorization)
{
    struct exchange *exchange = CONTAINER_OF(authorization, struct exchange, authorization);
    if (authorization->outcome == OUTCOME_FORBIDDEN) {
        forbid(exchange);
    } else if (authorization->outcome != OUTCOME_OK) {
        exchange_fail(exchange, OUTCOME_NO_VERDICT,
                      "no verdict on the rights from the API server (%s); try again", authorization->reason);
    } else {
        exchange->view_kind = authorization->decision.view;
        exchange->stats->legacy += authorization->decision.grant->legacy;
        exchange->stats->stale += authorization->stale || exchange->authentication.stale;
        recheck_schedule(exchange, authorization->valid_until);
        proceed(exchange);
    }
}

static void authorize(struct exchange *exchange)
{
    const struct identity *identity = exchange->identity;
    match_write_request_path(&exchange->kit.request_path, &exchange->match);
    if (exchange->kit.request_path.failed) {
        exchange_fail_memory(exchange);
        return;
    }
    exchange->facts.request_path = buf_span(&exchange->kit.request_path);
    exchange->facts.own_node = identity->node_name && span_is(exchange->facts.node, identity->node_name);
    exchange->authorization = (struct authorization){
        .authorizer = &exchange->gate->authorizer,
        .identity = identity,
        .facts = &exchange->facts,
        .live = exchange->match.route->sensitive,
        .may_be_stale = may_be_stale(exchange->match.route),
        .done = on_authorized,
    };
    if (exchange->out_of_time)
        authorization_give_up(&exchange->authorization);
    else
        authorization_start(&exchange->authorization);
}

static void on_recorded(struct audit_receipt *receipt, bool written)
{
    struct exchange *exchange = CONTAINER_OF(receipt, struct exchange, receipt);
    if (written)
        forward_start(exchange);
    else
        exchange_fail(exchange, OUTCOME_AUDIT_UNAVAILABLE,
                      "the route %s must be audited first, and its event could not be written; try again",
                      exchange->match.route->name);
}

// The one way to the upstream.
static void proceed(struct exchange *exchange)
{
    const struct route *route = exchange->match.route;
    exchange->allowed = true;
    if (route->max_concurrent > 0 && exchange->stats->forwarding >= route->max_concurrent) {
        exchange_fail(exchange, OUTCOME_TOO_MANY_OPEN, "the route %s takes %zu requests at a time; try again",
                      route->name, route->max_concurrent);
        return;
    }
    exchange->forwarding = true;
    exchange->stats->forwarding++;
    if (!route->sensitive) {
        forward_start(exchange);
        return;
    }

    struct record_scratch scratch;
    struct audit_event event;
    record_describe(exchange, STAGE_REQUEST_RECEIVED, &scratch, &event);
    exchange->phase = PHASE_AUDITING;
    exchange->receipt.done = on_recorded;
    timer_start(exchange->kit.deadline, AUDIT_TIMEOUT);
    audit_record_first(exchange->gate->audit, &event, &exchange->receipt);
}

void exchange_on_deadline(void *context)
{
    struct exchange *exchange = context;
    exchange->out_of_time = true;
    if (exchange->phase == PHASE_AUTHENTICATING)
        authentication_give_up(&exchange->authentication);
    else if (exchange->phase == PHASE_AUTHORIZING)
        authorization_give_up(&exchange->authorization);
    else if (exchange->phase == PHASE_AUDITING)
        on_recorded(&exchange->receipt, false);
    else
        forward_time_out(exchange);
}

static void on_caller_gone(void *owner, enum outcome why)
{
    struct exchange *exchange = owner;
    if (why == OUTCOME_CALLER_LEFT && exchange->phase == PHASE_TUNNEL)
        fetch_hang_up(&exchange->fetch);
    if (why == OUTCOME_CALLER_LEFT && exchange->status == 0)
        log_often("%s at %s left after %lld ms, in the phase %s of the route %s",
                  exchange->identity ? exchange->identity->username : "a caller", exchange->call->peer->ip,
                  (long long)(clock_monotonic_micros() - exchange->started_micros) / 1000,
                  phase_name(exchange->phase), exchange->stats->name);
    exchange_fail(exchange, why, "%s",
                  why == OUTCOME_SHUTDOWN ? "the gate is shutting down; try again"
                                          : "the connection was closed");
}

// Cuts every way by which a callback could still arrive.
static void end(struct exchange *exchange, enum outcome outcome, struct span message, bool whole)
{
    record_end(exchange, outcome, message);
    exchange->phase = PHASE_ENDED;
    timer_stop(exchange->kit.deadline);
    timer_stop(exchange->kit.recheck_due);
    authentication_cancel(&exchange->authentication);
    authorization_cancel(&exchange->authorization);
    authorization_cancel(&exchange->recheck.authorization);
    audit_receipt_cancel(&exchange->receipt);
    fetch_cancel(&exchange->fetch);
    call_end(exchange->call, whole);
    exchange->call = NULL;

    if (exchange->caller)
        limiter_leave(&exchange->gate->limiter, exchange->caller);
    exchange->stats->ended[outcome]++;
    exchange->stats->forwarding -= exchange->forwarding;
    exchange->stats->streams -= exchange->streaming;
    exchange->gate->stats.open_requests--;
    exchange->gate->view_excess -= exchange->view_excess;
    loop_defer(&exchange->release);
}

void exchange_finish(struct exchange *exchange)
{
    end(exchange, OUTCOME_OK, SPAN(""), true);
}

void exchange_fail(struct exchange *exchange, enum outcome outcome, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    bool can_reply =
        exchange->status == 0 && outcome != OUTCOME_CALLER_LEFT && outcome != OUTCOME_CALLER_STALLED;
    if (can_reply)
        reply_refusal(exchange, outcome, span_of(message));
    end(exchange, outcome, exchange->status == 0 || can_reply ? span_of(message) : SPAN(""), can_reply);
}

void exchange_fail_memory(struct exchange *exchange)
{
    exchange_fail(exchange, OUTCOME_OUT_OF_MEMORY, "the gate is out of memory; try again");
}
