#include "gate/admission/kubelet_rules.h"

#include "lib/base/clock.h"

#include <stdio.h>

#define KUBELET_TIMEOUT (4 * HOUR)

static const struct prefix {
    const char *segment, *subresource;
    enum kubelet_feature needs; // without which the path needs nodes/proxy, or does not exist
    bool takes_proxy_too;
} prefixes[] = {
    {"stats", "stats", FEATURE_NONE, false},
    {"metrics", "metrics", FEATURE_NONE, false},
    {"logs", "log", FEATURE_NONE, false},
    {"checkpoint", "checkpoint", FEATURE_NONE, false},
    {"pods", "pods", FEATURE_FINE_GRAINED, true},
    {"runningpods", "pods", FEATURE_FINE_GRAINED, true},
    {"allocatedPods", "pods", FEATURE_FINE_GRAINED, true},
    {"healthz", "healthz", FEATURE_FINE_GRAINED, true},
    {"configz", "configz", FEATURE_FINE_GRAINED, true},
    {"flagz", "configz", FEATURE_FLAGZ, false},
    {"statusz", "statusz", FEATURE_STATUSZ, false},
    {"containerLogs", NULL, FEATURE_NONE, true},
    {"exec", NULL, FEATURE_NONE, true},
    {"attach", NULL, FEATURE_NONE, true},
    {"portForward", NULL, FEATURE_NONE, true},
    {"run", NULL, FEATURE_NONE, true},
    {"debug", NULL, FEATURE_NONE, true},
};

// Any other method has the empty verb, which only a rule for all verbs allows.
static const char *verb_of(struct span method)
{
    static const char *const verbs[][2] = {
        {"GET", "get"}, {"POST", "create"}, {"PUT", "update"}, {"PATCH", "patch"}, {"DELETE", "delete"}};
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (span_is(method, verbs[i][0]))
            return verbs[i][1];
    return "";
}

static const struct prefix *prefix_of(const struct match *match, const struct kubelet_features *features)
{
    if (features->is_off[FEATURE_ALLOCATED_PODS] && match->segments.count > 0 &&
        span_is(match->segments.items[0], "allocatedPods"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes) && match->segments.count > 0; i++)
        if (span_is(match->segments.items[0], prefixes[i].segment))
            return &prefixes[i];
    return NULL;
}

static void add_grant(struct kubelet_rule *rule, const char *verb, const char *subresource)
{
    size_t index = rule->route.grant_count++;
    snprintf(rule->grant_texts[index], sizeof rule->grant_texts[index], "%s nodes/%s", verb[0] ? verb : "*",
             subresource);
    rule->grants[index] = (struct grant){
        .checks = {{.verb = span_of(verb),
                    .version = SPAN("v1"),
                    .resource = SPAN("nodes"),
                    .subresource = span_of(subresource),
                    .name = SPAN("{node}")}},
        .check_count = 1,
        .legacy = strcmp(subresource, "proxy") == 0,
        .text = rule->grant_texts[index],
    };
}

bool is_gates_own_route(const struct match *match)
{
    const struct route_path *path = match->path;
    return match->named_node.len > 0 ||
           (path && (path->view != VIEW_NONE || strcmp(path->pattern.text, path->upstream.text) != 0));
}

void kubelet_rule_replace(struct kubelet_rule *rule, struct match *match, struct span method,
                          const struct kubelet_features *features)
{
    const struct prefix *prefix = prefix_of(match, features);
    bool has_own_right = prefix && prefix->subresource && !features->is_off[prefix->needs];
    bool takes_proxy = !has_own_right || prefix->takes_proxy_too;
    rule->is_unknown_path = !prefix || (!has_own_right && !prefix->takes_proxy_too);

    // The policy's route still says how the answer is relayed and audited. Nothing is known of any other
    // path.
    rule->route = match->route
                      ? *match->route
                      : (struct route){.name = NO_ROUTE_NAME, .sensitive = true, .timeout = KUBELET_TIMEOUT};
    rule->route.grants = rule->grants;
    rule->route.grant_count = rule->route.max_concurrent = 0;
    rule->route.anonymous = rule->route.node_scoped = false;
    rule->route.enabled = rule->route.allows_body = rule->route.allows_query = rule->route.is_observe_only =
        true;
    if (has_own_right)
        add_grant(rule, verb_of(method), prefix->subresource);
    if (takes_proxy)
        add_grant(rule, verb_of(method), "proxy");

    rule->path = (struct route_path){.legacy = true, .max_age = NOT_SHARED};
    if (match->path)
        rule->path.pattern = match->path->pattern;
    match->route = &rule->route;
    match->path = &rule->path;
}
