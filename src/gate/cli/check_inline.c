// kubelet-gate check-inline: asks the API server for a pod's log and for an exec in it, and reads from the
// gate's own metrics that each call passed the gate. The chart's `helm test` runs it in the pod that it
// names. It first names the nodes that are not guarded.
//
// A call that succeeds proves too little, since the API server may have a way around the gate. It passes on
// no header of the kubelet's with a log, so the gate's count of requests is the evidence.
#include "gate/cli/commands.h"
#include "gate/inline/census.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/cli/flags.h"
#include "lib/http/fetch.h"
#include "lib/http/transfer.h"
#include "lib/kube/cluster.h"
#include "lib/policy/path.h"

#include <stdio.h>

#define TIMEOUT (10 * SECOND)
#define METRICS_SIZE_LIMIT MIB
#define REFUSAL_SIZE_LIMIT (4 * KIB)
#define ATTEMPTS 30 // a second apart, while the kubelet does not yet know that the container runs

struct call_kind {
    const char *route, *command, *method, *subresource_and_query, *upgrade, *headers;
    int success;
};

static const struct call_kind call_kinds[] = {
    {"container-logs", "kubectl logs", "GET", "log?limitBytes=1", NULL, NULL, 200},
    // The kubelet runs the command only once the client has opened its streams, which this one never does.
    {"exec", "kubectl exec", "POST", "exec?command=kubelet-gate-check-inline&stdout=true", "SPDY/3.1",
     "X-Stream-Protocol-Version: v4.channel.k8s.io\r\n", 101},
};

struct inline_check {
    const char *kubeconfig, *namespace, *pod, *admin_url;
    struct strings routes;
    struct census_options census;
    struct remote *api, *admin;
};

// One call to the API server

struct attempt {
    struct fetch fetch;
    int status;      // 0 if no answer came
    struct buf said; // the body of a refusal, or why no answer came
};

static void end_attempt(void *owner)
{
    struct attempt *attempt = owner;
    fetch_cancel(&attempt->fetch);
    loop_stop();
}

static void on_head(void *owner, const struct head *response)
{
    struct attempt *attempt = owner;
    attempt->status = response->status;
    if (attempt->status < 300)
        end_attempt(attempt);
}

static void on_data(void *owner, struct span bytes)
{
    struct attempt *attempt = owner;
    buf_add(&attempt->said, span_head(bytes, REFUSAL_SIZE_LIMIT - attempt->said.len));
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    (void)failure;
    on_data(owner, span_of(problem));
    end_attempt(owner);
}

static void on_late(void *owner)
{
    on_data(owner, SPAN("no answer in time"));
    end_attempt(owner);
}

static bool try_call(const struct inline_check *check, const struct call_kind *kind, struct attempt *attempt)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = end_attempt, .failed = on_failed};
    AUTO_BUF struct buf target = {0};
    AUTO_BUF struct buf headers = {0};
    transfer_write_target(&target, check->api, SPAN("/api/v1"));
    buf_printf(&target, "/namespaces/%s/pods/%s/%s", check->namespace, check->pod,
               kind->subresource_and_query);
    transfer_write_headers(&headers, "*/*", false);
    buf_add_text(&headers, kind->headers);
    struct timer *deadline = target.failed || headers.failed ? NULL : timer_new(on_late, attempt);
    if (!deadline)
        return false;

    attempt->status = 0;
    buf_clear(&attempt->said);
    attempt->fetch = (struct fetch){.events = &events,
                                    .owner = attempt,
                                    .remote = check->api,
                                    .method = span_of(kind->method),
                                    .target = buf_span(&target),
                                    .headers = buf_span(&headers),
                                    .upgrade = span_of(kind->upgrade)};
    timer_start(deadline, TIMEOUT);
    fetch_start(&attempt->fetch);
    loop_run();
    timer_free(deadline);
    return true;
}

// The gate's count

// How many requests on a route the gate has answered. A route has no sample until it has had one.
static bool count_answers(const struct inline_check *check, const char *route, uint64_t *count,
                          struct error *error)
{
    struct transfer_request request = {.path = SPAN("/metrics"),
                                       .accept = "text/plain",
                                       .timeout = TIMEOUT,
                                       .size_limit = METRICS_SIZE_LIMIT};
    AUTO_BUF struct buf metrics = {0};
    struct error cause;
    int status = 0;
    if (!transfer_wait(check->admin, &request, &status, &metrics, &cause))
        return fail(error, "--admin-url: %s; check that the gate's pod runs on this node", cause.text);
    if (status != 200 || !span_contains(buf_span(&metrics), SPAN("kubelet_gate_")))
        return fail(error, "--admin-url: it answered %d, and not with a gate's metrics", status);

    char series[128];
    snprintf(series, sizeof series, "kubelet_gate_request_duration_seconds_count{route=\"%s\"}", route);
    *count = 0;
    for (struct span rest = buf_span(&metrics); rest.len > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (span_is(span_cut(&line, ' '), series))
            return span_to_uint(line, UINT64_MAX, count) ||
                   fail(error, "--admin-url: %s is no count", series);
    }
    return true;
}

// The verdict

static const char *advice_for(int status, bool reached_gate)
{
    if (!reached_gate)
        return "it did not reach the gate; check the caller's rights on the pod, and that the API server can "
               "reach the node";
    if (status == 401)
        return "the gate does not trust the API server's client certificate; set clientCA.hostPath";
    if (status == 403)
        return "the gate refused the API server; put the user that it names into inline.apiServerUsers";
    return "the gate's log and `kubelet-gate check` say more";
}

static bool print_verdict(const struct call_kind *kind, const struct attempt *attempt, bool reached_gate)
{
    bool worked = attempt->status == kind->success;
    if (worked && reached_gate) {
        printf("ok      %s: the API server's call passed the gate\n", kind->command);
    } else if (worked) {
        printf("FAILED  %s: it works, but the gate never saw the call, so the API server reaches the kubelet "
               "another way\n",
               kind->command);
    } else {
        AUTO_JSON cJSON *refusal = json_parse(buf_span(&attempt->said));
        const char *message = json_get_string(refusal, "message");
        AUTO_BUF struct buf said = {0};
        log_write_printable(&said, span_trim(message ? span_of(message) : buf_span(&attempt->said)));
        printf("FAILED  %s: %s; %s\n", kind->command, buf_string(&said),
               advice_for(attempt->status, reached_gate));
    }
    fflush(stdout);
    return worked && reached_gate;
}

static bool check_call(const struct inline_check *check, const struct call_kind *kind, bool *passed,
                       struct error *error)
{
    struct attempt attempt = {0};
    uint64_t before = 0, after = 0;
    bool tried = false;
    for (int left = ATTEMPTS - 1;; left--) {
        tried = count_answers(check, kind->route, &before, error) &&
                (try_call(check, kind, &attempt) || fail_memory(error)) &&
                count_answers(check, kind->route, &after, error);
        if (!tried || attempt.status != 400 || left == 0)
            break;
        uv_sleep(SECOND);
    }
    *passed = tried && print_verdict(kind, &attempt, after > before);
    buf_free(&attempt.said);
    return tried;
}

// The command

static bool describe_admin(const void *url, struct arena *arena, struct file_set *files,
                           struct remote_config *config, struct error *error)
{
    (void)arena;
    (void)files;
    struct error cause;
    return url_parse(url, &config->url, &cause) || fail(error, "--admin-url: %s", cause.text);
}

static const struct call_kind *find_call_kind(const char *route)
{
    for (size_t i = 0; i < COUNT_OF(call_kinds); i++)
        if (strcmp(call_kinds[i].route, route) == 0)
            return &call_kinds[i];
    return NULL;
}

static bool check_usage(const struct inline_check *check, struct error *error)
{
    if (!is_dns_subdomain(span_of(check->namespace)) || !is_dns_subdomain(span_of(check->pod)))
        return fail(error, "--namespace and --pod: name a running pod on the gate's node");
    if (!check->admin_url)
        return fail(error, "--admin-url: give the gate's admin listener, such as http://192.0.2.1:10271");
    for (size_t i = 0; i < check->routes.count; i++)
        if (!find_call_kind(check->routes.items[i]))
            return fail(error, "--routes: it can try container-logs and exec, not \"%s\"",
                        check->routes.items[i]);
    return check->routes.count > 0 || check->census.selector ||
           fail(error, "--routes: name container-logs, exec or both");
}

static int run_inline_check(struct inline_check *check)
{
    struct error error;
    if (!loop_init(&error))
        return report_failure(&error);
    bool able = (check->api = remote_new("api-server", describe_api_server, check->kubeconfig, &error)) &&
                (check->admin = remote_new("gate", describe_admin, check->admin_url, &error));
    bool all_passed = true;
    check->census.namespace = check->namespace;
    able = able && (!check->census.selector || census_print(check->api, &check->census, &all_passed, &error));
    for (size_t i = 0; able && i < check->routes.count; i++) {
        bool passed;
        able = check_call(check, find_call_kind(check->routes.items[i]), &passed, &error);
        all_passed &= passed;
    }
    remote_free(check->admin);
    remote_free(check->api);
    loop_close();
    if (!able)
        return report_failure(&error);
    return all_passed ? EXIT_OK : EXIT_FAILED;
}

int command_check_inline(int argc, char **argv)
{
    struct inline_check check = {0};
    struct flag flags[] = {
        {"namespace", .kind = FLAG_STRING, .value = &check.namespace, .placeholder = "NAME",
         .help = "The namespace of --pod."},
        {"pod", .kind = FLAG_STRING, .value = &check.pod, .placeholder = "NAME",
         .help = "A running pod with one container, on the gate's node. Nothing is run in it."},
        {"admin-url", .kind = FLAG_STRING, .value = &check.admin_url, .placeholder = "URL",
         .help = "The admin listener of the gate on that node, as http://HOST:PORT."},
        {"routes", .kind = FLAG_LIST, .value = &check.routes, .placeholder = "NAMES",
         .initial = "container-logs,exec", .help = "Which of these two calls to try."},
        {"selector", .kind = FLAG_STRING, .value = &check.census.selector, .placeholder = "LABELS",
         .help =
             "Selects the gates' pods in that namespace. With it, every node without a ready one is named."},
        {"gate-node-labels", .kind = FLAG_LIST, .value = &check.census.node_labels, .placeholder = "LABELS",
         .help = "The KEY=VALUE labels of the nodes that should have a gate. Others do not fail the check."},
        {"kubeconfig", .kind = FLAG_STRING, .value = &check.kubeconfig, .placeholder = "FILE",
         .help = "How to reach the API server. Unless given, the pod's service account."},
    };
    struct command_line line = {
        "check-inline", NULL,
        "Call a pod through the API server, as kubectl logs and kubectl exec do, and confirm that an inline\n"
        "gate handled each call. Needs get pods/log and create pods/exec on that pod.\n",
        flags, .flag_count = COUNT_OF(flags)};
    struct error error;
    int exit_code;
    if (flags_parse(&line, argc, argv, &exit_code))
        exit_code =
            check_usage(&check, &error) ? run_inline_check(&check) : usage_error(line.name, "%s", error.text);
    arena_free(&line.arena);
    return exit_code;
}
