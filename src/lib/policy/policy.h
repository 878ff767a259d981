// Routes and the grants that allow them, as loaded from a policy. Immutable and counted, so that an open
// request keeps the policy that admitted it.
#pragma once

#include "lib/base/document.h"
#include "lib/policy/pattern.h"
#include "lib/policy/view_type.h"

#define ROUTE_LIMIT 128
#define ROUTE_PATH_LIMIT 32
#define ROUTE_GRANT_LIMIT 8
#define GRANT_CHECK_LIMIT 4

// No route may have this name, under which metrics file a request that matched none.
#define NO_ROUTE_NAME "none"

#define GATE_API_GROUP "kubelet-gate"

#define NOT_SHARED INT64_C(-1)

enum check_scope {
    SCOPE_OTHER,
    SCOPE_NODE, // nodes, by the target node's name: @own-node and --stale-allow-ttl apply
    SCOPE_POD,  // pods: an allow is short-lived
};

// One right. The namespace, name and URL may be "{capture}", "{node}" or "{requestPath}". Unset fields are
// empty.
struct check {
    struct span verb, group, version, resource, subresource, namespace, name, url;
    enum check_scope scope;
};

struct grant {
    struct check checks[GRANT_CHECK_LIMIT]; // all are needed
    size_t check_count;
    enum view_kind view;
    bool legacy;      // counts only with --legacy-nodes-proxy
    const char *text; // "create nodes.kubelet-gate/exec, create pods/exec"
};

struct route_path {
    struct pattern pattern;
    struct pattern upstream;
    enum view_kind view;
    bool legacy;          // whether legacy grants count here
    int64_t max_age;      // its own or the route's, or NOT_SHARED if neither has one
    const char *document; // JSON that is the answer, in an aggregated API; or NULL
    size_t line;
};

struct route {
    const char *name;
    unsigned methods; // method_bit of each
    struct route_path *paths;
    size_t path_count;
    struct grant *grants; // any one suffices
    size_t grant_count;
    bool enabled, anonymous, sensitive, upgrade, stream, allows_body, allows_query;
    // In place of kube-rbac-proxy, a route has no pattern. It takes any path that one of its globs matches,
    // or every path if it has none, and forwards that unchanged behind the text of its first path's
    // `upstream`.
    bool is_transparent;
    struct strings globs;
    bool is_observe_only; // stands for the kubelet's own rule: see admission/kubelet_rules.h
    bool forwards_as_get; // whatever the caller's method
    bool node_scoped;     // some check is of SCOPE_NODE
    // These two are for an aggregated API, and no policy file can set them.
    bool is_open_to_users; // it needs a credential, and no grant
    bool writes_own_query; // the caller's is not forwarded, and the answer is not shared
    int64_t timeout;
    size_t max_concurrent;       // 0 for no limit
    const char *pod_subresource; // for the audit events of a path that names a pod
    const struct check
        *subject; // what the route is about: its check in our API group, or else its first; or NULL
    struct check upstream_right; // what the gate itself needs; no verb if unstated
};

struct policy {
    size_t references;
    struct route *routes;
    size_t route_count;
    bool node_scoped; // some route is
    struct strings annotation_prefixes;
    const struct rbac_proxy_rules *rbac_proxy; // in place of kube-rbac-proxy, if it needs more than routes
    struct arena arena;
};

// NULL on failure; the error starts with "line N: ".
struct policy *policy_parse(struct span text, struct error *error);
// policy/kubelet.yaml, compiled in.
struct span policy_default_text(void);
// Turns off every route that is not named. Call it before the policy is shared.
MUST_USE bool policy_keep_routes(struct policy *policy, const struct strings *names, struct error *error);
const struct route *policy_find_route(const struct policy *policy, struct span name);
struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy);

// 0 for a method that no route can have.
unsigned method_bit(struct span method);
// "GET, POST"
void methods_write(struct buf *out, unsigned methods);
// "get nodes.kubelet-gate/pods" or "get /metrics"
void check_write(struct buf *out, const struct check *check);
bool check_is_nodes_proxy(const struct check *check);
// What the gate itself needs in order to send `method` on the route; no verb if the policy does not say.
struct check route_upstream_right(const struct route *route, struct span method);
