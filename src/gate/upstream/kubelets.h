// Which nodes a gate serves, and where each one's kubelet is. This is all that sets a gateway apart from a
// gate on one node. The implementation is chosen at start-up; the gate owns it, and the remotes that it is
// given.
#pragma once

#include "lib/base/document.h"
#include "lib/http/fetch.h"
#include "lib/policy/policy.h"

struct kubelets;

struct kubelets_ops {
    // Begins any work on the loop. False when out of memory.
    bool (*start)(struct kubelets *kubelets, struct remote *api);
    // The node that a request is about, given the one that its path names, if any. Sets it even for a
    // refusal.
    bool (*choose_node)(const struct kubelets *kubelets, struct span named, struct span *node,
                        struct refusal *refusal);
    // Why no caller may use the route here, or NULL.
    const char *(*route_barrier)(const struct kubelets *kubelets, const struct route *route);
    // Fills `address`, or leaves its name empty if the remote's own URL is the way. `port` is the one that
    // the caller named, or 0. Any other outcome than OK comes with an error for the caller.
    enum outcome (*locate)(const struct kubelets *kubelets, struct span node, uint16_t port,
                           struct fetch_node *address, struct error *error);
    // Fills `address` as `locate` does, for each node in turn. False if none is known yet.
    bool (*pick)(const struct kubelets *kubelets, size_t turn, struct fetch_node *address);
    // NULL once it is ready for traffic.
    const char *(*why_unready)(const struct kubelets *kubelets);
    void (*write_metrics)(const struct kubelets *kubelets, struct buf *out);
    void (*free)(struct kubelets *kubelets);
};

struct kubelets {
    const struct kubelets_ops *ops;
    struct remote *remote; // set by the owner: how a kubelet is verified, and the gate's credential for it
    bool names_nodes;      // false for an upstream that is on no known node, such as an exporter
};

// Both give NULL when out of memory. All that they are given outlives the result. `node_name` may be NULL.
struct kubelets *kubelets_of_one_node(const char *node_name);
struct kubelets *kubelets_of_cluster(const struct strings *address_types);

// The API server passes a call for any other port to whatever listens there, which the gate does not.
static inline enum outcome kubelet_check_port(uint16_t named, uint16_t kubelets_port, struct error *error)
{
    if (named == 0 || named == kubelets_port)
        return OUTCOME_OK;
    error_set(error,
              "%u is not the kubelet's port, and the gate serves no other; name the node without a port",
              named);
    return OUTCOME_UNKNOWN_NODE;
}
