#include "gate/proxy/comparison.h"

#include <stdlib.h>

#define TIMEOUT SECOND

struct comparison {
    struct admission *enforcing;
    struct timer *deadline;
    comparison_done_fn *done;
    void *owner;
};

// A right on pods is narrower than one on the node, and the gate's own narrower than the kubelet's.
static const char *narrowest_grant(const struct route *route)
{
    const struct grant *narrowest = route->grants;
    for (const struct grant *grant = route->grants; grant < route->grants + route->grant_count; grant++) {
        for (const struct check *check = grant->checks; check < grant->checks + grant->check_count; check++) {
            if (check->scope == SCOPE_POD)
                return grant->text;
            if (check == route->subject)
                narrowest = grant;
        }
    }
    return narrowest->text;
}

static const char *would_refuse(const struct admission *enforcing, enum outcome outcome)
{
    const struct findings *findings = admission_findings(enforcing);
    switch (outcome) {
    case OUTCOME_OK: // but perhaps with a lesser view than the kubelet gives
        return permit_terms(admission_permit(enforcing))->view.kind == VIEW_NONE
                   ? NULL
                   : narrowest_grant(findings->match.route);
    case OUTCOME_FORBIDDEN: // without a word from the authorizer, no right would have helped
        return findings->reason ? narrowest_grant(findings->match.route) : "relayed through nodes/proxy";
    case OUTCOME_ROUTE_OFF:
        return "route off";
    case OUTCOME_NO_ROUTE:
    case OUTCOME_WRONG_METHOD:
        return "no route";
    case OUTCOME_BAD_REQUEST:
        return "body or query";
    default:
        return NULL;
    }
}

static void conclude(void *owner, enum outcome outcome, const char *message)
{
    (void)message;
    struct comparison *comparison = owner;
    comparison_cancel(comparison);
    comparison->done(comparison->owner, would_refuse(comparison->enforcing, outcome));
}

static void on_permitted(void *owner, const struct permit *permit)
{
    (void)permit;
    conclude(owner, OUTCOME_OK, "");
}

static void on_deadline(void *context)
{
    conclude(context, OUTCOME_NO_VERDICT, "");
}

struct comparison *comparison_new(struct admitter *admitter, comparison_done_fn *done, void *owner)
{
    static const struct admission_events events = {.permitted = on_permitted, .refused = conclude};
    struct comparison *comparison = malloc(sizeof *comparison);
    if (!comparison)
        return NULL;
    *comparison = (struct comparison){admission_new(admitter, &events, comparison),
                                      timer_new(on_deadline, comparison), done, owner};
    if (comparison->enforcing && comparison->deadline)
        return comparison;
    comparison_free(comparison);
    return NULL;
}

void comparison_start(struct comparison *comparison, const struct permit *permit)
{
    timer_start(comparison->deadline, TIMEOUT);
    admission_recheck_enforcing(comparison->enforcing, permit);
}

void comparison_cancel(struct comparison *comparison)
{
    if (!comparison)
        return;
    timer_stop(comparison->deadline);
    admission_cancel(comparison->enforcing);
}

void comparison_free(struct comparison *comparison)
{
    if (!comparison)
        return;
    admission_free(comparison->enforcing);
    timer_free(comparison->deadline);
    free(comparison);
}
