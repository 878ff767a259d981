// An API that is served behind the API server's aggregator: a gateway's kubelet-gate/v1 (gateway_api.h), or
// the collector's. Its paths and rights are fixed, because the API server authorizes the same paths by its
// own rules. Admission and the relay know of it only what is here.
#pragma once

#include "gate/upstream/pod_locator.h"
#include "gate/views/options.h"
#include "lib/http/request.h"
#include "lib/policy/match.h"

// What is made of the API server's pods.
enum api_server_use {
    API_ONE_ANSWER,
    API_WATCH_OF_DEVICES,
    API_METRICS_OF_ALL_NODES,
};

// Where the answer to a permitted call comes from. One of the first three is set.
struct api_source {
    const char *document;
    struct remote *api_server;
    struct span node; // whose kubelet has it
    enum api_server_use kind;
};

// The search for that. It lives inside its owner, who zeroes it and sets the first two.
struct api_lookup {
    void (*found)(struct api_lookup *lookup, const struct api_source *source);
    void (*failed)(struct api_lookup *lookup, enum outcome outcome, const char *message);

    struct party *reader; // while the call counts among that party's reads of the API server
    struct pod_locator locator;
};

struct api_service;

struct api_service_ops {
    // For admission. As policy_match, for a path of the service. `policy` is the gate's own. The match may
    // borrow from `segments`.
    struct match (*match)(const struct api_service *service, const struct policy *policy,
                          const struct request *request, const struct path *path,
                          struct span segments[PATH_SEGMENT_LIMIT]);
    // For admission, once the call is allowed: completes the view, and the target of the upstream request.
    // False for a bad request. May be NULL.
    bool (*complete)(const struct request *request, const struct match *match, struct view_options *view,
                     struct buf *target, struct error *error);

    // The rest is for the relay, and NULL in a service that has none.

    // One of the lookup's events follows, perhaps from within. `stop` must follow as well.
    void (*look_up)(const struct api_service *service, struct api_lookup *lookup, const struct match *match,
                    struct party *party);
    // For an answer of the API server: OUTCOME_OK to go on, and then whether it bypasses the view.
    enum outcome (*read_status)(int status, bool *is_for_caller, struct error *error);
    // Safe at any time, also on zeroed memory.
    void (*stop)(struct api_lookup *lookup);
};

struct api_service {
    const struct api_service_ops *ops;
    struct span prefix; // of all its paths
    struct policy *routes;
    bool serves_gates; // which all have one user, so that each node counts as a party
};

// Zeroed memory of `size` bytes that starts with the service. `definition` is a policy. NULL on failure.
void *api_service_new(size_t size, const struct api_service_ops *ops, const char *prefix,
                      const char *definition, struct error *error);
// Accepts NULL.
void api_service_free(struct api_service *service);

// `service` may be NULL. `path` is still encoded.
static inline bool api_service_has_path(const struct api_service *service, struct span path)
{
    if (service && span_starts_with(path, SPAN("/openapi/")))
        return true;
    return service && span_starts_with(path, service->prefix) &&
           (span_ends_with(service->prefix, SPAN("/")) || path.len == service->prefix.len ||
            path.ptr[service->prefix.len] == '/');
}

// These two say what a policy cannot, about a route that its definition calls anonymous.
void api_route_open_to_users(struct route *route);
// Any user may read them. There is one for each path.
void api_route_serve_documents(struct route *route, const char *const *documents);

#define API_GROUP_VERSION(group) "{\"groupVersion\":\"" group "/v1\",\"version\":\"v1\"}"
#define API_GROUP(group) \
    "\"name\":\"" group  \
    "\",\"versions\":[" API_GROUP_VERSION(group) "],\"preferredVersion\":" API_GROUP_VERSION(group)

// For /apis, /apis/GROUP and /apis/GROUP/v1. The API server turns these into its aggregated form by itself.
// clang-format off
#define API_DISCOVERY_DOCUMENTS(group, resources)                                            \
    "{\"kind\":\"APIGroupList\",\"apiVersion\":\"v1\",\"groups\":[{" API_GROUP(group) "}]}\n", \
    "{\"kind\":\"APIGroup\",\"apiVersion\":\"v1\"," API_GROUP(group) "}\n",                    \
    "{\"kind\":\"APIResourceList\",\"apiVersion\":\"v1\",\"groupVersion\":\"" group "/v1\",\"resources\":[" resources "]}\n"
// clang-format on
