#include "gate/enroll/controller.h"

#include "gate/enroll/roster.h"
#include "gate/kube/account_policies.h"
#include "gate/kube/list_watch.h"
#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define TICK (SECOND / 2)
#define PARALLEL_WRITES 8
// A right is granted only this soon after the last dry run of a check that passed.
#define VERIFIED_FOR SECOND
#define CHECK_BACKOFF ((struct backoff){SECOND, 2 * SECOND})
// How long a write has to show in a watch before it is made again.
#define REST (2 * SECOND)
// For one node, so that a fight with another controller stays slow and holds up no other node.
#define NODE_WRITES_PER_SECOND 0.2
#define NODE_WRITE_BURST 20
// Beyond these, all writes pause.
#define FAILURES_PER_SECOND 2
#define FAILURE_BURST 20
#define FAILURE_PAUSE (2 * SECOND)

// No Node is meant. Dry runs store nothing, and none of these would grant anything.
#define PROBE_NAME "kubelet-gate-policy-probe"

struct write {
    struct controller *controller;
    struct transfer *transfer; // NULL while this slot is free
    struct member *member;
    struct step step;
};

struct controller {
    struct controller_options options;
    struct roster roster;
    struct list resting;
    struct buf paths[OBJECT_KIND_COUNT], namespace_selector;
    struct list_watch *followers[FEED_COUNT];
    struct policy_check check;
    int64_t checked_at, next_check;
    bool verified, withdrawing;
    struct write writes[PARALLEL_WRITES];
    struct rate failures;
    int64_t paused_until;
    unsigned failed_checks; // in a row
    uint64_t writes_made, writes_failed;
    struct task work;
    struct timer *tick;
};

static const struct {
    const char *method, *verb;
} actions[] = {
    [CREATE] = {"POST", "create"},
    [REPLACE] = {"PUT", "update"},
    [DELETE] = {"DELETE", "delete"},
};

// Writing

static void rest(struct controller *controller, struct member *member)
{
    member->rests_until = loop_now() + REST;
    list_append(&controller->resting, &member->queue);
}

static void note_failure(struct controller *controller, const struct write *write,
                         const struct transfer_result *result)
{
    struct error error;
    describe_api_answer(result, &error);
    log_often("cannot %s the %s of the node %s: %s", actions[write->step.action].verb,
              object_types[write->step.kind].kind, write->member->name, error.text);
    controller->writes_failed++;
    bool too_many = !rate_take(&controller->failures, FAILURES_PER_SECOND, FAILURE_BURST, loop_now());
    int64_t pause = MAX(MIN(result->retry_after, RETRY_AFTER_LIMIT), too_many ? FAILURE_PAUSE : 0);
    controller->paused_until = MAX(controller->paused_until, loop_now() + pause);
}

static void on_written(void *context, const struct transfer_result *result)
{
    struct write *write = context;
    struct controller *controller = write->controller;
    struct member *member = write->member;
    bool watch_is_behind = result->status == (write->step.action == CREATE ? 409 : 404);
    write->transfer = NULL;
    if (result->status / 100 == 2) {
        controller->writes_made++;
        log_info("%sd the %s of the node %s", actions[write->step.action].verb,
                 object_types[write->step.kind].kind, member->name);
    } else if (!watch_is_behind) {
        note_failure(controller, write, result);
    }
    // An event that came meanwhile has made it due.
    if (!member->queue.list)
        rest(controller, member);
    roster_release(&controller->roster, member);
    loop_defer(&controller->work);
}

// An update names no version, and so replaces whatever is there.
static bool start_write(struct write *write, struct member *member, struct step step)
{
    struct controller *controller = write->controller;
    const struct blueprint *blueprint = &controller->roster.blueprint;
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf body = {0};
    object_write_collection(&path, blueprint, step.kind);
    if (step.action != CREATE) {
        buf_add_char(&path, '/');
        object_write_name(&path, blueprint, step.kind, member->name);
    }
    if (step.action != DELETE)
        object_write(&body, blueprint, step.kind, member->name);
    struct transfer_request request = {
        .method = actions[step.action].method,
        .path = buf_span(&path),
        .body = buf_span(&body),
        .timeout = API_TIMEOUT,
        .size_limit = API_ANSWER_LIMIT,
    };
    if (path.failed || body.failed ||
        !(write->transfer = transfer_start(controller->options.api, &request, on_written, write)))
        return false;
    write->member = member;
    write->step = step;
    member->busy = true;
    return true;
}

static struct write *free_slot(struct controller *controller)
{
    for (size_t i = 0; i < PARALLEL_WRITES; i++)
        if (!controller->writes[i].transfer)
            return &controller->writes[i];
    return NULL;
}

static void work_on_due_members(struct controller *controller)
{
    int64_t now = loop_now();
    LIST_EACH (link, &controller->roster.due) {
        struct member *member = CONTAINER_OF(link, struct member, queue);
        struct write *slot = free_slot(controller);
        if (!slot)
            return;
        if (member->busy)
            continue;
        struct step step = member_next_step(member, controller->withdrawing);
        bool grants = step.action == CREATE || step.action == REPLACE;
        if (grants && controller->verified && now > controller->checked_at + VERIFIED_FOR) {
            policy_check_start(&controller->check);
            return;
        }
        list_remove(link);
        // Everyone is due again once the policies hold.
        if (step.action == DO_NOTHING || (grants && !controller->verified))
            continue;
        if (!rate_take(&member->writes, NODE_WRITES_PER_SECOND, NODE_WRITE_BURST, now) ||
            !start_write(slot, member, step))
            rest(controller, member);
    }
}

static void work(struct task *task)
{
    struct controller *controller = CONTAINER_OF(task, struct controller, work);
    struct roster *roster = &controller->roster;
    if (roster->namespace_changed) {
        roster->namespace_changed = false;
        for (int kind = ROLE; kind <= BINDING; kind++) {
            roster->feeds[kind].store.listed = false;
            list_watch_list_again(controller->followers[kind]);
        }
    }
    if (roster_is_complete(roster) && loop_now() >= controller->paused_until)
        work_on_due_members(controller);
}

static void on_roster_changed(struct roster *roster)
{
    loop_defer(&CONTAINER_OF(roster, struct controller, roster)->work);
}

// The policies

static void on_checked(struct policy_check *check)
{
    struct controller *controller = CONTAINER_OF(check, struct controller, check);
    bool withdrawing = policy_is_missing(check, TOKEN_POLICY);
    if (withdrawing && !controller->withdrawing)
        log_warning("deleting every node account, since %s", check->problem.text);
    else if (!check->passed)
        log_often("enrolling no node: %s", check->problem.text);
    else if (!controller->verified)
        log_info("both admission policies are in force");
    if (check->passed != controller->verified || withdrawing != controller->withdrawing)
        roster_make_all_due(&controller->roster);

    int64_t interval = controller->options.check_interval;
    controller->verified = check->passed;
    controller->withdrawing = withdrawing;
    controller->checked_at = loop_now();
    controller->failed_checks = check->passed ? 0 : controller->failed_checks + 1;
    struct backoff backoff = CHECK_BACKOFF;
    backoff.longest = MIN(backoff.longest, interval);
    controller->next_check =
        loop_now() +
        (check->passed ? interval : backoff_pause(backoff, controller->failed_checks, check->retry_after));
    loop_defer(&controller->work);
}

static void add_probes(struct controller *controller)
{
    const struct blueprint *blueprint = &controller->roster.blueprint;
    // First, since the loss of this policy is the more urgent news.
    struct policy_probe *probe = policy_check_add_probe(&controller->check, TOKEN_POLICY);
    object_write_collection(&probe->path, blueprint, ACCOUNT);
    buf_add_text(&probe->body,
                 "{\"metadata\":{\"name\":\"" PROBE_NAME "\",\"labels\":{\"" PROBE_LABEL "\":\"true\"}}}");

    probe = policy_check_add_probe(&controller->check, ENROLL_POLICY);
    object_write_collection(&probe->path, blueprint, ROLE);
    buf_add_text(&probe->body, "{\"metadata\":{\"name\":\"" PROBE_NAME "\"}}");

    probe = policy_check_add_probe(&controller->check, ENROLL_POLICY);
    object_write_collection(&probe->path, blueprint, BINDING);
    buf_add_text(&probe->body, "{\"metadata\":{\"name\":\"" PROBE_NAME "\"},"
                               "\"roleRef\":{\"kind\":\"ClusterRole\",\"name\":\"" PROBE_NAME "\"}}");
}

// The whole

static void on_tick(void *context)
{
    struct controller *controller = context;
    timer_start(controller->tick, TICK);
    if (loop_now() >= controller->next_check)
        policy_check_start(&controller->check);
    LIST_EACH (link, &controller->resting)
        if (loop_now() >= CONTAINER_OF(link, struct member, queue)->rests_until)
            list_append(&controller->roster.due, link);
    loop_defer(&controller->work);
}

// Roles and bindings are told by their names and not selected by a label, which an edit could remove.
static bool follow_cluster(struct controller *controller)
{
    buf_printf(&controller->namespace_selector, "metadata.name=%s", controller->options.namespace);
    struct list_watch_options feeds[FEED_COUNT] = {
        [NODES] = {.resource = "nodes", .path = "/api/v1/nodes"},
        [NAMESPACE] = {.resource = "namespaces",
                       .path = "/api/v1/namespaces",
                       .field_selector = buf_string(&controller->namespace_selector)},
    };
    bool failed = controller->namespace_selector.failed;
    for (int kind = 0; kind < OBJECT_KIND_COUNT; kind++) {
        object_write_collection(&controller->paths[kind], &controller->roster.blueprint, kind);
        feeds[kind].resource = object_types[kind].resource;
        feeds[kind].path = buf_string(&controller->paths[kind]);
        failed |= controller->paths[kind].failed;
    }
    for (int subject = 0; subject < FEED_COUNT && !failed; subject++) {
        feeds[subject].api = controller->options.api;
        feeds[subject].store = &controller->roster.feeds[subject].store;
        failed = !(controller->followers[subject] = list_watch_new(&feeds[subject]));
    }
    return !failed;
}

struct controller *controller_new(const struct controller_options *options)
{
    struct controller *controller = malloc(sizeof *controller);
    if (!controller)
        return NULL;
    *controller = (struct controller){
        .options = *options,
        .roster = {.blueprint = {.namespace = options->namespace, .rights = options->rights},
                   .gate_labels = options->gate_labels,
                   .changed = on_roster_changed},
        .check = {.api = options->api,
                  .namespace = options->namespace,
                  .done = on_checked,
                  .problem = {"verifying the admission policies"}},
        .work.run = work,
        .tick = timer_new(on_tick, controller),
    };
    for (size_t i = 0; i < PARALLEL_WRITES; i++)
        controller->writes[i].controller = controller;
    roster_init(&controller->roster);
    add_probes(controller);
    if (!controller->tick || !follow_cluster(controller)) {
        controller_free(controller);
        return NULL;
    }
    timer_start(controller->tick, 0);
    return controller;
}

void controller_free(struct controller *controller)
{
    if (!controller)
        return;
    task_cancel(&controller->work);
    timer_free(controller->tick);
    policy_check_free(&controller->check);
    for (size_t i = 0; i < PARALLEL_WRITES; i++)
        transfer_cancel(controller->writes[i].transfer);
    for (int subject = 0; subject < FEED_COUNT; subject++)
        list_watch_free(controller->followers[subject]);
    for (int kind = 0; kind < OBJECT_KIND_COUNT; kind++)
        buf_free(&controller->paths[kind]);
    buf_free(&controller->namespace_selector);
    roster_free(&controller->roster);
    free(controller);
}

const char *controller_why_unready(const struct controller *controller)
{
    if (!controller->verified)
        return controller->check.problem.text;
    return roster_is_complete(&controller->roster) ? NULL : "listing the nodes and their accounts";
}

void controller_write_metrics(const struct controller *controller, struct buf *out)
{
    const char *namespace = controller->options.namespace;
    size_t nodes = 0;
    size_t pending = 0;
    metrics_write_family(out, "enroll_gate_expected", "gauge", "1 for each node that should have a gate.");
    LIST_EACH (link, &controller->roster.members.by_age) {
        const struct member *member = CONTAINER_OF(link, struct member, entry.age);
        bool has_node = member->conditions[NODES] != ABSENT;
        nodes += has_node;
        pending += member_next_step(member, false).action != DO_NOTHING;
        if (has_node && member->expects_gate)
            buf_printf(out, "kubelet_gate_enroll_gate_expected{account_namespace=\"%s\",account=\"%s\"} 1\n",
                       namespace, member->name);
    }
    metrics_write_family(out, "enroll_ready", "gauge", "1 while the controller is able to enroll nodes.");
    metrics_write_sample(out, "enroll_ready", !controller_why_unready(controller), "account_namespace=\"%s\"",
                         namespace);
    metrics_write_single(out, "enroll_nodes", "gauge", "Nodes that the controller knows.", nodes);
    metrics_write_single(out, "enroll_pending_nodes", "gauge",
                         "Nodes, deleted ones included, whose objects are not yet as they should be.",
                         pending);
    metrics_write_family(out, "enroll_writes_total", "counter",
                         "Creations, updates and deletions of objects.");
    metrics_write_sample(out, "enroll_writes_total", controller->writes_made, "result=\"ok\"");
    metrics_write_sample(out, "enroll_writes_total", controller->writes_failed, "result=\"error\"");
    policy_check_write_metrics(&controller->check, out);
}
