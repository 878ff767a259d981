#include "gate/admission/person_check.h"

#include <stdlib.h>

struct person_check *person_check_new(struct authorizer *authorizer, const struct findings *findings,
                                      void (*done)(struct authorization *authorization), void *owner)
{
    // Before Kubernetes 1.35, the API server asks for `get` if the client speaks WebSocket.
    static const char *const verbs[] = {"create", "get"};
    struct person_check *check = calloc(1, sizeof *check);
    if (!check)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        check->grants[i] = (struct grant){
            .checks = {{.verb = span_of(verbs[i]),
                        .version = SPAN("v1"),
                        .resource = SPAN("pods"),
                        .subresource = span_of(findings->match.route->pod_subresource),
                        .namespace = SPAN("{namespace}"),
                        .name = SPAN("{pod}"),
                        .scope = SCOPE_POD}},
            .check_count = 1,
        };
    check->owner = owner;
    check->route = *findings->match.route;
    check->route.grants = check->grants;
    check->route.grant_count = COUNT_OF(check->grants);
    check->match = findings->match;
    check->match.route = &check->route;
    check->facts = (struct request_facts){.match = &check->match, .node = findings->facts.node};
    check->authorization = (struct authorization){.authorizer = authorizer,
                                                  .identity = findings->person,
                                                  .party = findings->party,
                                                  .facts = &check->facts,
                                                  .is_recheck = true,
                                                  .done = done};
    return check;
}
