#include "gate/apiservice/gateway_api.h"

#include "gate/apiservice/openapi.h"
#include "gate/views/device_list.h"

#define BASE "/apis/" GATE_API_GROUP "/v1"
#define POD BASE "/namespaces/{namespace}/pods/{pod}"
#define NAMESPACE BASE "/namespaces/{namespace}"
#define DEVICES "group: " GATE_API_GROUP ", version: v1, resource: devices"
#define LIST_DEVICES "verb: list, " DEVICES

// All reads of pods use one account, which the API server queues as one flow. So a party gets only this many.
#define POD_READS_OF_ONE_PARTY 16

struct gateway_api {
    struct api_service service;
    struct remote *pod_reader;
};

PARTY_PART(size_t, pod_reads_of)

enum api_route {
    API_DISCOVERY,
    API_DEVICES,
    API_ALL_DEVICES,
    API_DEVICE,
    API_WATCH,
    API_WATCH_ALL,
    API_POD_DEVICES,
    API_NAMESPACE_METRICS,
    API_FIRST_OF_POD,
};

// In that order. The last two have the names of the tenant routes whose answers they are a part of.
static const char definition[] =
    "apiVersion: kubelet-gate/v1\n"
    "kind: Policy\n"
    "routes:\n"
    "- {name: api-discovery, paths: [/apis, /apis/" GATE_API_GROUP ", " BASE ", " OPENAPI_PATHS(
        GATE_API_GROUP) "],\n"
                        "   anonymous: true}\n"
                        "- name: api-devices\n"
                        "  paths: [{path: '" BASE
                        "/namespaces/{namespace}/devices', upstream: '/api/v1/namespaces/{namespace}/pods'}]\n"
                        "  grants: [require: [{" LIST_DEVICES ", namespace: '{namespace}'}]]\n"
                        "- name: api-all-devices\n"
                        "  paths: [{path: " BASE "/devices, upstream: /api/v1/pods}]\n"
                        "  grants: [require: [{" LIST_DEVICES "}]]\n"
                        "- name: api-device\n"
                        "  paths: [{path: '" NAMESPACE
                        "/devices/{name}', upstream: '/api/v1/namespaces/{namespace}/pods'}]\n"
                        "  grants: [require: [{verb: get, " DEVICES
                        ", namespace: '{namespace}', name: '{name}'}]]\n"
                        "- name: api-watch-devices\n"
                        "  paths: [{path: '" BASE
                        "/watch/namespaces/{namespace}/devices', upstream: '/api/v1/namespaces/{namespace}/pods'}]\n"
                        "  stream: true\n"
                        "  grants: [require: [{verb: watch, " DEVICES ", namespace: '{namespace}'}]]\n"
                        "- name: api-watch-all-devices\n"
                        "  paths: [{path: " BASE "/watch/devices, upstream: /api/v1/pods}]\n"
                        "  stream: true\n"
                        "  grants: [require: [{verb: watch, " DEVICES "}]]\n"
                        "- name: api-pod-devices\n"
                        "  paths: [{path: '" POD
                        "/devices', upstream: '/api/v1/namespaces/{namespace}/pods', view: devices}]\n"
                        "  podSubresource: devices\n"
                        "  grants: [require: [get pods.kubelet-gate/devices]]\n"
                        "- name: api-namespace-metrics\n"
                        "  paths:\n"
                        "  - {path: '" NAMESPACE
                        "/metrics/cadvisor', upstream: /metrics/cadvisor, view: tenant-metrics, maxAge: 10s}\n"
                        "  - {path: '" NAMESPACE
                        "/metrics/resource', upstream: /metrics/resource, view: tenant-metrics, maxAge: 10s}\n"
                        "  - {path: '" NAMESPACE
                        "/metrics/probes', upstream: /metrics/probes, view: tenant-metrics}\n"
                        "  grants: [require: [{verb: get, group: " GATE_API_GROUP
                        ", version: v1, resource: metrics, namespace: '{namespace}'}]]\n"
                        "- name: tenant-metrics\n"
                        "  paths:\n"
                        "  - {path: '" POD
                        "/metrics', upstream: /metrics/cadvisor, view: tenant-metrics, maxAge: 10s}\n"
                        "  - {path: '" POD
                        "/metrics/resource', upstream: /metrics/resource, view: tenant-metrics, maxAge: 10s}\n"
                        "  - {path: '" POD
                        "/metrics/probes', upstream: /metrics/probes, view: tenant-metrics}\n"
                        "  podSubresource: metrics\n"
                        "  upstreamRight: get nodes/metrics\n"
                        "  grants: [require: [get pods.kubelet-gate/metrics]]\n"
                        "- name: tenant-stats\n"
                        "  paths: [{path: '" POD
                        "/stats', upstream: /stats/summary, view: tenant-stats, maxAge: 10s}]\n"
                        "  podSubresource: stats\n"
                        "  upstreamRight: get nodes/stats\n"
                        "  grants: [require: [get pods.kubelet-gate/stats]]\n";

#define KIND OPENAPI_KIND(GATE_API_GROUP, "Device")
#define TEXT(name, description) OPENAPI_MEMBER(name, "string", description)

// clang-format off
static const char schema[] =
    "{\"openapi\":\"3.0.0\"," OPENAPI_INFO ",\"paths\":{"
    OPENAPI_OPERATION(BASE "/devices", "list", KIND) ","
    OPENAPI_OPERATION(NAMESPACE "/devices", "list", KIND) ","
    OPENAPI_OPERATION(NAMESPACE "/devices/{name}", "get", KIND)
    "},\"components\":{\"schemas\":{\"kubelet-gate.v1.Device\":{\"type\":\"object\","
    "\"description\":\"A device that a container holds. Select by its pod's labels, or by the fields health, node, "
    "metadata.name and metadata.namespace.\",\"x-kubernetes-group-version-kind\":[" KIND "],\"properties\":{"
    TEXT("apiVersion", GATE_API_GROUP "/v1") ","
    TEXT("kind", "Device") ","
    OPENAPI_MEMBER("metadata", "object", "The name is the pod's, with the device's number in that pod.") ","
    TEXT("namespace", "The pod's namespace.") ","
    TEXT("pod", "The pod that holds the device.") ","
    TEXT("podUID", "That pod's UID.") ","
    TEXT("container", "The container that holds the device.") ","
    TEXT("node", "The node that runs the pod.") ","
    TEXT("resource", "The extended resource, such as example.com/gpu.") ","
    TEXT("claim", "The pod's name for a DRA claim.") ","
    TEXT("request", "The request in that claim.") ","
    TEXT("resourceClaim", "The ResourceClaim behind the claim or resource.") ","
    TEXT("device", "The ID that the device plugin or DRA driver reports.") ","
    TEXT("health", "Healthy, Unhealthy, Unknown or Unreported.") ","
    TEXT("message", "The DRA driver's explanation of the health.") ","
    TEXT("workload", "The workload that the pod group belongs to.") ","
    TEXT("podGroup", "The group that the pod is scheduled with.") ","
    TEXT("podGroupReplicaKey", "Which replica of that group it is in.")
    "}}}}}\n";
// clang-format on

// Pods and nodes are not listed: kubectl would offer them, and the controller manager would try to collect
// them.
static const char *const documents[] = {
    API_DISCOVERY_DOCUMENTS(
        GATE_API_GROUP,
        "{\"name\":\"devices\",\"singularName\":\"device\",\"namespaced\":true,\"kind\":\"Device\",\"verbs\":[\"get\",\"list\",\"watch\"]}"),
    OPENAPI_DOCUMENTS(GATE_API_GROUP, schema)};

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

// What is read from a node is on only if that route of the gate's policy is.
static struct match match_call(const struct api_service *service, const struct policy *policy,
                               const struct request *request, const struct path *path,
                               struct span segments[PATH_SEGMENT_LIMIT])
{
    const struct span *words = path->segments;
    const struct route *routes = service->routes->routes;
    struct span method = request->head.method;
    if (path->count == 6 && span_is(words[1], GATE_API_GROUP) && span_is(words[2], "v1") &&
        span_is(words[3], "nodes"))
        return match_node_route(policy, method, words[4], words[5], segments);

    struct match match = policy_match(service->routes, method, path);
    if ((match.route == &routes[API_DEVICES] || match.route == &routes[API_ALL_DEVICES]) &&
        query_asks_to_watch(request->query)) {
        match.route += API_WATCH - API_DEVICES;
        match.path = match.route->paths;
    }
    if (match.route && match.route >= &routes[API_NAMESPACE_METRICS]) {
        const struct route *whole =
            policy_find_route(policy, span_of(MAX(match.route, &routes[API_FIRST_OF_POD])->name));
        if (!whole)
            return (struct match){0};
        if (!whole->enabled)
            match.route = whole; // so that it is refused as that route would be
    }
    return match;
}

static bool complete(const struct request *request, const struct match *match, struct view_options *view,
                     struct buf *target, struct error *error)
{
    if (view->kind != VIEW_NONE)
        view->pod = match_capture(match, SPAN("pod"));
    if (!match->route->writes_own_query)
        return true;
    struct span accept = head_get(&request->head, HEADER_ACCEPT), name = match_capture(match, SPAN("name"));
    if (match->route->stream)
        return device_listing_read_watch(&view->listing, request->query, accept, target, error);
    if (name.len > 0)
        return device_listing_read_get(&view->listing, name, request->query, accept, target, error);
    if (view->kind == VIEW_DEVICE_LIST)
        return device_listing_read(&view->listing, request->query, accept, target, error);
    if (view->kind == VIEW_TENANT_METRICS)
        return true;
    buf_printf(target, "?fieldSelector=metadata.name%%3D%.*s", SPAN_ARG(view->pod));
    return !target->failed || fail_memory(error);
}

static void stop(struct api_lookup *lookup)
{
    if (lookup->reader)
        --*pod_reads_of(lookup->reader);
    lookup->reader = NULL;
    pod_locator_cancel(&lookup->locator);
}

static void on_located(struct pod_locator *locator, enum outcome outcome, const char *text)
{
    struct api_lookup *lookup = CONTAINER_OF(locator, struct api_lookup, locator);
    stop(lookup);
    if (outcome == OUTCOME_OK)
        lookup->found(lookup, &(struct api_source){.node = span_of(text)});
    else
        lookup->failed(lookup, outcome, text);
}

static enum api_server_use use_of(const struct api_service *service, const struct route *route)
{
    if (route == &service->routes->routes[API_NAMESPACE_METRICS])
        return API_METRICS_OF_ALL_NODES;
    return route->stream ? API_WATCH_OF_DEVICES : API_ONE_ANSWER;
}

static void look_up(const struct api_service *service, struct api_lookup *lookup, const struct match *match,
                    struct party *party)
{
    struct remote *pod_reader = CONTAINER_OF(service, struct gateway_api, service)->pod_reader;
    if (match->path->document || match->named_node.len > 0) {
        lookup->found(lookup,
                      &(struct api_source){.document = match->path->document, .node = match->named_node});
        return;
    }
    if (*pod_reads_of(party) >= POD_READS_OF_ONE_PARTY) {
        party_note_shed(party, RESOURCE_REQUESTS);
        lookup->failed(lookup, OUTCOME_TOO_MANY_OPEN,
                       "too many of your requests wait for the API server; try again");
        return;
    }
    ++*pod_reads_of(party);
    lookup->reader = party;
    lookup->locator.done = on_located;
    if (match->route->writes_own_query)
        lookup->found(lookup,
                      &(struct api_source){.api_server = pod_reader, .kind = use_of(service, match->route)});
    else if (!pod_locator_start(&lookup->locator, pod_reader, party, match_capture(match, SPAN("namespace")),
                                match_capture(match, SPAN("pod"))))
        lookup->failed(lookup, OUTCOME_OUT_OF_MEMORY, OUT_OF_MEMORY_MESSAGE);
}

static enum outcome read_status(int status, bool *is_for_caller, struct error *error)
{
    // The API server's own Status says best what is wrong with a selector, or that a list must start again.
    *is_for_caller = status == 400 || status == 410;
    if (status == 429) {
        error_set(error, "the API server is throttling the gateway; try again");
        return OUTCOME_RATE_LIMITED;
    }
    if (status != 401 && status != 403)
        return OUTCOME_OK;
    error_set(error, "the API server refused the gateway itself with %d; it needs list pods and watch pods",
              status);
    return OUTCOME_UPSTREAM_REFUSED;
}

struct api_service *gateway_api_new(struct remote *pod_reader, struct error *error)
{
    static const struct api_service_ops ops = {match_call, complete, look_up, read_status, stop};
    struct gateway_api *api = api_service_new(sizeof *api, &ops, "/apis", definition, error);
    if (!api)
        return NULL;
    api->pod_reader = pod_reader;
    struct route *routes = api->service.routes->routes;
    api_route_serve_documents(&routes[API_DISCOVERY], documents);
    // From the kubelet, a pod's devices would take a right to read all pods in the token that every node
    // sees.
    for (struct route *route = &routes[API_DEVICES]; route < &routes[API_FIRST_OF_POD]; route++) {
        route->writes_own_query = true;
        route->grants[0].checks[0].scope = SCOPE_POD;
    }
    for (struct route *route = &routes[API_DEVICES]; route <= &routes[API_DEVICE]; route++)
        route->paths[0].view = VIEW_DEVICE_LIST;
    // A watch has the path of its list, which no policy can say.
    routes[API_WATCH].paths[0].pattern = routes[API_DEVICES].paths[0].pattern;
    routes[API_WATCH_ALL].paths[0].pattern = routes[API_ALL_DEVICES].paths[0].pattern;
    return &api->service;
}
