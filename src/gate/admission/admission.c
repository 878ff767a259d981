// The steps stand in the order in which a request takes them. Each calls the next, or refuses.
#include "gate/admission/admission.h"

#include "gate/admission/kubelet_rules.h"
#include "gate/admission/objections.h"
#include "gate/admission/person_check.h"
#include "gate/admission/rbac_proxy_rules.h"
#include "gate/admission/tokens.h"
#include "gate/auth/naming.h"
#include "lib/base/log.h"

#include <stdarg.h>
#include <stdlib.h>

// So that the 503 leaves within the budget, not just after it.
#define BUDGET_MARGIN 50
#define MESSAGE_SIZE (2 * KIB)
// Smaller buffers are kept from one request to the next, so that a warm request allocates nothing.
#define KEPT_BUFFER_SIZE KIB

struct permit {
    struct permit_terms terms;
};

// What a match points to, besides the policy, under --observe-only or in the aggregated API.
union match_room {
    struct kubelet_rule kubelet_rule;
    struct span api_segments[PATH_SEGMENT_LIMIT];
};

struct admission {
    // Zeroed for each request:
    const struct request *request;
    struct credentials credentials;
    bool local, is_recheck, must_enforce, is_over, out_of_time;
    struct policy *policy;
    struct findings findings;
    struct refusal wrong_node; // told only to a caller who is authenticated
    struct authentication authentication;
    bool is_counted; // among its party's open requests
    struct authorization authorization;
    struct rbac_proxy_questions *questions; // or NULL
    int64_t answers_expire;                 // those to its earlier questions
    struct naming naming;
    struct person_check *person_check;

    // Kept:
    struct admitter *admitter;
    const struct admission_events *events;
    void *owner;
    struct timer *deadline;
    struct path path;
    struct buf request_path, decoded_token;
    struct permit permit;
    union match_room room[]; // one, in a gate that needs it
};

static void authenticate(struct admission *admission);
static void check_caller(struct admission *admission, const struct identity *identity);
static void start_authorizing(struct admission *admission);
static void authorize(struct admission *admission);
static void write_terms(struct admission *admission, const struct decision *decision, int64_t expires);
static void find_person(struct admission *admission);
static void issue_permit(struct admission *admission);

PRINTF_LIKE(3)
static void turn_away(struct admission *admission, enum outcome outcome, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    admission_cancel(admission);
    admission->events->refused(admission->owner, outcome, message);
}

static void turn_away_for_memory(struct admission *admission)
{
    turn_away(admission, OUTCOME_OUT_OF_MEMORY, OUT_OF_MEMORY_MESSAGE);
}

static void find_match(struct admission *admission, struct span method)
{
    const struct admitter *admitter = admission->admitter;
    struct findings *findings = &admission->findings;
    if (findings->is_api_call) {
        findings->match =
            admitter->api_service->ops->match(admitter->api_service, admission->policy, admission->request,
                                              &admission->path, admission->room->api_segments);
        return;
    }
    findings->match = policy_match(admission->policy, method, &admission->path);
    if (admitter->observed && !admission->must_enforce && !is_gates_own_route(&findings->match)) {
        kubelet_rule_replace(&admission->room->kubelet_rule, &findings->match, method, admitter->observed);
        findings->facts.legacy = true;
    }
}

static bool match_route(struct admission *admission, const struct request *request)
{
    const struct admitter *admitter = admission->admitter;
    struct findings *findings = &admission->findings;
    struct refusal refusal = request->refusal;
    admission->request = request;
    admission->policy = policy_ref(admitter->policy);
    findings->facts =
        (struct request_facts){.match = &findings->match, .legacy = admitter->honours_nodes_proxy};

    findings->is_api_call = api_service_has_path(admitter->api_service, request->path);

    bool is_sound = refusal.outcome == OUTCOME_OK &&
                    (!admission->local || check_local_host(request, &refusal)) &&
                    path_parse(&admission->path, request->path, &refusal);
    if (is_sound)
        find_match(admission, request->head.method);
    if (!findings->is_api_call || findings->match.named_node.len > 0)
        admitter->kubelets->ops->choose_node(admitter->kubelets, findings->match.named_node,
                                             &findings->facts.node, &admission->wrong_node);
    if (!is_sound)
        turn_away(admission, refusal.outcome, "%s", refusal.detail ? refusal.detail : "try again");
    return is_sound;
}

void admission_start(struct admission *admission, const struct request *request,
                     const struct credentials *credentials, bool local)
{
    admission->credentials = *credentials;
    admission->local = local;
    if (!match_route(admission, request))
        return;
    const struct route *route = admission->findings.match.route;
    if (route && route->anonymous)
        check_caller(admission, admission->admitter->anonymous);
    else if (local)
        check_caller(admission, admission->admitter->local_user);
    else
        authenticate(admission);
    if (!admission->is_over)
        timer_start(admission->deadline, VERDICT_BUDGET - BUDGET_MARGIN);
}

void admission_recheck(struct admission *admission, const struct permit *earlier)
{
    const struct admission *first = CONTAINER_OF(earlier, struct admission, permit);
    admission->local = first->local;
    admission->is_recheck = true;
    admission->findings.by_front_proxy = first->findings.by_front_proxy;
    admission->findings.party = party_ref(first->findings.party);
    admission->findings.person = first->findings.person;
    if (match_route(admission, first->request))
        check_caller(admission, first->findings.identity);
}

void admission_recheck_enforcing(struct admission *admission, const struct permit *earlier)
{
    admission->must_enforce = true;
    admission_recheck(admission, earlier);
}

// A sensitive route is decided on answers that were given after the request came. The kubelet has no such
// rule.
static bool needs_live_reviews(const struct admission *admission)
{
    const struct route *route = admission->findings.match.route;
    return route && route->sensitive && !route->is_observe_only && !admission->is_recheck &&
           !admitter_route_barrier(admission->admitter, route);
}

static bool may_be_stale(const struct admission *admission)
{
    const struct route *route = admission->findings.match.route;
    return route && route->node_scoped && !route->sensitive && !admission->is_recheck;
}

static void on_authenticated(struct authentication *authentication)
{
    struct admission *admission = CONTAINER_OF(authentication, struct admission, authentication);
    const char *reason = authentication->reason;
    admission->findings.tried_certificate = authentication->tried_certificate;
    admission->findings.tried_token = authentication->tried_token;
    admission->findings.by_front_proxy = authentication->by_front_proxy;
    admission->findings.stale = authentication->stale;
    buf_free(&admission->decoded_token);
    if (authentication->outcome == OUTCOME_OK)
        check_caller(admission, authentication->identity);
    else if (authentication->outcome == OUTCOME_NO_VERDICT)
        turn_away(admission, OUTCOME_NO_VERDICT,
                  "no verdict on the token from the API server (%s); try again", reason);
    else if (authentication->outcome == OUTCOME_RATE_LIMITED)
        turn_away(admission, OUTCOME_RATE_LIMITED,
                  "too many tokens from this address were refused; slow down");
    else if (authentication->outcome == OUTCOME_UNAUTHENTICATED)
        turn_away(admission, OUTCOME_UNAUTHENTICATED, "%s", reason);
    else
        turn_away_for_memory(admission);
}

static void authenticate(struct admission *admission)
{
    admission->findings.stage = ADMISSION_AUTHENTICATING;
    admission->decoded_token.secret = true;
    tokens_find(admission->request, &admission->decoded_token, &admission->credentials);
    admission->authentication = (struct authentication){
        .authenticator = admission->admitter->authenticator,
        .credentials = &admission->credentials,
        .live = needs_live_reviews(admission),
        .may_be_stale = may_be_stale(admission),
        .done = on_authenticated,
    };
    authentication_start(&admission->authentication);
}

static bool is_seen_api_server(const struct admission *admission)
{
    const struct identity *seen = admission->admitter->api_server;
    return seen && digest_equal(&seen->name_key, &admission->findings.identity->name_key);
}

// Inline, the API server speaks for every tenant, so its requests for a pod count by the pod's namespace.
static void assign_party(struct admission *admission)
{
    struct findings *findings = &admission->findings;
    const struct identity *identity = findings->identity;
    if (identity == admission->admitter->anonymous) {
        findings->party = party_ref(admission->credentials.address);
        return;
    }
    bool speaks_for_tenants =
        is_seen_api_server(admission) ||
        strings_have(&admission->admitter->api_server_users, span_of(identity->username));
    findings->is_api_server = speaks_for_tenants || findings->by_front_proxy;
    bool is_for_tenant = speaks_for_tenants && match_capture(&findings->match, SPAN("pod")).len > 0;
    const struct api_service *service = admission->admitter->api_service;
    if (service && service->serves_gates && identity->node_name && !findings->by_front_proxy)
        findings->party = party_of_node(identity);
    else
        findings->party = party_of_user(
            identity, is_for_tenant ? match_capture(&findings->match, SPAN("namespace")) : SPAN(""));
    if (findings->party)
        admission->events->identified(admission->owner);
}

// The findings' party is NULL if there was no memory for it.
static bool enter_limits(struct admission *admission, const struct identity *identity)
{
    const struct limiter *limiter = &admission->admitter->limiter;
    enum outcome outcome = admission->findings.party
                               ? limiter_enter(limiter, admission->findings.party, loop_now())
                               : OUTCOME_OUT_OF_MEMORY;
    admission->is_counted = outcome == OUTCOME_OK;
    if (outcome == OUTCOME_TOO_MANY_OPEN || outcome == OUTCOME_RATE_LIMITED)
        party_note_shed(admission->findings.party, RESOURCE_REQUESTS);
    if (outcome == OUTCOME_TOO_MANY_OPEN)
        turn_away(admission, outcome, "%s has %zu requests open; wait for one to end", identity->username,
                  limiter->max_open);
    else if (outcome == OUTCOME_RATE_LIMITED)
        turn_away(admission, outcome, "%s may send %g requests a second; slow down", identity->username,
                  limiter->per_second);
    else if (outcome != OUTCOME_OK)
        turn_away_for_memory(admission);
    return outcome == OUTCOME_OK;
}

static void check_caller(struct admission *admission, const struct identity *identity)
{
    struct admitter *admitter = admission->admitter;
    const struct match *match = &admission->findings.match;
    admission->findings.identity = identity;
    admission->findings.stage = ADMISSION_AUTHORIZING;
    if (!admission->is_recheck) {
        assign_party(admission);
        if (!enter_limits(admission, identity))
            return;
    }

    struct error error;
    enum outcome objection =
        find_objection(admitter, admission->request, &admission->findings, admission->local, &error);
    if (admission->wrong_node.outcome != OUTCOME_OK)
        turn_away(admission, admission->wrong_node.outcome, "%s", admission->wrong_node.detail);
    else if (!match->route || objection != OUTCOME_OK)
        turn_away(admission, objection, "%s", error.text);
    else if (match->route->anonymous || match->route->is_open_to_users)
        write_terms(admission, &(struct decision){.view = match->path->view},
                    loop_now() + admitter->authorizer.allow_ttl);
    else if (identity == admitter->anonymous) // a recheck, after a reload has closed the route
        turn_away(admission, OUTCOME_UNAUTHENTICATED, "the route now needs a credential");
    else
        start_authorizing(admission);
}

static void forbid(struct admission *admission)
{
    const struct findings *findings = &admission->findings;
    const char *user = findings->identity->username, *route = findings->match.route->name;
    if (findings->match.route->is_observe_only && admission->room->kubelet_rule.is_unknown_path) {
        turn_away(admission, OUTCOME_NO_ROUTE, "the kubelet has no such path; check its spelling");
        return;
    }
    AUTO_BUF struct buf grants = {0};
    facts_write_grants(&grants, &findings->facts);
    const char *needed = grants.len > 0 ? buf_string(&grants) : "a grant that is turned on";
    if (!admission->is_recheck)
        log_often("refused %s the route %s, which needs %s", user, route, needed);
    turn_away(admission, OUTCOME_FORBIDDEN, "%s may not use the route %s, which needs %s", user, route,
              needed);
}

// In place of kube-rbac-proxy, a request may need several rights, and static rules may give them all.
static void ask_next_question(struct admission *admission)
{
    struct findings *findings = &admission->findings;
    if (rbac_proxy_next_question(admission->questions, findings->identity, findings->facts.request_path))
        authorize(admission);
    else
        write_terms(admission, &(struct decision){.grant = findings->match.route->grants},
                    admission->answers_expire);
}

static void on_authorized(struct authorization *authorization)
{
    struct admission *admission = CONTAINER_OF(authorization, struct admission, authorization);
    admission->findings.reason = authorization->reason;
    admission->findings.stale |= authorization->stale;
    admission->answers_expire = MIN(admission->answers_expire, authorization->valid_until);
    if (authorization->outcome == OUTCOME_OK && admission->questions)
        ask_next_question(admission);
    else if (authorization->outcome == OUTCOME_OK)
        write_terms(admission, &authorization->decision, authorization->valid_until);
    else if (authorization->outcome == OUTCOME_FORBIDDEN)
        forbid(admission);
    else if (authorization->outcome == OUTCOME_RATE_LIMITED)
        turn_away(admission, OUTCOME_RATE_LIMITED, "too many requests of %s were forbidden; slow down",
                  admission->findings.identity->username);
    else
        turn_away(admission, OUTCOME_NO_VERDICT,
                  "no verdict on the rights from the API server (%s); try again", authorization->reason);
}

static void start_authorizing(struct admission *admission)
{
    struct findings *findings = &admission->findings;
    const struct identity *identity = findings->identity;
    match_write_request_path(&admission->request_path, &findings->match);
    if (admission->request_path.failed) {
        turn_away_for_memory(admission);
        return;
    }
    findings->facts.request_path = buf_span(&admission->request_path);
    findings->nodes_proxy_is_due = !findings->facts.legacy && is_seen_api_server(admission);
    findings->facts.legacy |= findings->nodes_proxy_is_due;
    findings->facts.own_node = identity->node_name && span_is(findings->facts.node, identity->node_name);
    const struct rbac_proxy_rules *rules = admission->policy->rbac_proxy;
    if (!rules) {
        authorize(admission);
        return;
    }
    enum outcome outcome;
    struct error error;
    admission->answers_expire = loop_now() + admission->admitter->authorizer.allow_ttl;
    findings->reason = "a static rule of --config-file allows it";
    if ((admission->questions =
             rbac_proxy_questions_new(rules, admission->request, &findings->match, &outcome, &error)))
        ask_next_question(admission);
    else
        turn_away(admission, outcome, "%s", error.text);
}

static void authorize(struct admission *admission)
{
    struct findings *findings = &admission->findings;
    admission->authorization = (struct authorization){
        .authorizer = &admission->admitter->authorizer,
        .identity = findings->identity,
        .party = findings->party,
        .facts = &findings->facts,
        .live = needs_live_reviews(admission),
        .may_be_stale = may_be_stale(admission),
        .is_recheck = admission->is_recheck,
        .done = on_authorized,
    };
    if (admission->out_of_time)
        authorization_give_up(&admission->authorization);
    else
        authorization_start(&admission->authorization);
}

static void write_terms(struct admission *admission, const struct decision *decision, int64_t expires)
{
    struct findings *findings = &admission->findings;
    struct permit_terms *terms = &admission->permit.terms;
    *terms = (struct permit_terms){
        .findings = findings,
        .payer = findings->identity == admission->admitter->anonymous ? admission->credentials.payer
                                                                      : findings->party,
        .grant = decision->grant,
        .used_own_node = decision->used_own_node,
        .upstream = {.target = terms->upstream.target, .headers = terms->upstream.headers},
        .expires = expires,
    };
    if (decision->view != VIEW_NONE)
        terms->view = (struct view_options){
            .kind = decision->view,
            .namespace = match_capture(&findings->match, SPAN("namespace")),
            .annotation_prefixes = admission->policy->annotation_prefixes,
            .gzip = request_accepts_gzip(admission->request),
        };
    terms->upstream.recorded = admission->admitter->records_sessions;
    if (admission->questions &&
        !rbac_proxy_write_headers(&terms->upstream.headers, admission->policy->rbac_proxy, admission->request,
                                  findings->identity)) {
        turn_away(admission, OUTCOME_FORBIDDEN, "your user name cannot be written in a header");
        return;
    }
    if (!upstream_request_write(&terms->upstream, admission->request, &findings->match, decision->view)) {
        turn_away_for_memory(admission);
        return;
    }
    struct error error;
    const struct api_service_ops *api = findings->is_api_call ? admission->admitter->api_service->ops : NULL;
    if (api && api->complete &&
        !api->complete(admission->request, &findings->match, &terms->view, &terms->upstream.target, &error)) {
        turn_away(admission, OUTCOME_BAD_REQUEST, "%s", error.text);
        return;
    }
    find_person(admission);
}

// From here on the session counts as the person's, and no longer as its namespace's.
static void on_named(struct naming *naming)
{
    struct admission *admission = CONTAINER_OF(naming, struct admission, naming);
    struct findings *findings = &admission->findings;
    findings->naming = span_of(naming->result);
    findings->candidates = buf_span(&naming->candidates);
    findings->person = naming->person;
    if (findings->person) {
        // The person's right is first checked when the permit expires, and the API server's may last minutes.
        admission->permit.terms.expires =
            MIN(admission->permit.terms.expires, loop_now() + POD_ALLOW_TTL_LIMIT);
        limiter_leave(findings->party);
        party_unref(findings->party);
        admission->permit.terms.payer = findings->party = party_of_user(findings->person, SPAN(""));
        if (!enter_limits(admission, findings->person))
            return;
        admission->events->identified(admission->owner);
    }
    issue_permit(admission);
}

static void on_person_checked(struct authorization *authorization)
{
    struct admission *admission = CONTAINER_OF(authorization, struct person_check, authorization)->owner;
    struct permit_terms *terms = &admission->permit.terms;
    if (authorization->outcome != OUTCOME_OK) {
        turn_away(admission, authorization->outcome, "%s", authorization->reason);
        return;
    }
    terms->expires = MIN(terms->expires, authorization->valid_until);
    issue_permit(admission);
}

static bool opens_session_for_someone(const struct findings *findings)
{
    static const char *const subresources[] = {"exec", "attach", "portforward"};
    return findings->is_api_server && !findings->by_front_proxy &&
           match_capture(&findings->match, SPAN("pod")).len > 0 &&
           strings_have(&(struct strings){(const char **)subresources, COUNT_OF(subresources)},
                        span_of(findings->match.route->pod_subresource));
}

static void find_person(struct admission *admission)
{
    struct admitter *admitter = admission->admitter;
    struct findings *findings = &admission->findings;
    bool checks = admission->is_recheck && findings->person && !admitter->observed;
    if (!checks && (admission->is_recheck || !admitter->collector || !opens_session_for_someone(findings))) {
        issue_permit(admission);
        return;
    }
    findings->stage = ADMISSION_NAMING;
    timer_stop(admission->deadline);
    admission->naming.done = on_named;
    if (!checks)
        naming_start(&admission->naming, admitter->collector, findings->party,
                     admission->credentials.audit_id, buf_span(&admission->permit.terms.upstream.target));
    else if ((admission->person_check =
                  person_check_new(&admitter->authorizer, findings, on_person_checked, admission)))
        authorization_start(&admission->person_check->authorization);
    else
        turn_away_for_memory(admission);
}

// The only place where a permit is given out.
static void issue_permit(struct admission *admission)
{
    admission->findings.stage = ADMISSION_PERMITTED;
    admission->is_over = true;
    timer_stop(admission->deadline);
    admission->events->permitted(admission->owner, &admission->permit);
}

// Giving up may still end in a permit, where --stale-allow-ttl lets an expired answer stand in.
static void on_deadline(void *context)
{
    struct admission *admission = context;
    admission->out_of_time = true;
    if (admission->findings.stage == ADMISSION_AUTHENTICATING)
        authentication_give_up(&admission->authentication);
    else
        authorization_give_up(&admission->authorization);
}

void admission_take_body(struct admission *admission)
{
    upstream_request_set_body(&admission->permit.terms.upstream, admission->request);
}

const struct findings *admission_findings(const struct admission *admission)
{
    return &admission->findings;
}

bool admission_has_current_policy(const struct admission *admission)
{
    return admission->policy == admission->admitter->policy;
}

static size_t admission_size(const struct admitter *admitter)
{
    bool needs_room = admitter->observed || admitter->api_service;
    return sizeof(struct admission) + (needs_room ? sizeof(union match_room) : 0);
}

size_t admission_memory(const struct admission *admission)
{
    const struct upstream_request *upstream = &admission->permit.terms.upstream;
    return admission_size(admission->admitter) + admission->path.decoded.capacity +
           admission->request_path.capacity + admission->decoded_token.capacity + upstream->target.capacity +
           upstream->headers.capacity + rbac_proxy_questions_memory(admission->questions) +
           identity_memory(admission->findings.identity) + identity_memory(admission->naming.person);
}

const struct permit *admission_permit(const struct admission *admission)
{
    return admission->findings.stage == ADMISSION_PERMITTED ? &admission->permit : NULL;
}

const struct permit_terms *permit_terms(const struct permit *permit)
{
    return &permit->terms;
}

void admission_cancel(struct admission *admission)
{
    if (!admission)
        return;
    admission->is_over = true;
    timer_stop(admission->deadline);
    authentication_cancel(&admission->authentication);
    authorization_cancel(&admission->authorization);
    naming_cancel(&admission->naming);
    if (admission->person_check)
        authorization_cancel(&admission->person_check->authorization);
    if (admission->is_counted)
        limiter_leave(admission->findings.party);
    admission->is_counted = false;
}

static void empty_buffers(struct admission *admission, size_t kept_size)
{
    struct upstream_request *upstream = &admission->permit.terms.upstream;
    struct buf *buffers[] = {&admission->request_path, &admission->path.decoded, &upstream->target,
                             &upstream->headers};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        (buffers[i]->capacity > kept_size ? buf_free : buf_clear)(buffers[i]);
    buf_free(&admission->decoded_token);
}

void admission_clear(struct admission *admission)
{
    if (!admission)
        return;
    admission_cancel(admission);
    authentication_free(&admission->authentication);
    rbac_proxy_questions_free(admission->questions);
    naming_free(&admission->naming);
    free(admission->person_check);
    policy_unref(admission->policy);
    party_unref(admission->findings.party);
    empty_buffers(admission, KEPT_BUFFER_SIZE);
    memset(admission, 0, offsetof(struct admission, admitter));
}

struct admission *admission_new(struct admitter *admitter, const struct admission_events *events, void *owner)
{
    struct admission *admission = calloc(1, admission_size(admitter));
    if (!admission || !(admission->deadline = timer_new(on_deadline, admission))) {
        free(admission);
        return NULL;
    }
    admission->admitter = admitter;
    admission->events = events;
    admission->owner = owner;
    return admission;
}

void admission_free(struct admission *admission)
{
    if (!admission)
        return;
    admission_clear(admission);
    empty_buffers(admission, 0);
    timer_free(admission->deadline);
    free(admission);
}
