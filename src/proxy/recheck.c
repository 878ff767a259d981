// An open exchange is authorized again before its allow expires. Only a verdict ends it, never an outage.
#include "base/log.h"
#include "proxy/exchange.h"

#define SHORTEST_INTERVAL (SECOND / 2)
#define OUTAGE_INTERVAL (2 * SECOND)

void recheck_schedule(struct exchange *exchange, int64_t valid_until)
{
    timer_start(exchange->kit.recheck_due, MAX(valid_until - RECHECK_LEAD - loop_now(), SHORTEST_INTERVAL));
}

static void revoke_exchange(struct exchange *exchange)
{
    const char *user = exchange->identity->username;
    log_often("ended a request of %s on the route %s: its right was revoked", user,
              exchange->match.route->name);
    exchange_fail(exchange, OUTCOME_REVOKED, "%s lost the right to the route %s", user,
                  exchange->match.route->name);
}

static void on_rechecked(struct authorization *authorization)
{
    struct exchange *exchange = CONTAINER_OF(authorization, struct exchange, recheck.authorization);
    enum view_kind view = authorization->decision.view;
    if (authorization->outcome == OUTCOME_NO_VERDICT)
        timer_start(exchange->kit.recheck_due, OUTAGE_INTERVAL + (int64_t)(random_bits() % OUTAGE_INTERVAL));
    else if (authorization->outcome == OUTCOME_OK && (view == exchange->view_kind || view == VIEW_NONE))
        recheck_schedule(exchange, authorization->valid_until);
    else
        revoke_exchange(exchange);
}

void recheck_start(void *context)
{
    struct exchange *exchange = context;
    struct gate *gate = exchange->gate;
    struct recheck *recheck = &exchange->recheck;
    policy_unref(recheck->policy);
    *recheck = (struct recheck){
        .policy = policy_ref(gate->policy),
        .match = policy_match(gate->policy, exchange->call->request.head.method, &exchange->kit.path),
        .facts = exchange->facts,
        .authorization = {.authorizer = &gate->authorizer,
                          .identity = exchange->identity,
                          .facts = &recheck->facts,
                          .is_recheck = true,
                          .done = on_rechecked},
    };
    recheck->facts.match = &recheck->match;

    const struct route *route = recheck->match.route;
    if (!route || gate_route_barrier(gate, route))
        revoke_exchange(exchange);
    else if (route->anonymous)
        recheck_schedule(exchange, loop_now() + gate->authorizer.allow_ttl);
    else
        authorization_start(&recheck->authorization);
}
