#include "gate/proxy/recheck.h"

#include "lib/base/backoff.h"
#include "lib/base/log.h"

#define SHORTEST_INTERVAL (SECOND / 2)
#define BACKOFF ((struct backoff){2 * SECOND, 16 * SECOND})

void recheck_after_reload(struct recheck *recheck)
{
    if (recheck->permit && permit_route(permit_terms(recheck->permit))->stream)
        timer_start(recheck->due, 0);
}

static void schedule(struct recheck *recheck, const struct admission *latest)
{
    recheck->failures = 0;
    int64_t expires = permit_terms(admission_permit(latest))->expires;
    timer_start(recheck->due, MAX(expires - RECHECK_LEAD - loop_now(), SHORTEST_INTERVAL));
    if (!admission_has_current_policy(latest))
        recheck_after_reload(recheck);
}

static void on_refused(void *owner, enum outcome outcome, const char *message)
{
    (void)message;
    struct recheck *recheck = owner;
    loop_defer(&recheck->drop_again);
    if (outcome == OUTCOME_NO_VERDICT || outcome == OUTCOME_OUT_OF_MEMORY ||
        outcome == OUTCOME_RATE_LIMITED) {
        timer_start(recheck->due, backoff_pause(BACKOFF, ++recheck->failures, 0));
        return;
    }
    struct error error;
    const struct findings *first = permit_terms(recheck->permit)->findings;
    bool is_person = recheck->again && admission_findings(recheck->again)->stage == ADMISSION_NAMING;
    error_set(&error, "%.256s lost the right to the route %s",
              (is_person ? first->person : first->identity)->username, first->match.route->name);
    log_often("ended a request, since its right was revoked: %s", error.text);
    recheck->revoked(recheck, error.text);
}

// A caller who may now see all can keep its view. Any other change of view revokes the permit.
static void on_permitted(void *owner, const struct permit *permit)
{
    struct recheck *recheck = owner;
    loop_defer(&recheck->drop_again);
    enum view_kind view = permit_terms(permit)->view.kind;
    if (view == VIEW_NONE || view == permit_terms(recheck->permit)->view.kind)
        schedule(recheck, recheck->again);
    else
        on_refused(recheck, OUTCOME_FORBIDDEN, "");
}

static void on_due(void *context)
{
    static const struct admission_events events = {.permitted = on_permitted, .refused = on_refused};
    struct recheck *recheck = context;
    recheck_clear(recheck);
    recheck->again = admission_new(recheck->admitter, &events, recheck);
    if (recheck->again)
        admission_recheck(recheck->again, recheck->permit);
    else
        on_refused(recheck, OUTCOME_OUT_OF_MEMORY, "");
}

// An admission cannot be freed from within its own callback.
static void drop_again(struct task *task)
{
    recheck_clear(CONTAINER_OF(task, struct recheck, drop_again));
}

bool recheck_init(struct recheck *recheck, struct admitter *admitter,
                  void (*revoked)(struct recheck *recheck, const char *message))
{
    *recheck = (struct recheck){.admitter = admitter, .revoked = revoked, .due = timer_new(on_due, recheck)};
    recheck->drop_again.run = drop_again;
    return recheck->due != NULL;
}

void recheck_watch(struct recheck *recheck, const struct admission *admission)
{
    recheck->permit = admission_permit(admission);
    schedule(recheck, admission);
}

void recheck_stop(struct recheck *recheck)
{
    recheck->permit = NULL;
    timer_stop(recheck->due);
    admission_cancel(recheck->again);
}

void recheck_clear(struct recheck *recheck)
{
    task_cancel(&recheck->drop_again);
    admission_free(recheck->again);
    recheck->again = NULL;
}

void recheck_free(struct recheck *recheck)
{
    timer_free(recheck->due);
}
