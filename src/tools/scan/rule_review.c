#include "tools/scan/rule_review.h"

#include "lib/policy/decide.h"

// What the kubelet asks about, besides nodes/proxy.
static const struct {
    const char *verb, *subresource, *effect;
} kubelet_rights[] = {
    {"get", "pods", "read pod specs with their literal env"},
    {"get", "log", "read the node's log files, every container's among them"},
    {"create", "checkpoint", "write a container's memory to disk"},
    {"get", "metrics", "read every tenant's metrics"},
    {"get", "stats", "read every tenant's statistics"},
    {"get", "configz", "read the kubelet's configuration"},
    {"get", "statusz", "read the kubelet's status"},
    {"get", "healthz", "read the kubelet's health"},
};

// The kubelet takes the verb from the HTTP method. The first that a rule has gives its effect.
static const struct {
    const char *verb, *effect;
} proxy_verbs[] = {
    {"get", "run commands in any pod (a WebSocket exec is a GET), and read every pod's spec and logs"},
    {"create", "run commands in any pod"},
    {"update", "change the kubelet's log level"},
    {"patch", "send such requests to any port of the node, through the API server"},
    {"delete", "send such requests to any port of the node, through the API server"},
};

bool array_has(const cJSON *array, struct span wanted)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, array)
        if (cJSON_IsString(item) && span_is(wanted, item->valuestring))
            return true;
    return false;
}

static bool covers(const cJSON *rule, const char *list, struct span wanted)
{
    return array_has(json_get_array(rule, list), wanted) || array_has(json_get_array(rule, list), SPAN("*"));
}

// As RBAC matches: *, RESOURCE/SUB or */SUB. There is no RESOURCE/*.
static bool rule_grants(const cJSON *rule, const struct check *right)
{
    const cJSON *resources = json_get_array(rule, "resources"), *entry;
    if (!covers(rule, "apiGroups", right->group) || !covers(rule, "verbs", right->verb))
        return false;
    cJSON_ArrayForEach (entry, resources) {
        struct span text = span_of(cJSON_GetStringValue(entry)), subresource = text;
        struct span resource = span_cut(&subresource, '/');
        if (span_is(text, "*") || (span_equal(subresource, right->subresource) &&
                                   (span_equal(resource, right->resource) || span_is(resource, "*"))))
            return true;
    }
    return false;
}

static bool grants(struct rule_run run, const struct check *right)
{
    for (const cJSON *rule = run.first; rule != run.end; rule = rule->next)
        if (rule_grants(rule, right))
            return true;
    return false;
}

static struct check node_right(const char *verb, const char *subresource)
{
    return (struct check){
        .verb = span_of(verb), .resource = SPAN("nodes"), .subresource = span_of(subresource)};
}

static void add_effect(struct buf *effects, const char *opening, const char *effect)
{
    if (!span_contains(buf_span(effects), span_of(effect)))
        buf_printf(effects, "%s%s", effects->len > 0 ? "; " : opening, effect);
}

static void add_right(struct buf *rights, const struct check *right)
{
    AUTO_BUF struct buf text = {0};
    check_write(&text, right);
    buf_add_char(&text, '\0');
    if (!span_contains(buf_span(rights), buf_span(&text)))
        buf_add(rights, buf_span(&text));
    rights->failed |= text.failed;
}

static void review_kubelet_rights(struct rule_review *review, struct rule_run run)
{
    const cJSON *names = json_get_array(run.first, "resourceNames");
    bool own_node_only = cJSON_GetArraySize(names) == 1 && array_has(names, SPAN(OWN_NODE_NAME));
    for (size_t i = 0; i < COUNT_OF(proxy_verbs); i++) {
        struct check right = node_right(proxy_verbs[i].verb, "proxy");
        if (!grants(run, &right))
            continue;
        add_right(&review->rights[FINDING_NODES_PROXY], &right);
        if (review->effects[FINDING_NODES_PROXY].len == 0)
            add_effect(&review->effects[FINDING_NODES_PROXY], "can ",
                       own_node_only ? "use it only through a gate with --legacy-nodes-proxy"
                                     : proxy_verbs[i].effect);
    }
    // The kubelet knows no node of that name.
    enum finding_kind kind = own_node_only ? FINDING_GATE : FINDING_BYPASS;
    for (size_t i = 0; i < COUNT_OF(kubelet_rights); i++) {
        struct check right = node_right(kubelet_rights[i].verb, kubelet_rights[i].subresource);
        if (grants(run, &right)) {
            add_right(&review->rights[kind], &right);
            add_effect(&review->effects[kind], "can ", kubelet_rights[i].effect);
        }
    }
}

// Calls `visit` for each check in the gate's API group.
static void each_gate_check(const struct policy *policy,
                            void (*visit)(void *, const struct route *, const struct check *), void *context)
{
    for (const struct route *route = policy->routes; route < policy->routes + policy->route_count; route++)
        for (const struct grant *grant = route->grants; grant < route->grants + route->grant_count; grant++)
            for (size_t i = 0; i < grant->check_count; i++)
                if (span_is(grant->checks[i].group, GATE_API_GROUP))
                    visit(context, route, &grant->checks[i]);
}

struct gate_review {
    struct rule_review *review;
    struct rule_run run;
    struct buf routes;
};

static void review_gate_check(void *context, const struct route *route, const struct check *check)
{
    struct gate_review *gate = context;
    if (check->scope != SCOPE_NODE || !grants(gate->run, check))
        return;
    add_right(&gate->review->rights[FINDING_GATE], check);
    if (route->sensitive)
        buf_printf(&gate->routes, "%s%s", gate->routes.len > 0 ? ", " : "", route->name);
}

static void review_gate_rights(struct rule_review *review, struct rule_run run, const struct policy *policy)
{
    struct gate_review gate = {.review = review, .run = run};
    struct buf *effects = &review->effects[FINDING_GATE];
    each_gate_check(policy, review_gate_check, &gate);
    if (review->rights[FINDING_GATE].len > 0)
        add_effect(effects, "", "works only through the gate");
    if (gate.routes.len > 0)
        buf_printf(effects, "; SENSITIVE routes: %s", buf_string(&gate.routes));
    effects->failed |= gate.routes.failed;
    buf_free(&gate.routes);
}

// One entry of a rule's resources, and the verb that it takes in each API group; empty where it is unknown.
struct spelling {
    struct span resource, subresource, core_verb, gate_verb;
};

static void look_up_in_gate(void *context, const struct route *route, const struct check *check)
{
    (void)route;
    struct spelling *spelling = context;
    if (span_equal(check->resource, spelling->resource) &&
        span_equal(check->subresource, spelling->subresource))
        spelling->gate_verb = check->verb;
}

static struct spelling look_up(struct span entry, const struct policy *policy)
{
    struct spelling spelling = {.subresource = entry};
    spelling.resource = span_cut(&spelling.subresource, '/');
    each_gate_check(policy, look_up_in_gate, &spelling);
    for (size_t i = 0; i < COUNT_OF(kubelet_rights); i++)
        if (span_is(spelling.resource, "nodes") &&
            span_is(spelling.subresource, kubelet_rights[i].subresource))
            spelling.core_verb = span_of(kubelet_rights[i].verb);
    if (span_is(entry, "nodes/proxy"))
        spelling.core_verb = SPAN("get");
    return spelling;
}

// Why the entry grants nothing although it was meant to, or NULL.
static const char *find_mistake(const cJSON *rule, struct span entry, const struct policy *policy,
                                bool namespaced)
{
    struct spelling spelling = look_up(entry, policy);
    bool in_core = covers(rule, "apiGroups", SPAN("")),
         in_gate = covers(rule, "apiGroups", SPAN(GATE_API_GROUP));
    bool is_node =
        span_equal_fold(spelling.resource, SPAN("nodes")) || span_equal_fold(spelling.resource, SPAN("node"));
    bool known = (in_core && spelling.core_verb.len > 0) || (in_gate && spelling.gate_verb.len > 0);
    if (known)
        return is_node && namespaced ? "a RoleBinding grants no right on nodes; it takes a ClusterRoleBinding"
                                     : NULL;
    if (span_is(spelling.resource, "*") || span_is(entry, "nodes/status") ||
        span_is(entry, "nodes/finalizers"))
        return NULL;
    if (!(in_core && is_node && spelling.subresource.len > 0) &&
        (in_core || !array_has(json_get_array(rule, "apiGroups"), SPAN(GATE_API_GROUP))))
        return NULL;
    if (span_is(spelling.subresource, "*"))
        return "RBAC has no wildcard after the slash; name each subresource";
    if (spelling.gate_verb.len > 0 || spelling.core_verb.len > 0)
        return in_core ? "this belongs in the API group " GATE_API_GROUP
                       : "this belongs in the API group \"\"";
    if (in_core && span_is(entry, "nodes/spec"))
        return "this name is retired: the kubelet no longer serves /spec";
    if (span_is(entry, "nodes/logs"))
        return in_core ? "the kubelet's name is nodes/log"
                       : "the gate's names are nodes/node-logs and nodes/container-logs";
    return in_core ? "the kubelet never asks for this; check its spelling"
                   : "no route asks for this; check its spelling";
}

static void review_spelling(struct rule_review *review, const cJSON *rule, const struct policy *policy,
                            bool namespaced)
{
    const cJSON *resources = json_get_array(rule, "resources"), *entry;
    cJSON_ArrayForEach (entry, resources) {
        struct span text = span_of(cJSON_GetStringValue(entry));
        const char *mistake = find_mistake(rule, text, policy, namespaced);
        if (mistake) {
            buf_printf(&review->rights[FINDING_INEFFECTIVE], "%.*s%c", SPAN_ARG(text), '\0');
            add_effect(&review->effects[FINDING_INEFFECTIVE], "grants nothing: ", mistake);
        }
    }
}

const char *rule_review_wildcard(const struct rule_review *review, struct rule_run run,
                                 enum finding_kind kind)
{
    struct span rights = buf_span(&review->rights[kind]);
    const cJSON *resources = json_get_array(run.first, "resources"), *entry;
    cJSON_ArrayForEach (entry, resources) {
        struct span text = span_of(cJSON_GetStringValue(entry));
        if (span_is(text, "*") ||
            (span_starts_with(text, SPAN("*/")) && span_contains(rights, span_skip(text, 1))))
            return text.ptr;
    }
    return NULL;
}

bool rule_review(struct rule_review *review, struct rule_run run, const struct policy *policy,
                 bool namespaced)
{
    for (size_t kind = 0; kind < FINDING_KINDS; kind++) {
        buf_clear(&review->effects[kind]);
        buf_clear(&review->rights[kind]);
    }
    for (const cJSON *rule = run.first; rule != run.end; rule = rule->next)
        review_spelling(review, rule, policy, namespaced);
    if (!namespaced) {
        review_kubelet_rights(review, run);
        review_gate_rights(review, run, policy);
    }
    // An administrator is one finding, not three.
    if (review->effects[FINDING_NODES_PROXY].len > 0 &&
        span_is(SPAN("*"), rule_review_wildcard(review, run, FINDING_NODES_PROXY))) {
        buf_clear(&review->effects[FINDING_BYPASS]);
        buf_clear(&review->effects[FINDING_GATE]);
    }
    size_t total = 0;
    for (size_t kind = 0; kind < FINDING_KINDS; kind++)
        total += review->effects[kind].len;
    return total > 0 || rule_review_failed(review);
}

bool rule_review_failed(const struct rule_review *review)
{
    bool failed = false;
    for (size_t kind = 0; kind < FINDING_KINDS; kind++)
        failed |= review->effects[kind].failed || review->rights[kind].failed;
    return failed;
}

void rule_review_free(struct rule_review *review)
{
    for (size_t kind = 0; kind < FINDING_KINDS; kind++) {
        buf_free(&review->effects[kind]);
        buf_free(&review->rights[kind]);
    }
}
