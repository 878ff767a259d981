// kubelet-gate check: loads what serve would, then tries the API server and the upstream as the gate.
#include "gate/auth/jwks.h"
#include "gate/cli/commands.h"
#include "gate/cli/serve_options.h"
#include "gate/upstream/node_table.h"
#include "lib/base/flag_names.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/net/tls.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#define TIMEOUT (10 * SECOND)
#define NODE_SIZE_LIMIT (16 * MIB)

enum finding {
    GOOD,
    NOTE,
    FAILURE,
};

struct checker {
    struct gate *gate;
    struct fetch_node node; // for a gateway, the one that stands for all
    size_t failures;
};

PRINTF_LIKE(3) static void report(struct checker *checker, enum finding finding, const char *format, ...)
{
    static const char *const labels[] = {[GOOD] = "ok", [NOTE] = "note", [FAILURE] = "FAILED"};
    char text[2 * KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    flag_names_apply(text, sizeof text);

    AUTO_BUF struct buf line = {0};
    log_write_printable(&line, span_of(text));
    printf("%-6s  %s\n", labels[finding], buf_string(&line));
    fflush(stdout);
    checker->failures += finding == FAILURE;
}

// Why `remote` answered 401.
static const char *credential_problem(const struct remote *remote, const char *usual)
{
    const char *out_of_date = tls_client_certificate_problem(remote->tls);
    return out_of_date ? out_of_date : usual;
}

// The API server

// The status, or 0 if it is not even worth asking anything else.
static int use_right_at(struct checker *checker, struct remote *api, const char *right, struct span path,
                        struct span body, struct buf *answer)
{
    struct transfer_request request = {
        .path = path, .body = body, .timeout = TIMEOUT, .size_limit = NODE_SIZE_LIMIT};
    struct error error;
    int status = 0;
    if (!transfer_wait(api, &request, &status, answer, &error))
        report(checker, FAILURE, "API server at %s:%u: %s; check --kubeconfig and the network", api->url.host,
               api->url.port, error.text);
    else if (status == 401)
        report(checker, FAILURE, "API server: %s; check --kubeconfig",
               credential_problem(api, "it does not accept the gate's credential"));
    else if (status == 403)
        report(checker, FAILURE, "API server: the gate lacks %s; grant it in a ClusterRole", right);
    else if (status != 200 && status != 201)
        report(checker, FAILURE, "API server: it answered %d when the gate tried to %s", status, right);
    else
        report(checker, GOOD, "API server: the gate may %s", right);
    return status == 401 ? 0 : status;
}

static int use_right(struct checker *checker, const char *right, struct span path, struct span body,
                     struct buf *answer)
{
    return use_right_at(checker, checker->gate->api, right, path, body, answer);
}

static void check_api_service(struct checker *checker)
{
    AUTO_BUF struct buf answer = {0};
    use_right_at(checker, checker->gate->pod_reader, "list pods",
                 SPAN("/api/v1/pods?fieldSelector=metadata.name%3Dnone"), SPAN(""), &answer);
    if (!checker->gate->options->front_proxy.ca_file)
        use_right(
            checker, "list the ConfigMap extension-apiserver-authentication in kube-system",
            SPAN(
                "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3Dextension-apiserver-authentication"),
            SPAN(""), &answer);
}

static void check_signing_keys(struct checker *checker)
{
    struct transfer_request request = {.path = SPAN(JWKS_PATH),
                                       .accept = JWKS_MEDIA_TYPE,
                                       .timeout = TIMEOUT,
                                       .size_limit = JWKS_SIZE_LIMIT};
    AUTO_BUF struct buf answer = {0};
    struct key_set keys = {0};
    struct error error;
    int status = 0;
    if (transfer_wait(checker->gate->api, &request, &status, &answer, &error) && status == 200 &&
        key_set_parse(&keys, buf_span(&answer)) && keys.count > 0)
        report(checker, GOOD, "API server: the gate can read the keys that sign tokens");
    else
        report(checker, NOTE,
               "API server: no keys at " JWKS_PATH
               ", so every new token counts against --unverified-token-qps%s",
               status == 403 ? "; bind the gate to system:service-account-issuer-discovery" : "");
    key_set_free(&keys);
}

static bool check_reviews(struct checker *checker)
{
    AUTO_BUF struct buf token_review = {0};
    AUTO_BUF struct buf access_review = {0};
    AUTO_BUF struct buf answer = {0};
    token_review_write(&token_review, SPAN("kubelet-gate-check"), &checker->gate->options->audiences);
    access_review_write(&access_review, checker->gate->admitter.anonymous,
                        &(struct check){.verb = SPAN("get"), .url = SPAN("/healthz")});
    return use_right(checker, "create tokenreviews.authentication.k8s.io", SPAN(TOKEN_REVIEW_PATH),
                     buf_span(&token_review), &answer) &&
           use_right(checker, "create subjectaccessreviews.authorization.k8s.io", SPAN(ACCESS_REVIEW_PATH),
                     buf_span(&access_review), &answer);
}

static bool pick_node(struct checker *checker)
{
    AUTO_BUF struct buf answer = {0};
    AUTO_BUF struct buf next_page = {0};
    use_right(checker, "watch nodes",
              SPAN("/api/v1/nodes?watch=1&timeoutSeconds=1&fieldSelector=metadata.name%3Dnone"), SPAN(""),
              &answer);
    if (use_right(checker, "list nodes", SPAN("/api/v1/nodes?limit=1"), SPAN(""), &answer) != 200)
        return false;

    AUTO_JSON cJSON *list = json_parse(buf_span(&answer));
    const char *name = json_get_string(
        json_get_object(cJSON_GetArrayItem(json_get_array(list, "items"), 0), "metadata"), "name");
    struct node_table table = node_table_empty(checker->gate->options->address_types);
    bool found = object_store_read_page(&table.store, buf_span(&answer), &next_page) &&
                 node_table_find(&table, span_of(name), &checker->node) && checker->node.host[0];
    node_table_free(&table);
    if (found)
        report(checker, NOTE, "upstream: trying the node %s, at %s:%u", name, checker->node.host,
               checker->node.port);
    else
        report(checker, FAILURE,
               "upstream: the first node has no address of a type in --kubelet-preferred-address-types");
    return found;
}

// The upstream

struct probe {
    struct fetch fetch;
    int status;
    struct error error;
};

static void on_probe_head(void *owner, const struct head *response)
{
    struct probe *probe = owner;
    probe->status = response->status;
    fetch_cancel(&probe->fetch);
    loop_stop();
}

static void on_probe_failed(void *owner, enum failure failure, const char *problem)
{
    (void)failure;
    struct probe *probe = owner;
    error_set(&probe->error, "%s", problem);
    fetch_cancel(&probe->fetch);
    loop_stop();
}

static void on_probe_late(void *context)
{
    on_probe_failed(context, FAILURE_TIMEOUT, "no answer in time");
}

// The status, or 0 after reporting that it is not worth asking anything else.
static int probe_upstream(struct checker *checker, struct span method, const char *path)
{
    static const struct fetch_events events = {.head = on_probe_head, .failed = on_probe_failed};
    struct probe probe = {.error.text = "out of memory"};
    probe.fetch = (struct fetch){
        .events = &events,
        .owner = &probe,
        .remote = checker->gate->upstream,
        .node = checker->node.name[0] ? &checker->node : NULL,
        .method = method,
        .target = span_of(path),
    };
    struct timer *deadline = timer_new(on_probe_late, &probe);
    if (deadline) {
        timer_start(deadline, TIMEOUT);
        fetch_start(&probe.fetch);
        loop_run();
        timer_free(deadline);
    }
    if (probe.status == 0)
        report(checker, FAILURE, "upstream: %s; check --upstream and --upstream-ca-file", probe.error.text);
    if (probe.status == 401)
        report(checker, FAILURE,
               "upstream: %s; give a valid --upstream-token-file or --upstream-client-cert-file",
               credential_problem(checker->gate->upstream, "it does not accept the gate"));
    return probe.status == 401 ? 0 : probe.status;
}

// The kubelet authorizes by prefix and method before it looks at the rest, so each of these needs the right
// and does nothing.
static const struct {
    const char *verb, *subresource, *method, *path;
} kubelet_probes[] = {
    {"get", "healthz", "GET", "/healthz"},
    {"get", "metrics", "GET", "/metrics/probes"},
    {"get", "stats", "GET", "/stats/summary?only_cpu_and_memory=true"},
    {"get", "pods", "GET", "/pods"},
    {"get", "configz", "GET", "/configz"},
    {"get", "statusz", "GET", "/statusz"},
    {"get", "log", "GET", "/logs/"},
    {"create", "checkpoint", "POST", "/checkpoint/kubelet-gate-check"},
    {"get", "proxy", "GET", "/containerLogs/kubelet-gate-check/none/none"},
    {"create", "proxy", "POST", "/containerLogs/kubelet-gate-check/none/none"},
    {"update", "proxy", "PUT", "/containerLogs/kubelet-gate-check/none/none"},
};

static void list_routes_needing(const struct gate *gate, size_t probe, struct buf *names)
{
    struct span method = span_of(kubelet_probes[probe].method);
    for (size_t i = 0; i < gate->admitter.policy->route_count; i++) {
        const struct route *route = &gate->admitter.policy->routes[i];
        struct check right = route_upstream_right(route, method);
        bool sends_method =
            route->forwards_as_get ? span_is(method, "GET") : (route->methods & method_bit(method)) != 0;
        if (!admitter_route_barrier(&gate->admitter, route) && sends_method && right.scope == SCOPE_NODE &&
            span_is(right.verb, kubelet_probes[probe].verb) &&
            span_is(right.subresource, kubelet_probes[probe].subresource))
            buf_printf(names, "%s%s", names->len > 0 ? ", " : "", route->name);
    }
}

static void check_upstream(struct checker *checker)
{
    bool is_kubelet = false;
    for (size_t i = 0; i < COUNT_OF(kubelet_probes); i++) {
        AUTO_BUF struct buf routes = {0};
        list_routes_needing(checker->gate, i, &routes);
        if (routes.len == 0)
            continue;
        is_kubelet = true;
        const char *verb = kubelet_probes[i].verb;
        const char *subresource = kubelet_probes[i].subresource;
        int status = probe_upstream(checker, span_of(kubelet_probes[i].method), kubelet_probes[i].path);
        if (status == 0)
            return;
        if (status == 403)
            report(checker, FAILURE,
                   "upstream: the gate lacks %s nodes/%s; grant it, or leave out of --routes: %s", verb,
                   subresource, buf_string(&routes));
        else if (status >= 500 && strcmp(subresource, "healthz") != 0)
            report(checker, FAILURE, "upstream: it answered %d when the gate tried to %s nodes/%s", status,
                   verb, subresource);
        else if (status == 404 && strcmp(subresource, "statusz") == 0)
            report(checker, NOTE,
                   "upstream: this kubelet has no /statusz, so get nodes/statusz was not tried");
        else
            report(checker, GOOD, "upstream: the gate may %s nodes/%s, for %s", verb, subresource,
                   buf_string(&routes));
    }
    if (!is_kubelet && probe_upstream(checker, SPAN("GET"), "/") != 0)
        report(checker, GOOD, "upstream: it answers");
}

static void check_upstream_as_node_account(struct checker *checker, struct node_account_options *options)
{
    options->api = checker->gate->api;
    options->upstream = checker->gate->upstream;
    struct node_account *account = node_account_new(options);
    if (account)
        node_account_wait(account);
    const char *problem = account ? node_account_why_unready(account) : "out of memory";
    if (problem) {
        report(checker, FAILURE, "%s", problem);
    } else {
        report(checker, GOOD, "API server: %sthe gate has the token of %s/%s",
               options->is_shared ? "" : "both admission policies hold, and ", options->namespace,
               options->name);
        if (!options->is_shared || pick_node(checker))
            check_upstream(checker);
    }
    node_account_free(account);
}

// Opening the log would create it, perhaps as another user than the gate runs as.
static bool check_audit_path(const char *flag, const char *path, struct error *error)
{
    char folder[PATH_MAX];
    if (!path || strcmp(path, "-") == 0 || access(path, W_OK) == 0)
        return true;
    if (errno == ENOENT && span_to_string(file_folder(path), folder, sizeof folder) &&
        access(folder, W_OK) == 0)
        return true;
    return fail(error, "%s: cannot write %s: %s; create its folder, and let the gate write there", flag, path,
                strerror(errno));
}

static int run_checks(struct serve_options *options)
{
    struct error error;
    if (!check_audit_path("--audit-log-path", options->gate.audit.log.path, &error) ||
        !check_audit_path("--audit-sensitive-log-path", options->gate.audit.sensitive_log_path, &error) ||
        !loop_init(&error))
        return report_failure(&error);
    options->gate.audit.log.path = options->gate.audit.sensitive_log_path = NULL;
    struct checker checker = {.gate = gate_new(&options->gate, &error)};
    if (checker.gate) {
        serve_options_warn(options);
        report(&checker, GOOD, "flags, files and policy");
        bool reachable = check_reviews(&checker);
        if (reachable)
            check_signing_keys(&checker);
        if (reachable && options->gate.shape == SHAPE_API_GATEWAY)
            check_api_service(&checker);
        if (options->node_account.namespace)
            check_upstream_as_node_account(&checker, &options->node_account);
        else if (!shape_is_gateway(options->gate.shape) || (reachable && pick_node(&checker)))
            check_upstream(&checker);
    }
    int exit_code = !checker.gate ? report_failure(&error) : checker.failures > 0 ? EXIT_FAILED : EXIT_OK;
    gate_free(checker.gate);
    loop_close();
    return exit_code;
}

int command_check(int argc, char **argv)
{
    struct serve_options options = {0};
    int exit_code;
    if (serve_options_parse(
            "check",
            "Validate the flags, files and policy of serve, then try the API server and the upstream,\n"
            "and name each right that the gate itself lacks. Listens on nothing.\n",
            argc, argv, &options, &exit_code))
        exit_code = run_checks(&options);
    arena_free(&options.arena);
    return exit_code;
}
