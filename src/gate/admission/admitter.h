// What all admissions share: the current policy, the means to judge callers, and the settings. The gate owns
// it and all that it points to.
#pragma once

#include "gate/apiservice/api_service.h"
#include "gate/auth/authenticate.h"
#include "gate/auth/authorize.h"
#include "gate/auth/limiter.h"
#include "gate/upstream/collector.h"
#include "gate/upstream/kubelet_features.h"
#include "gate/upstream/kubelets.h"

struct admitter {
    struct policy *policy;           // replaced by a reload
    struct api_service *api_service; // or NULL
    const struct kubelets *kubelets;
    struct authenticator *authenticator;
    struct authorizer authorizer;
    struct limiter limiter;
    struct identity *anonymous, *local_user;
    struct strings api_server_users; // who speak for all tenants
    // Whoever was seen to be the API server, or NULL. No role of the chart can name it, so its nodes/proxy
    // counts.
    const struct identity *api_server;
    bool honours_nodes_proxy, refuses_relayed_calls;
    struct kubelet_features *observed; // the kubelet whose rules apply under --observe-only, or NULL
    bool records_sessions;
    struct collector_link *collector; // or NULL
};

// Why nobody may use the route on this gate, or NULL.
static inline const char *admitter_route_barrier(const struct admitter *admitter, const struct route *route)
{
    const struct kubelets *kubelets = admitter->kubelets;
    return route->enabled ? kubelets->ops->route_barrier(kubelets, route)
                          : "it is not among this gate's --routes";
}
