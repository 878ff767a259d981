#include "lib/policy/api_routes.h"

#define BASE "/apis/" GATE_API_GROUP "/v1"
#define POD BASE "/namespaces/{namespace}/pods/{pod}"
#define LIST_DEVICES "verb: list, group: " GATE_API_GROUP ", version: v1, resource: devices"

enum api_route {
    API_DISCOVERY,
    API_DEVICES,
    API_ALL_DEVICES,
    API_POD_DEVICES,
    API_FIRST_OF_POD,
};

// In that order. The last two have the names of the tenant routes whose answers they are a part of.
static const char definition[] =
    "apiVersion: kubelet-gate/v1\n"
    "kind: Policy\n"
    "routes:\n"
    "- {name: api-discovery, paths: [/apis, /apis/" GATE_API_GROUP ", " BASE "], anonymous: true}\n"
    "- name: api-devices\n"
    "  paths: [{path: '" BASE
    "/namespaces/{namespace}/devices', upstream: '/api/v1/namespaces/{namespace}/pods'}]\n"
    "  grants: [require: [{" LIST_DEVICES ", namespace: '{namespace}'}]]\n"
    "- name: api-all-devices\n"
    "  paths: [{path: " BASE "/devices, upstream: /api/v1/pods}]\n"
    "  grants: [require: [{" LIST_DEVICES "}]]\n"
    "- name: api-pod-devices\n"
    "  paths: [{path: '" POD "/devices', upstream: '/api/v1/namespaces/{namespace}/pods', view: devices}]\n"
    "  podSubresource: devices\n"
    "  grants: [require: [get pods.kubelet-gate/devices]]\n"
    "- name: tenant-metrics\n"
    "  paths:\n"
    "  - {path: '" POD "/metrics', upstream: /metrics/cadvisor, view: tenant-metrics, maxAge: 10s}\n"
    "  - {path: '" POD "/metrics/resource', upstream: /metrics/resource, view: tenant-metrics, maxAge: 10s}\n"
    "  - {path: '" POD "/metrics/probes', upstream: /metrics/probes, view: tenant-metrics}\n"
    "  podSubresource: metrics\n"
    "  upstreamRight: get nodes/metrics\n"
    "  grants: [require: [get pods.kubelet-gate/metrics]]\n"
    "- name: tenant-stats\n"
    "  paths: [{path: '" POD "/stats', upstream: /stats/summary, view: tenant-stats, maxAge: 10s}]\n"
    "  podSubresource: stats\n"
    "  upstreamRight: get nodes/stats\n"
    "  grants: [require: [get pods.kubelet-gate/stats]]\n";

#define VERSION "{\"groupVersion\":\"" GATE_API_GROUP "/v1\",\"version\":\"v1\"}"
#define GROUP "\"name\":\"" GATE_API_GROUP "\",\"versions\":[" VERSION "],\"preferredVersion\":" VERSION

// For the three paths of discovery. The API server turns these into its aggregated form by itself. Pods and
// nodes are not listed: kubectl would offer them, and the controller manager would try to collect them.
static const char *const documents[] = {
    "{\"kind\":\"APIGroupList\",\"apiVersion\":\"v1\",\"groups\":[{" GROUP "}]}\n",
    "{\"kind\":\"APIGroup\",\"apiVersion\":\"v1\"," GROUP "}\n",
    "{\"kind\":\"APIResourceList\",\"apiVersion\":\"v1\",\"groupVersion\":\"" GATE_API_GROUP
    "/v1\",\"resources\":["
    "{\"name\":\"devices\",\"singularName\":\"device\",\"namespaced\":true,\"kind\":\"Device\",\"verbs\":[\"list\"]}]}\n",
};

// Adds what a policy file has no way to say.
static void complete(struct policy *api)
{
    struct route *discovery = &api->routes[API_DISCOVERY];
    discovery->anonymous = false; // with no grant, any user may read it
    discovery->source = SOURCE_DOCUMENT;
    for (size_t i = 0; i < COUNT_OF(documents); i++)
        discovery->paths[i].document = documents[i];

    for (struct route *route = &api->routes[API_DEVICES]; route <= &api->routes[API_ALL_DEVICES]; route++) {
        route->source = SOURCE_POD_LIST;
        route->paths[0].view = VIEW_DEVICE_LIST;
        route->grants[0].checks[0].scope = SCOPE_POD;
    }
    // From the kubelet, it would take a right to read all pods in the token that every node sees.
    api->routes[API_POD_DEVICES].source = SOURCE_POD_LIST;
    for (size_t i = API_FIRST_OF_POD; i < api->route_count; i++)
        api->routes[i].source = SOURCE_NODE_OF_POD;
}

struct policy *api_routes_new(struct error *error)
{
    struct policy *api = policy_parse(span_of(definition), error);
    if (api)
        complete(api);
    return api;
}

// The route that `get nodes.kubelet-gate/NAME` opens, if it is a plain read.
static const struct route *route_opened_by(const struct policy *policy, struct span name)
{
    for (const struct route *route = policy->routes; route < policy->routes + policy->route_count; route++) {
        for (size_t i = 0; i < route->grant_count; i++) {
            const struct check *check = &route->grants[i].checks[0];
            if (check->scope == SCOPE_NODE && span_is(check->group, GATE_API_GROUP) &&
                span_is(check->verb, "get") && span_equal(check->subresource, name) &&
                (route->methods & method_bit(SPAN("GET"))) && !route->stream && !route->sensitive)
                return route;
        }
    }
    return NULL;
}

// BASE/nodes/NODE/NAME stands for the first path of that route, unless that path captures anything.
static struct match match_node_route(const struct policy *policy, struct span method, struct span node,
                                     struct span name, struct span *segments)
{
    const struct route *route = is_dns_subdomain(node) ? route_opened_by(policy, name) : NULL;
    const struct pattern *pattern = route ? &route->paths[0].pattern : NULL;
    for (size_t i = 0; route && i < pattern->count; i++) {
        segments[i] = pattern->parts[i].text;
        route = pattern->parts[i].kind == PART_LITERAL ? route : NULL;
    }
    if (!route || !span_is(method, "GET"))
        return (struct match){.other_methods = route ? method_bit(SPAN("GET")) : 0};
    return (struct match){.route = route,
                          .path = route->paths,
                          .segments = {segments, pattern->count, false},
                          .named_node = node};
}

struct match api_match(const struct policy *api, const struct policy *policy, struct span method,
                       const struct path *path, struct span segments[PATH_SEGMENT_LIMIT])
{
    const struct span *words = path->segments;
    if (path->count == 6 && span_is(words[1], GATE_API_GROUP) && span_is(words[2], "v1") &&
        span_is(words[3], "nodes"))
        return match_node_route(policy, method, words[4], words[5], segments);

    struct match match = policy_match(api, method, path);
    if (match.route && match.route->source == SOURCE_NODE_OF_POD) {
        const struct route *whole = policy_find_route(policy, span_of(match.route->name));
        if (!whole)
            return (struct match){0};
        if (!whole->enabled)
            match.route = whole; // so that it is refused as that route would be
    }
    return match;
}
