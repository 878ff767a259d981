#include "tools/suggest/suggest.h"

#include <inttypes.h>

// Whether a right would have let it through.
static bool lacked_a_right(const struct log_event *event, const struct route *route)
{
    return span_is(event->outcome, "forbidden") && event->user.len > 0 &&
           !(route && route->sensitive && event->relayed);
}

// An event names a grant by its text.
static const struct grant *grant_named(const struct route *route, struct span text)
{
    for (const struct grant *grant = route->grants; grant < route->grants + route->grant_count; grant++)
        if (!grant->legacy && span_is(text, grant->text))
            return grant;
    return NULL;
}

// The grant's view that the caller was given; one that belongs to the path needs no grant of its own.
static const struct grant *grant_for(const struct log_event *event, const struct match *match)
{
    if (event->would_refuse.len > 0)
        return grant_named(match->route, event->would_refuse);
    if (event->result != REQUEST_ALLOWED)
        return least_grant(match->route, least_view(match->route));
    for (enum view_kind view = VIEW_NONE; view < VIEW_KIND_COUNT; view++)
        if (span_is(event->view, view_types[view].name))
            return least_grant(match->route, view == match->path->view ? VIEW_NONE : view);
    return NULL;
}

// Why no right follows from the request, or NULL.
static const char *obstacle(const struct log_event *event, const struct match *match)
{
    if (!rights_can_name(event->user))
        return "this name is over 1 KiB or not valid text, so no binding can be sure to match it";
    if (span_is(event->user, "system:anonymous"))
        return "rights for anonymous callers";
    if (event->is_superuser)
        return "a member of system:masters needs no rights";
    if (span_is(event->would_refuse, WOULD_REFUSE_NO_ROUTE))
        return "requests for which an enforcing gate has no route, so that no right can allow them";
    if (span_is(event->would_refuse, WOULD_REFUSE_ROUTE_OFF))
        return "requests on routes that the gate has turned off; add those to its --routes";
    if (span_is(event->would_refuse, WOULD_REFUSE_BODY_OR_QUERY))
        return "requests whose body or query an enforcing gate refuses, whatever the rights";
    if (event->at_api_server && !match->route)
        return "nodes/proxy calls to a path or port that is no route of the gate; they end with that grant";
    if (!match->route || (!event->at_api_server && !span_is(event->route, match->route->name)))
        return "requests on routes that this policy lacks; give the gate's --policy-file";
    // The API server allows the relay, not the command: get nodes/proxy is enough to try one.
    if (event->at_api_server && match->route->sensitive && event->result == REQUEST_ALLOWED &&
        (event->status == 0 || event->status >= 300))
        return "sensitive nodes/proxy calls that the kubelet did not carry out";
    if (!grant_for(event, match))
        return "requests that no grant of this policy covers but a legacy or a wider one";
    if (match->route->node_scoped && !is_dns_subdomain(event->node))
        return "requests that name no valid node";
    return NULL;
}

static void add_notes(struct rights *rights, const struct log_event *event, const struct route *route)
{
    if (event->would_refuse.len > 0)
        rights_note(rights, event->user,
                    "WOULD BE REFUSED: it needs %.*s for the route %s once the gate enforces.",
                    SPAN_ARG(event->would_refuse), route->name);
    else if (event->result == REQUEST_REFUSED)
        rights_note(rights, event->user, "REFUSED: includes the route %s, on which requests were refused.",
                    route->name);
    else if (event->at_api_server)
        rights_note(rights, event->user,
                    "It called through the API server. Point it at a gate before nodes/proxy goes.");
}

void suggestion_take(void *context, const struct log_event *event)
{
    struct suggestion *suggestion = context;
    if (event->person.attribution != PERSON_DIRECT || (event->relayed && event->result == REQUEST_ALLOWED)) {
        rights_note(
            &suggestion->rights, event->user,
            "Left out: calls that the API server made for others. It gets its rights when the gate is installed.");
        return;
    }
    struct match match = log_event_match(event, suggestion->policy, &suggestion->path);
    suggestion->rights.rules.left_out += suggestion->path.decoded.failed;
    if (event->result != REQUEST_ALLOWED) {
        if (event->result != REQUEST_REFUSED || !lacked_a_right(event, match.route))
            return;
        if (!suggestion->include_refused) {
            suggestion->refused += event->count;
            return;
        }
    }
    if (match.route && match.route->anonymous)
        return;
    const char *problem = obstacle(event, &match);
    if (problem) {
        rights_note(&suggestion->rights, event->user, "Left out: %s.", problem);
        return;
    }

    AUTO_BUF struct buf request_path = {0};
    match_write_request_path(&request_path, &match);
    struct request_facts facts = {&match, event->node, buf_span(&request_path), .own_node = event->own_node};
    if (request_path.failed)
        suggestion->rights.rules.left_out++;
    else
        rights_add(&suggestion->rights, event->user, &facts, grant_for(event, &match), 0);
    add_notes(&suggestion->rights, event, match.route);
    suggestion->used_own_node |= event->own_node && match.route->node_scoped;
    if (suggestion->nodes.count < 2)
        tally_note(&suggestion->nodes, &event->node, 1, 1, 0);
}

void suggestion_write_notices(const struct suggestion *suggestion, struct notices *notices)
{
    const struct rights *rights = &suggestion->rights;
    if (suggestion->refused > 0)
        notices_add(notices, "%" PRIu64 " refused request%s added nothing; --include-refused covers them too",
                    suggestion->refused, suggestion->refused == 1 ? "" : "s");
    if (suggestion->used_own_node && suggestion->nodes.count == 1)
        notices_add(notices, "these logs cover one node, so a caller that runs there gets " OWN_NODE_NAME
                             " even if it also calls others; add the other nodes' logs");
    if (rights->rules.left_out + rights->notes.left_out > 0)
        notices_add_failure(
            notices, "this suggestion is incomplete: there are more rules than fit; narrow it with --user");
    else if (rights->rules.count == 0 && !notices->is_failure)
        notices_add(notices, "nothing to suggest: these logs show no request that calls for a right");
}

void suggestion_free(struct suggestion *suggestion)
{
    rights_free(&suggestion->rights);
    tally_free(&suggestion->nodes);
    path_free(&suggestion->path);
}
