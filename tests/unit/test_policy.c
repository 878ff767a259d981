#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/policy/decide.h"
#include "unit.h"

#define HEAD "apiVersion: kubelet-gate/v1\nkind: Policy\nroutes:\n"
// The route is on line 4, and its keys after the name on line 5.
#define ROUTE(keys) HEAD "- {name: a,\n   " keys "}\n"
#define OPEN(keys) ROUTE("anonymous: true, " keys)
#define GRANTS(grants) ROUTE("paths: [/a], grants: [" grants "]")
#define CHECK(check) GRANTS("{require: [" check "]}")

static struct policy *load(struct span text)
{
    struct error error;
    struct policy *policy = policy_parse(text, &error);
    ck_assert_msg(policy, "%s", error.text);
    return policy;
}

// "ROUTE UPSTREAM [VIEW]: GRANTS", or the status of the refusal.
static void assert_meaning(const struct policy *policy, const char *request, bool legacy,
                           const char *expected)
{
    AUTO_BUF struct buf out = {0}, request_path = {0};
    struct span target = span_of(request), method = span_cut(&target, ' ');
    struct path path = {0};
    struct refusal refusal = {0};
    struct match match = {0};
    if (!path_parse(&path, target, &refusal)) {
        buf_printf(&out, "%d", outcomes[refusal.outcome].status);
    } else if (!(match = policy_match(policy, method, &path)).route) {
        buf_add_text(&out, match.other_methods ? "405 " : "404");
        methods_write(&out, match.other_methods);
    } else {
        buf_printf(&out, "%s ", match.route->name);
        match_write_upstream_path(&out, &match);
        if (match.path->view != VIEW_NONE)
            buf_printf(&out, " %s", view_types[match.path->view].name);
        buf_add_text(&out, match.route->anonymous ? ": anyone" : ": ");
        match_write_request_path(&request_path, &match);
        if (!match.route->anonymous)
            facts_write_grants(
                &out, &(struct request_facts){&match, SPAN("N"), buf_span(&request_path), false, legacy});
    }
    assert_span(buf_span(&out), expected);
    path_free(&path);
}

#define GATE(verb, route) verb " nodes.kubelet-gate/" route " for N"
#define EITHER(right, route) "get nodes/" right " for N; or " GATE("get", route)
#define BOTH(route, right) GATE("create", route) " and create pods/" right " for p in the namespace a"
#define TENANT(right) "get pods.kubelet-gate/" right " in the namespace a"

START_TEST(the_default_policy_grants_what_is_promised)
{
    // The last column is the verb with which --legacy-nodes-proxy lets nodes/proxy in.
    const char *const cases[][3] = {
        {"GET /healthz", "healthz /healthz: " EITHER("healthz", "healthz"), "get"},
        {"GET /healthz/ping", "healthz /healthz/ping: " EITHER("healthz", "healthz"), "get"},
        {"GET /metrics", "metrics-kubelet /metrics: " EITHER("metrics", "metrics-kubelet")},
        {"GET /metrics/slis", "metrics-kubelet /metrics/slis: " EITHER("metrics", "metrics-kubelet")},
        {"GET /metrics/cadvisor",
         "metrics-cadvisor /metrics/cadvisor: " EITHER("metrics", "metrics-cadvisor")},
        {"GET /metrics/resource",
         "metrics-resource /metrics/resource: " EITHER("metrics", "metrics-resource")},
        {"GET /metrics/probes", "metrics-probes /metrics/probes: " EITHER("metrics", "metrics-probes")},
        {"GET /stats/summary", "stats /stats/summary: " EITHER("stats", "stats")},
        {"GET /pods", "pods /pods: " EITHER("pods", "pods") "; or " GATE("get", "pods-redacted"), "get"},
        {"GET /runningpods", "running-pods /runningpods/: " EITHER("pods", "running-pods"), "get"},
        {"GET /allocatedPods", "allocated-pods /allocatedPods: " EITHER("pods", "allocated-pods"), "get"},
        {"GET /allocatedPods/u", "allocated-pods /allocatedPods/u: " EITHER("pods", "allocated-pods"), "get"},
        {"GET /allocatedPods/a/p", "allocated-pods /allocatedPods/a/p: " EITHER("pods", "allocated-pods"),
         "get"},
        {"GET /allocatedPods/a/p/u", "allocated-pods /allocatedPods/a/p/u: " EITHER("pods", "allocated-pods"),
         "get"},
        {"GET /configz", "configz /configz: " EITHER("configz", "configz"), "get"},
        {"GET /flagz", "configz /flagz: " EITHER("configz", "configz")},
        {"GET /statusz", "statusz /statusz: " EITHER("statusz", "statusz")},
        {"GET /logs", "node-logs /logs/: " EITHER("log", "node-logs")},
        {"GET /logs/a/b/", "node-logs /logs/a/b/: " EITHER("log", "node-logs")},
        {"GET /containerLogs/a/p/c",
         "container-logs /containerLogs/a/p/c: get pods/log for p in the namespace a; or " GATE(
             "get", "container-logs"),
         "get"},
        {"GET /exec/a/p/c", "exec /exec/a/p/c: " BOTH("exec", "exec"), "create"},
        {"POST /exec/a/p/u/c", "exec /exec/a/p/u/c: " BOTH("exec", "exec"), "create"},
        {"GET /attach/a/p/u/c", "attach /attach/a/p/u/c: " BOTH("attach", "attach"), "create"},
        {"POST /attach/a/p/c", "attach /attach/a/p/c: " BOTH("attach", "attach"), "create"},
        {"GET /portForward/a/p", "port-forward /portForward/a/p: " BOTH("port-forward", "portforward"),
         "create"},
        {"POST /portForward/a/p/u", "port-forward /portForward/a/p/u: " BOTH("port-forward", "portforward"),
         "create"},
        {"POST /run/a/p/c", "run /run/a/p/c: " BOTH("run", "exec"), "create"},
        {"POST /run/a/p/u/c", "run /run/a/p/u/c: " BOTH("run", "exec"), "create"},
        {"POST /checkpoint/a/p/c",
         "checkpoint /checkpoint/a/p/c: create nodes/checkpoint for N; or " GATE("create", "checkpoint")},
        {"GET /debug/pprof/heap", "pprof /debug/pprof/heap: " GATE("get", "pprof"), "get"},
        {"PUT /debug/flags/v", "log-level /debug/flags/v: " GATE("update", "log-level"), "update"},
        {"GET /devices", "devices /pods devices: " GATE("get", "devices")},
        {"GET /metrics/devices", "devices /pods device-metrics: " GATE("get", "devices")},
        {"GET /namespaces/a/pods", "tenant-pods /pods tenant-pods: list pods in the namespace a"},
        {"GET /namespaces/a/metrics", "tenant-metrics /metrics tenant-metrics: " TENANT("metrics")},
        {"GET /namespaces/a/metrics/cadvisor",
         "tenant-metrics /metrics/cadvisor tenant-metrics: " TENANT("metrics")},
        {"GET /namespaces/a/metrics/resource",
         "tenant-metrics /metrics/resource tenant-metrics: " TENANT("metrics")},
        {"GET /namespaces/a/metrics/probes",
         "tenant-metrics /metrics/probes tenant-metrics: " TENANT("metrics")},
        {"GET /namespaces/a/stats/summary", "tenant-stats /stats/summary tenant-stats: " TENANT("stats")},
        {"GET /namespaces/a/devices", "tenant-devices /pods devices: " TENANT("devices")},
        {"GET /namespaces/a/metrics/devices", "tenant-devices /pods device-metrics: " TENANT("devices")},
    };
    struct policy *policy = load(policy_default_text());
    EACH (c, cases) {
        AUTO_BUF struct buf with_legacy = {0};
        buf_add_text(&with_legacy, (*c)[1]);
        if ((*c)[2])
            buf_printf(&with_legacy, "; or %s nodes/proxy for N", (*c)[2]);
        assert_meaning(policy, (*c)[0], false, (*c)[1]);
        assert_meaning(policy, (*c)[0], true, buf_string(&with_legacy));
    }

    AUTO_BUF struct buf special = {0};
    size_t paths = 0;
    for (const struct route *route = policy->routes; route < policy->routes + policy->route_count; route++) {
        paths += route->path_count;
        if (route->sensitive || route->upgrade)
            buf_printf(&special, "%s%s%s%s; ", route->name, route->sensitive ? "" : " insensitive",
                       route->upgrade ? " upgrade" : "", route->allows_body ? " body" : "");
    }
    assert_span(buf_span(&special),
                "exec upgrade; attach upgrade; port-forward upgrade; run; checkpoint; log-level body; ");
    ck_assert_uint_eq(paths, COUNT_OF(cases));
    ck_assert_int_eq(policy_find_route(policy, SPAN("pods"))->grants[2].view, VIEW_REDACTED_PODS);
    policy_unref(policy);
}
END_TEST

#define EIGHT_SEGMENTS "/a/a/a/a/a/a/a/a"
#define NAME_OF_64 "0123456789012345678901234567890123456789012345678901234567890123"

START_TEST(a_path_has_one_reading)
{
    const char *const cases[][2] = {
        {"GET /%73tats/summary/", "stats /stats/summary: " EITHER("stats", "stats")},
        {"GET /api/v1/nodes/n.1/proxy/statusz", "statusz /statusz: " EITHER("statusz", "statusz")},
        {"GET /logs/a%3fb;/%252e%252e/%c3%a9",
         "node-logs /logs/a%3Fb%3B/%252e%252e/%C3%A9: " EITHER("log", "node-logs")},
        {"GET pods", "400"},
        {"GET //pods", "400"},
        {"GET /pods//", "400"},
        {"GET /logs/./a", "400"},
        {"GET /logs/%2e%2E/a", "400"},
        {"GET /exec/a%2Fb/c", "400"},
        {"GET /logs/a\\b", "400"},
        {"GET /logs/%5c", "400"},
        {"GET /pods%00", "400"},
        {"GET /logs/%7f", "400"},
        {"GET /logs/%4", "400"},
        {"GET /logs/%zz", "400"},
        {"GET /logs" EIGHT_SEGMENTS EIGHT_SEGMENTS EIGHT_SEGMENTS EIGHT_SEGMENTS, "414"},
        {"GET /", "404"},
        {"GET /Pods", "404"},
        {"GET /pods;a", "404"},
        {"GET /podsx", "404"},
        {"GET /exec/a/p", "404"},
        {"GET /exec/a.b/p/c", "404"},
        {"GET /exec/A/p/c", "404"},
        {"GET /exec/a/p./c", "404"},
        {"GET /exec/a/p/-c", "404"},
        {"GET /namespaces/*/pods", "404"},
        {"GET /namespaces/" NAME_OF_64 "/pods", "404"},
        {"GET /api/v1/nodes/@own-node/proxy/pods", "404"},
        {"HEAD /pods", "405 GET"},
        {"get /pods", "405 GET"},
        {"GET /run/a/p/c", "405 POST"},
        {"PUT /exec/a/p.q/c", "405 GET, POST"},
    };
    struct policy *policy = load(policy_default_text());
    EACH (c, cases)
        assert_meaning(policy, (*c)[0], false, (*c)[1]);
    policy_unref(policy);
}
END_TEST

static void assert_refused(struct span text, const char *start)
{
    struct error error;
    ck_assert_msg(!policy_parse(text, &error), "expected \"%s\", but it loads", start);
    ck_assert_msg(span_starts_with(span_of(error.text), span_of(start)), "got \"%s\", expected \"%s\"",
                  error.text, start);
}

START_TEST(load_errors_name_their_line)
{
    const char *const cases[][2] = {
        {"[]", "line 1: expected \"apiVersion: kubelet-gate/v1\""},
        {"apiVersion: kubelet-gate/v1\nkind: Role", "line 2: expected \"kind: Policy\""},
        {HEAD "  []", "line 4: routes must be a list of 1 to 128"},
        {HEAD "  a", "line 4: routes must be a list"},
        {HEAD "- a", "line 4: expected a mapping"},
        {OPEN("paths: [/a]") "extra: 1", "line 6: unknown key \"extra\""},
        {HEAD "- paths: [/a]", "line 4: a route needs a name"},
        {HEAD "- name: none", "line 4: a route needs a name"},
        {HEAD "- name: Pods", "line 4: a route needs a name"},
        {OPEN("paths: [/a]") "- {name: a, paths: [/b], anonymous: true}",
         "line 6: there is already a route named a"},
        {ROUTE("path: /a"), "line 5: unknown key \"path\""},
        {ROUTE("methods: [get]"), "line 5: methods must list"},
        {ROUTE("methods: []"), "line 5: methods must list"},
        {ROUTE("methods: [[GET]]"), "line 5: each entry of methods"},
        {ROUTE("sensitive: yes"), "line 5: sensitive must be true or false"},
        {ROUTE("timeout: 30"), "line 5: timeout must be"},
        {ROUTE("timeout: 0s"), "line 5: timeout must be"},
        {ROUTE("maxConcurrent: 0"), "line 5: maxConcurrent must be"},
        {ROUTE("maxConcurrent: 1000001"), "line 5: maxConcurrent must be"},
        {ROUTE(""), "line 4: paths must be a list of 1 to 32"},
        {ROUTE("paths: [{upstream: /a}]"), "line 5: this entry needs a path"},
        {ROUTE("paths: [{path: {a}}]"), "line 5: path must be a string; quote"},
        {ROUTE("paths: [a]"), "line 5: a: a path must start with /"},
        {ROUTE("paths: [/a/*]"), "line 5: /a/*: a segment must be"},
        {ROUTE("paths: [/a//b]"), "line 5: /a//b: a segment must be"},
        {ROUTE("paths: [{path: /a, upstream: /..}]"), "line 5: /..: a segment must be"},
        {ROUTE("paths: ['/{}']"), "line 5: /{}: a capture's name must be"},
        {ROUTE("paths: ['/{node}']"), "line 5: /{node}: {node} has a meaning"},
        {ROUTE("paths: ['/{pod...}']"), "line 5: /{pod...}: {pod} is one segment"},
        {ROUTE("paths: ['/{a}/{a}']"), "line 5: /{a}/{a}: {a} appears twice"},
        {ROUTE("paths: ['/{a...}/b']"), "line 5: /{a...}/b: {a...} must end"},
        {ROUTE("paths: ['/{pod}']"), "line 5: a path with {pod} needs {namespace}"},
        {ROUTE("paths: [{path: /a, upstream: '/{b}'}]"), "line 5: upstream uses {b}"},
        {ROUTE("paths: [{path: '/{b}', upstream: '/{b...}'}]"), "line 5: upstream uses {b}"},
        {OPEN("paths: [/a, /a/]"), "line 5: /a/ can match the same request as /a of the route a, on line 5"},
        {OPEN("paths: ['/a/{b}', '/{c}/d']"), "line 5: /{c}/d can match"},
        {OPEN("paths: ['/{r...}']") "- {name: b, paths: [/a/b], anonymous: true}", "line 6: /a/b can match"},
        {OPEN("paths: [/a], sensitive: true"), "line 4: an anonymous route"},
        {OPEN("paths: [/a], grants: []"), "line 4: an anonymous route"},
        {OPEN("paths: [{path: /a, view: all}]"),
         "line 5: unknown view \"all\"; the views are: redacted-pods, "},
        {OPEN("paths: [{path: /a, view: tenant-pods}]"), "line 5: the view tenant-pods needs {namespace}"},
        {OPEN("paths: [{path: /a, view: devices}], methods: [GET, HEAD]"), "line 5: a route with a view"},
        {OPEN("paths: [{path: /a, view: devices}], upgrade: true"), "line 5: a route with a view"},
        {OPEN("paths: [/a], upstreamRight: pods"), "line 5: \"pods\" is not a check"},
        {ROUTE("paths: [{path: /a, view: devices}], grants: [{require: [get /a], view: devices}]"),
         "line 5: give a view to the path or"},
        {ROUTE("paths: [/a]"), "line 4: grants must be a list of 1 to 8"},
        {GRANTS("{require: [get /a], view: tenant-stats}"), "line 5: the view tenant-stats needs"},
        {GRANTS("{require: [get /a], legacy: true}, {require: [get /b]}"),
         "line 5: legacy grants must come last"},
        {GRANTS("{require: [get /a], view: }"), "line 5: view has no value"},
        {CHECK("{verb: get, resource: nodes, subresource: }"), "line 5: subresource has no value"},
        {ROUTE("sensitive: null"), "line 5: sensitive has no value"},
        {GRANTS("{require: [get /a], view: devices}, {require: [get /b]}"),
         "line 5: a grant without a view must come before"},
        {ROUTE("paths: [{path: '/{namespace}', upstream: /pods}], grants: [{require: [list pods]}]"),
         "line 5: upstream leaves out {namespace}"},
        {CHECK(""), "line 5: require must be a list of 1 to 4"},
        {CHECK("get /a, get /b, get /c, get /d, get /e"), "line 5: require must be a list of 1 to 4"},
        {CHECK("get nodes/proxy"), "line 5: a grant that rests on nodes/proxy"},
        {CHECK("{verb: get, resource: nodes, subresource: proxy}"),
         "line 5: a grant that rests on nodes/proxy"},
        {CHECK("get secrets"), "line 5: \"get secrets\" is not a check"},
        {CHECK("get nodes/"), "line 5: \"get nodes/\" is not a check"},
        {CHECK("get nodes./a"), "line 5: \"get nodes./a\" is not a check"},
        {CHECK("GET nodes"), "line 5: a check needs a lower-case verb"},
        {CHECK("get nodes/*"), "line 5: \"*\" may hold only"},
        {CHECK("get /a*"), "line 5: \"/a*\" may hold only"},
        {CHECK("get pods"), "line 5: this check needs {namespace} in every path"},
        {CHECK("{verb: get}"), "line 5: a check has either"},
        {CHECK("{verb: get, name: a, nonResourceURL: /a}"), "line 5: a check has either"},
        {CHECK("{verb: get, nonResourceURL: a}"), "line 5: nonResourceURL must start"},
        {CHECK("{verb: get, resource: nodes, namespace: a}"), "line 5: a nodes check takes no namespace"},
        {CHECK("{verb: get, resource: a, name: " NAME_OF_64 NAME_OF_64 NAME_OF_64 NAME_OF_64 "}"),
         "line 5: a check's fields may have at most 253"},
        {ROUTE("paths: ['/{namespace}', '/{namespace}/{pod}'], grants: [{require: [get pods]}]"),
         "line 5: this check needs {pod}"},
        {ROUTE("paths: ['/{r...}'], grants: [{require: [{verb: get, resource: a, name: '{r}'}]}]"),
         "line 5: this check needs {r}"},
        {OPEN("paths: [/a]") "views: {pods: {}}", "line 6: unknown key \"pods\""},
        {OPEN("paths: [/a]") "views: {redactedPods: {annotationPrefixes: ['']}}",
         "line 6: annotationPrefixes may list"},
    };
    EACH (c, cases)
        assert_refused(span_of((*c)[0]), (*c)[1]);
}
END_TEST

START_TEST(limits_are_exact)
{
    // Each # becomes the entry's number.
    const struct {
        const char *before, *entry;
        size_t most;
        const char *after, *problem;
    } cases[] = {
        {HEAD, "- {name: a#, paths: [/a#], anonymous: true}\n", 128, "", "line 4: routes must be"},
        {HEAD "- {name: a, anonymous: true, paths: [", "/a#,", 32, "]}", "line 4: paths must be"},
        {HEAD "- {name: a, anonymous: true, paths: [", "/a", 27, "]}", "line 4: /a/a"},
        {HEAD "- {name: a, paths: [/a], grants: [", "{require: [get /a#]},", 8, "]}",
         "line 4: grants must be"},
        {OPEN("paths: [/a]") "views: {redactedPods: {annotationPrefixes: [", "a#,", 128, "]}}",
         "line 6: annotationPrefixes"},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf text = {0};
        buf_add_text(&text, c->before);
        for (size_t i = 1; i <= c->most + 1; i++) {
            for (const char *byte = c->entry; *byte; byte++)
                *byte == '#' ? buf_add_uint(&text, i) : buf_add_char(&text, *byte);
            if (i == c->most) {
                buf_add_text(&text, c->after);
                policy_unref(load(buf_span(&text)));
                text.len -= strlen(c->after);
            }
        }
        buf_add_text(&text, c->after);
        assert_refused(buf_span(&text), c->problem);
    }
}
END_TEST

START_TEST(every_way_of_saving_a_policy_loads)
{
    const char *const texts[] = {
        CHECK("get /b"),
        "\xef\xbb\xbf---\n" CHECK("get /b") "---\n# the end\n",
        "---\n{\n  apiVersion: \"kubelet-gate/v1\",\n  kind: \"Policy\",\n  # a comment\n  routes: [{\n"
        "    name: \"a\",\n    paths: [\"/a\",],\n    grants: [{require: [\"get /b\"],}],\n  }],\n}\n",
        quoted(
            "{\n\t'apiVersion':'kubelet-gate\\/v1','kind':'Policy',\n\t'routes':[{'name':'a','paths':['/a'],"
            "'sensitive':false,'maxConcurrent':2,'grants':[{'require':['get /b']}]}]\n}"),
    };
    EACH (text, texts) {
        AUTO_BUF struct buf crlf = {0};
        add_with_crlf(&crlf, span_of(*text));
        struct policy *policies[] = {load(span_of(*text)), load(buf_span(&crlf))};
        EACH (policy, policies) {
            assert_meaning(*policy, "GET /a", false, "a /a: get /b");
            policy_unref(*policy);
        }
    }
}
END_TEST

START_TEST(routes_can_be_turned_off)
{
    struct error error;
    struct policy *policy = load(policy_default_text());
    ck_assert(policy_keep_routes(policy, &(struct strings){(const char *[]){"stats", "exec"}, 2}, &error));
    for (const struct route *route = policy->routes; route < policy->routes + policy->route_count; route++)
        ck_assert(route->enabled == (strcmp(route->name, "stats") == 0 || strcmp(route->name, "exec") == 0));
    ck_assert(!policy_keep_routes(policy, &(struct strings){(const char *[]){"stat"}, 1}, &error));
    assert_contains(error.text, "there is no route \"stat\"; the routes are: healthz, ");
    policy_unref(policy);
}
END_TEST

START_TEST(the_exporter_policy_opens_only_the_probes)
{
    AUTO_BUF struct buf text = {0};
    ck_assert(file_read("policy/exporter.yaml", NULL, &text, &(struct error){0}));
    struct policy *policy = load(buf_span(&text));
    assert_meaning(policy, "GET /metrics/", true, "metrics /metrics: get /metrics");
    assert_meaning(policy, "GET /livez", true, "probes /livez: anyone");
    assert_meaning(policy, "GET /livez/metrics", true, "404");
    const struct route *probes = policy_find_route(policy, SPAN("probes"));
    ck_assert(!policy->node_scoped && !probes->allows_query && !probes->allows_body);
    policy_unref(policy);
}
END_TEST

START_TEST(the_manuals_example_does_what_it_says)
{
    AUTO_BUF struct buf page = {0};
    ck_assert(file_read("docs/policy.md", NULL, &page, &(struct error){0}));
    const char *start = strstr(buf_string(&page), "```yaml\n") + strlen("```yaml\n");
    struct policy *policy = load((struct span){start, (size_t)(strstr(start, "```") - start)});
    assert_meaning(policy, "GET /pods", false,
                   "pods /pods: get nodes/pods for N; or " GATE("get", "pods-redacted"));
    assert_meaning(
        policy, "GET /namespaces/a/usage", false,
        "usage /metrics/resource tenant-metrics: get usagereports.example.com for N in the namespace a");
    assert_meaning(policy, "GET /exec/a/p/c", false, "exec /exec/a/p/c: " BOTH("exec", "exec"));
    assert_meaning(policy, "GET /logs/audit/a%20b/", false,
                   "audit-logs /logs/audit/a%20b/: get /logs/audit/a b");
    assert_meaning(policy, "HEAD /healthz", false, "health /healthz: anyone");
    ck_assert(policy->routes[0].timeout == MINUTE &&
              policy_find_route(policy, SPAN("health"))->timeout == 5 * SECOND);
    policy_unref(policy);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, the_default_policy_grants_what_is_promised);
    tcase_add_test(tests, a_path_has_one_reading);
    tcase_add_test(tests, load_errors_name_their_line);
    tcase_add_test(tests, limits_are_exact);
    tcase_add_test(tests, every_way_of_saving_a_policy_loads);
    tcase_add_test(tests, routes_can_be_turned_off);
    tcase_add_test(tests, the_exporter_policy_opens_only_the_probes);
    tcase_add_test(tests, the_manuals_example_does_what_it_says);
}
