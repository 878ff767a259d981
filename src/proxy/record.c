// Describes an exchange as an audit event.
#include "proxy/exchange.h"

#include <ctype.h>

const char *phase_name(enum phase phase)
{
    static const char *const names[] = {
        [PHASE_READING] = "reading",
        [PHASE_AUTHENTICATING] = "authenticating",
        [PHASE_AUTHORIZING] = "authorizing",
        [PHASE_AUDITING] = "auditing",
        [PHASE_WAITING] = "waiting",
        [PHASE_RELAYING] = "relaying",
        [PHASE_TUNNEL] = "tunnel",
        [PHASE_FLUSHING] = "flushing",
        [PHASE_ENDED] = "ended",
    };
    return names[phase];
}

// What a broken client sends as its first line may be anything, a credential included.
static void describe_request_line(const struct request *request, struct record_scratch *scratch,
                                  struct audit_event *event)
{
    struct span method = request->head.method;
    struct span target = request->head.target;
    if (method.len > sizeof scratch->verb)
        return;
    for (size_t i = 0; i < method.len; i++) {
        if (!isupper((unsigned char)method.ptr[i]))
            return;
        scratch->verb[i] = (char)tolower(method.ptr[i]);
    }
    event->method = method;
    event->verb = (struct span){scratch->verb, method.len};
    if (span_starts_with(target, SPAN("/")))
        event->uri = target;
    event->path = request->path;
}

static void add_claimed_ip(struct audit_event *event, struct span ip)
{
    char text[INET6_ADDRSTRLEN];
    struct address address;
    if (event->source_ip_count < SOURCE_IP_LIMIT - 1 && span_to_string(ip, text, sizeof text) &&
        address_from_ip(text, 0, &address))
        event->source_ips[event->source_ip_count++] = ip;
}

// As the API server does: what the headers claim, and last the one address that is certain.
static void describe_source(const struct call *call, struct audit_event *event)
{
    const struct head *head = &call->request.head;
    struct span peer = span_of(call->peer->ip);
    if (peer.len == 0)
        return;
    for (struct span rest = head_get(head, HEADER_FORWARDED_FOR); rest.len > 0;)
        add_claimed_ip(event, span_trim(span_cut(&rest, ',')));
    struct span real_ip = head_get(head, HEADER_REAL_IP);
    bool is_new = real_ip.len > 0;
    for (size_t i = 0; i < event->source_ip_count; i++)
        is_new &= !span_equal(event->source_ips[i], real_ip);
    if (is_new)
        add_claimed_ip(event, real_ip);
    if (event->source_ip_count == 0 || !span_equal(event->source_ips[event->source_ip_count - 1], peer))
        event->source_ips[event->source_ip_count++] = peer;
}

static void describe_route(const struct exchange *exchange, struct audit_event *event)
{
    const struct route *route = exchange->match.route;
    struct span pod = match_capture(&exchange->match, SPAN("pod"));
    event->route = span_of(route->name);
    if (route->subject) {
        struct check subject = facts_fill(&exchange->facts, route->subject);
        event->verb = subject.verb;
        event->object = (struct object_ref){subject.group,       subject.version,   subject.resource,
                                            subject.subresource, subject.namespace, subject.name};
    }
    // Rules for exec, such as Falco's, look for the pod as the API server would have named it.
    if (pod.len > 0)
        event->object = (struct object_ref){
            .version = SPAN("v1"),
            .resource = SPAN("pods"),
            .subresource = span_of(route->pod_subresource),
            .namespace = match_capture(&exchange->match, SPAN("namespace")),
            .name = pod,
        };
}

static void describe_allow(const struct exchange *exchange, struct audit_event *event)
{
    const struct authorization *authorization = &exchange->authorization;
    const struct grant *grant = authorization->decision.grant;
    event->decision = SPAN("allow");
    event->reason = span_of(grant ? authorization->reason : "the route is open to anonymous callers");
    event->grant = span_of(grant ? grant->text : NULL);
    event->legacy = grant && grant->legacy;
    event->own_node = authorization->decision.used_own_node;
    event->view = span_of(view_types[exchange->view_kind].name);
}

void record_describe(const struct exchange *exchange, enum audit_stage stage, struct record_scratch *scratch,
                     struct audit_event *event)
{
    const struct call *call = exchange->call;
    *event = (struct audit_event){
        .stage = stage,
        .id = {exchange->id, AUDIT_ID_SIZE - 1},
        .user = exchange->identity,
        .user_agent = head_get(&call->request.head, HEADER_USER_AGENT),
        .status = exchange->status,
        .received_micros = exchange->received_micros,
        .stage_micros = exchange->received_micros,
        .node = exchange->facts.node,
        .stale = exchange->authentication.stale || exchange->authorization.stale,
        .relayed = head_has(&call->request.head, HEADER_FORWARDED_URI),
        .local = call->peer->local,
    };
    if (stage != STAGE_REQUEST_RECEIVED)
        event->stage_micros = MAX(clock_wall_micros(), exchange->received_micros);
    describe_request_line(&call->request, scratch, event);
    describe_source(call, event);
    if (exchange->match.route)
        describe_route(exchange, event);
    if (exchange->allowed)
        describe_allow(exchange, event);
}

void record_stream_start(const struct exchange *exchange)
{
    struct record_scratch scratch;
    struct audit_event event;
    record_describe(exchange, STAGE_RESPONSE_STARTED, &scratch, &event);
    audit_record(exchange->gate->audit, &event);
}

static struct span failed_authentication_message(const struct authentication *authentication)
{
    if (authentication->tried_certificate)
        return authentication->tried_token ? SPAN("Authentication failed, attempted: bearer, x509")
                                           : SPAN("Authentication failed, attempted: x509");
    return authentication->tried_token ? SPAN("Authentication failed, attempted: bearer")
                                       : SPAN("Authentication failed, no credentials provided");
}

void record_end(const struct exchange *exchange, enum outcome outcome, struct span message)
{
    struct record_scratch scratch;
    struct audit_event event;
    record_describe(exchange, STAGE_RESPONSE_COMPLETE, &scratch, &event);
    event.is_final = true;
    event.outcome = outcome;
    event.phase = span_of(outcome == OUTCOME_OK ? NULL : phase_name(exchange->phase));
    event.status = exchange->status != 0 ? exchange->status : outcomes[outcome].status;
    event.message = message;
    event.bytes_sent = exchange->bytes_sent;
    event.bytes_received = exchange->bytes_received + exchange->call->request.body.len;

    // The next three are as the API server writes them.
    if (outcome == OUTCOME_UNAUTHENTICATED) {
        event.stage = STAGE_RESPONSE_STARTED;
        event.message = failed_authentication_message(&exchange->authentication);
        event.detail = message;
    } else if (outcome == OUTCOME_FORBIDDEN || outcome == OUTCOME_ROUTE_OFF) {
        event.decision = SPAN("forbid");
        event.reason = span_of(exchange->authorization.reason);
    } else if (outcome == OUTCOME_NO_VERDICT && exchange->phase == PHASE_AUTHORIZING) {
        event.reason = SPAN("internal error");
    }
    audit_record(exchange->gate->audit, &event);
}
