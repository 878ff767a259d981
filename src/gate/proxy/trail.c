#include "gate/proxy/trail.h"

#include "lib/base/clock.h"

#include <ctype.h>

// What a broken client sends as its first line may be anything, a credential included.
static void describe_request_line(const struct request *request, struct verb_text *verb,
                                  struct audit_event *event)
{
    struct span method = request->head.method;
    struct span target = request->head.target;
    if (method.len > sizeof verb->text)
        return;
    for (size_t i = 0; i < method.len; i++) {
        if (!isupper((unsigned char)method.ptr[i]))
            return;
        verb->text[i] = (char)tolower(method.ptr[i]);
    }
    event->method = method;
    event->verb = (struct span){verb->text, method.len};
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

static void describe_route(const struct findings *findings, struct audit_event *event)
{
    const struct route *route = findings->match.route;
    struct span pod = match_capture(&findings->match, SPAN("pod"));
    event->route = span_of(route->name);
    if (route->subject) {
        struct check subject = facts_fill(&findings->facts, route->subject);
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
            .namespace = match_capture(&findings->match, SPAN("namespace")),
            .name = pod,
        };
}

static void describe_allow(const struct trail *trail, struct audit_event *event)
{
    const struct permit_terms *terms = permit_terms(trail->permit);
    const struct grant *grant = terms->grant;
    event->decision = SPAN("allow");
    event->reason = span_of(grant                            ? trail->findings->reason
                            : permit_route(terms)->anonymous ? "the route is open to anonymous callers"
                                                             : "the route is open to every user");
    event->grant = span_of(grant ? grant->text : NULL);
    event->legacy = grant && grant->legacy && !trail->findings->nodes_proxy_is_due;
    event->own_node = terms->used_own_node;
    event->view = span_of(view_types[terms->view.kind].name);
}

void trail_describe(const struct trail *trail, enum audit_stage stage, struct verb_text *verb,
                    struct audit_event *event)
{
    const struct reply *reply = trail->reply;
    const struct findings *findings = trail->findings;
    const struct call *call = reply->call;
    const struct head *head = &call->request.head;
    *event = (struct audit_event){
        .stage = stage,
        .id = {reply->id, AUDIT_ID_SIZE - 1},
        .user = findings->identity,
        .party = span_of(findings->party ? findings->party->name : call->peer->ip),
        .user_agent = head_get(head, HEADER_USER_AGENT),
        .kubectl_command = head_get(head, HEADER_KUBECTL_COMMAND),
        .kubectl_session = head_get(head, HEADER_KUBECTL_SESSION),
        .status = reply->status,
        .received_micros = reply->received_micros,
        .stage_micros = reply->received_micros,
        .node = findings->facts.node,
        .sensitive = findings->match.route && findings->match.route->sensitive,
        .stale = findings->stale,
        .would_refuse = span_of(trail->would_refuse),
        .relayed = head_has(head, HEADER_FORWARDED_URI) && !findings->by_front_proxy,
        .api_server_audit_id = findings->by_front_proxy ? head_get(head, HEADER_AUDIT_ID) : SPAN(""),
        .local = call->peer->local,
        .is_recorded = trail->is_recorded,
        .person = span_of(findings->person ? findings->person->username : NULL),
        .naming = findings->naming,
        .candidates = findings->candidates,
    };
    if (stage == STAGE_RESPONSE_STARTED) // the last event has the time of its ending
        event->stage_micros = MAX(clock_wall_micros(), reply->received_micros);
    describe_request_line(&call->request, verb, event);
    describe_source(call, event);
    if (findings->match.route && strcmp(findings->match.route->name, NO_ROUTE_NAME) != 0)
        describe_route(findings, event);
    if (trail->permit)
        describe_allow(trail, event);
}

void trail_record_awaited(struct audit *audit, const struct trail *trail, struct audit_receipt *receipt)
{
    struct verb_text verb;
    struct audit_event event;
    trail_describe(trail, STAGE_REQUEST_RECEIVED, &verb, &event);
    audit_record_first(audit, &event, receipt);
}

void trail_record_unawaited(struct audit *audit, const struct trail *trail, enum audit_stage stage)
{
    struct verb_text verb;
    struct audit_event event;
    trail_describe(trail, stage, &verb, &event);
    audit_record(audit, &event);
}

static struct span failed_authentication_message(const struct findings *findings)
{
    if (findings->tried_certificate)
        return findings->tried_token ? SPAN("Authentication failed, attempted: bearer, x509")
                                     : SPAN("Authentication failed, attempted: x509");
    return findings->tried_token ? SPAN("Authentication failed, attempted: bearer")
                                 : SPAN("Authentication failed, no credentials provided");
}

void trail_record_end(struct audit *audit, const struct trail *trail, const struct ending *ending)
{
    enum outcome outcome = ending->outcome;
    const struct reply *reply = trail->reply;
    struct verb_text verb;
    struct audit_event event;
    trail_describe(trail, STAGE_RESPONSE_COMPLETE, &verb, &event);
    event.stage_micros = MAX(ending->micros, reply->received_micros);
    event.is_final = true;
    event.refused = !trail->is_accepted || outcomes[outcome].status == 429;
    event.outcome = outcome;
    event.phase = span_of(outcome == OUTCOME_OK ? NULL : ending->phase);
    event.status = reply->status != 0 ? reply->status : outcomes[outcome].status;
    if (!ending->has_begun)
        event.message = ending->message;
    else if (outcome != OUTCOME_OK && outcome != OUTCOME_CALLER_LEFT)
        event.detail = ending->message;
    event.has_exit_code = ending->exit_code >= 0;
    event.exit_code = (uint64_t)ending->exit_code;
    if (ending->recording)
        event.recording = *ending->recording;
    event.is_recorded = event.recording.exists;
    event.bytes_sent = reply->bytes_sent;
    event.bytes_received = reply->bytes_received + reply->call->request.body.len;

    // The next three are as the API server writes them.
    if (outcome == OUTCOME_UNAUTHENTICATED) {
        event.stage = STAGE_RESPONSE_STARTED;
        event.message = failed_authentication_message(trail->findings);
        event.detail = ending->message;
    } else if (outcome == OUTCOME_FORBIDDEN || outcome == OUTCOME_ROUTE_OFF) {
        event.decision = SPAN("forbid");
        event.reason = span_of(trail->findings->reason);
    } else if (outcome == OUTCOME_NO_VERDICT && trail->findings->stage == ADMISSION_AUTHORIZING) {
        event.reason = SPAN("internal error");
    }
    audit_record(audit, &event);
}
