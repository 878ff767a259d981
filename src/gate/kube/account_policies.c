#include "gate/kube/account_policies.h"

#include "lib/base/json.h"
#include "lib/base/metrics.h"

// Each message of the chart's policies starts with its mark. A mark has spaces, so no name that the API
// server repeats in another error can pass for it.
static const struct {
    const char *name, *mark;
} policies[ACCOUNT_POLICY_COUNT] = {
    [TOKEN_POLICY] = {"tokens", "denied request: node account tokens: "},
    [ENROLL_POLICY] = {"enroll", "denied request: node account enrollment: "},
};

void describe_api_answer(const struct transfer_result *result, struct error *error)
{
    AUTO_JSON cJSON *status = json_parse(result->body);
    const char *message = json_get_string(status, "message");
    if (result->status == 0)
        error_set(error, "the API server: %s", result->problem);
    else
        error_set(error, "the API server answered %d%s%s", result->status, message ? ": " : "",
                  message ? message : "");
}

static bool was_refused_by(enum account_policy policy, const struct transfer_result *result)
{
    AUTO_JSON cJSON *status = result->status == 403 ? json_parse(result->body) : NULL;
    return span_contains(span_of(json_get_string(status, "message")), span_of(policies[policy].mark));
}

// A conflict is found only after admission.
static bool was_admitted(const struct transfer_result *result)
{
    return result->status / 100 == 2 || result->status == 409;
}

static void judge_answer(struct policy_check *check, const struct transfer_result *result)
{
    struct policy_probe *probe = &check->probes[check->next_probe++];
    check->retry_after = MAX(check->retry_after, result->retry_after);
    if (was_refused_by(probe->policy, result)) {
        probe->admitted = false;
        return;
    }
    probe->admitted |= was_admitted(result);
    if (!check->failing && !probe->admitted) {
        describe_api_answer(result, &check->problem);
        error_prefix(&check->problem, "cannot verify the %s admission policy", policies[probe->policy].name);
    }
    check->failing = true;
}

static void finish(struct policy_check *check)
{
    check->passed = !check->failing;
    for (int policy = ACCOUNT_POLICY_COUNT - 1; policy >= 0; policy--)
        if (policy_is_missing(check, policy))
            error_set(&check->problem,
                      "the %s admission policy of the node accounts in %s is not in force; restore the "
                      "ValidatingAdmissionPolicy and its binding, as helm upgrade does",
                      policies[policy].name, check->namespace);
    check->done(check);
}

static void send_next_probe(struct policy_check *check);

static void on_answer(void *context, const struct transfer_result *result)
{
    struct policy_check *check = context;
    enum account_policy policy = check->probes[check->next_probe].policy;
    bool was_missing = policy_is_missing(check, policy);
    check->transfer = NULL;
    judge_answer(check, result);
    // The owner must hear at once that a policy has gone. The next check sends the remaining probes.
    if (!was_missing && policy_is_missing(check, policy))
        finish(check);
    else
        send_next_probe(check);
}

// A probe that tells nothing does not end the check, since a later one may show a policy to be missing.
static void send_next_probe(struct policy_check *check)
{
    while (check->next_probe < check->probe_count) {
        const struct policy_probe *probe = &check->probes[check->next_probe];
        AUTO_BUF struct buf path = {0};
        buf_printf(&path, "%.*s?dryRun=All", SPAN_ARG(buf_span(&probe->path)));
        struct transfer_request request = {
            .path = buf_span(&path),
            .body = buf_span(&probe->body),
            .timeout = API_TIMEOUT,
            .size_limit = API_ANSWER_LIMIT,
        };
        if (!path.failed && !probe->path.failed && !probe->body.failed &&
            (check->transfer = transfer_start(check->api, &request, on_answer, check)))
            return;
        judge_answer(check, &(struct transfer_result){.problem = "out of memory"});
    }
    finish(check);
}

struct policy_probe *policy_check_add_probe(struct policy_check *check, enum account_policy policy)
{
    struct policy_probe *probe = &check->probes[check->probe_count++];
    probe->policy = policy;
    return probe;
}

void policy_check_start(struct policy_check *check)
{
    if (check->transfer)
        return;
    check->next_probe = 0;
    check->failing = false;
    check->retry_after = 0;
    send_next_probe(check);
}

bool policy_is_missing(const struct policy_check *check, enum account_policy policy)
{
    for (size_t i = 0; i < check->probe_count; i++)
        if (check->probes[i].policy == policy && check->probes[i].admitted)
            return true;
    return false;
}

void policy_check_write_metrics(const struct policy_check *check, struct buf *out)
{
    const char *name = "node_account_policy_missing";
    metrics_write_family(out, name, "gauge",
                         "1 while a dry run shows that an admission policy is not in force.");
    for (int policy = 0; policy < ACCOUNT_POLICY_COUNT; policy++)
        metrics_write_sample(out, name, policy_is_missing(check, policy),
                             "account_namespace=\"%s\",policy=\"%s\"", check->namespace,
                             policies[policy].name);
}

void policy_check_free(struct policy_check *check)
{
    transfer_cancel(check->transfer);
    for (size_t i = 0; i < check->probe_count; i++) {
        buf_free(&check->probes[i].path);
        buf_free(&check->probes[i].body);
    }
}
