#include "gate/admission/objections.h"

#define object(outcome, ...) (error_set(error, __VA_ARGS__), outcome)

// A page in a browser can reach loopback through a name of its own. A browser always names a host.
bool check_local_host(const struct request *request, struct refusal *refusal)
{
    struct span host = request->host;
    char text[INET6_ADDRSTRLEN];
    struct address address;
    bool is_local = host.len == 0 || span_equal_fold(host, SPAN("localhost")) ||
                    (span_to_string(host, text, sizeof text) && address_from_ip(text, 0, &address) &&
                     address_is_loopback(&address));
    return is_local || refuse(refusal, OUTCOME_BAD_REQUEST,
                              "on the local listener, Host must be localhost or a loopback address");
}

// Whether the API server may be relaying a call to nodes/proxy. It marks those with X-Forwarded-Uri, except
// when their Connection header mentions an upgrade.
static bool may_be_relayed(const struct request *request, const struct route *route)
{
    struct entries entries = {.head = &request->head, .id = HEADER_CONNECTION};
    for (struct span entry; !route->upgrade && entries_next(&entries, &entry);)
        if (span_contains_fold(entry, SPAN("upgrade")))
            return true;
    return head_has(&request->head, HEADER_FORWARDED_URI);
}

enum outcome find_objection(const struct admitter *admitter, const struct request *request,
                            const struct findings *findings, bool local, struct error *error)
{
    const struct route *route = findings->match.route;
    const char *user = findings->identity->username;
    // The aggregator marks its calls as the proxy for nodes does, but it names the user.
    bool refuses_relayed = admitter->refuses_relayed_calls && !findings->by_front_proxy;
    if (!route && findings->match.other_methods != 0)
        return object(OUTCOME_WRONG_METHOD, "use one of the methods in the Allow header");
    if (!route)
        return object(OUTCOME_NO_ROUTE,
                      "no route has this path; check its spelling, and that its names are valid");

    const char *barrier = admitter_route_barrier(admitter, route);
    if (!barrier && route->sensitive && local)
        barrier = "the local listener serves no sensitive route";
    if (barrier)
        return object(OUTCOME_ROUTE_OFF, "no permission lets %.256s use the route %s: %s", user, route->name,
                      barrier);
    if ((route->sensitive || refuses_relayed) && !route->is_observe_only && may_be_relayed(request, route))
        return object(OUTCOME_FORBIDDEN,
                      "%.256s may not relay the route %s through nodes/proxy; call it directly", user,
                      route->name);
    // Any other request would pass on more than its events show.
    bool may_hold_command = route->sensitive && match_capture(&findings->match, SPAN("pod")).len > 0;
    if (request->head.target.len > SHORT_URL_LIMIT && !may_hold_command)
        return object(OUTCOME_URL_TOO_LONG, "the route %s takes a URL of at most 16 KiB", route->name);
    if (request->lacks_body && route->anonymous)
        return object(OUTCOME_BODY_TOO_LARGE,
                      "a path that needs no credential takes a body of at most 64 KiB");
    if (!route->allows_body && request->body.len > 0)
        return object(OUTCOME_BAD_REQUEST, "the route %s takes no body; put parameters in the query",
                      route->name);
    if (!route->allows_query && request->query.len > 0)
        return object(OUTCOME_BAD_REQUEST, "the route %s takes no query; remove it", route->name);
    return OUTCOME_OK;
}
