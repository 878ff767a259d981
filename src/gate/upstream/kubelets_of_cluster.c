// A gateway: each request names its node, and the node's address comes from the API server.
#include "gate/upstream/kubelets.h"
#include "gate/upstream/nodes.h"
#include "lib/base/metrics.h"

#include <stdlib.h>

#define IDLE_CONNECTIONS 1024
// A new gateway waits for its list of nodes before it takes traffic, but an outage must not keep it out.
#define NODE_LIST_WAIT (10 * SECOND)

struct all_nodes {
    struct kubelets kubelets;
    const struct strings *address_types;
    struct nodes *nodes;
    int64_t started;
};

static struct all_nodes *all_of(const struct kubelets *kubelets)
{
    return CONTAINER_OF(kubelets, struct all_nodes, kubelets);
}

static bool start(struct kubelets *kubelets, struct remote *api)
{
    struct all_nodes *all = all_of(kubelets);
    kubelets->remote->pool.idle_limit = IDLE_CONNECTIONS;
    all->started = loop_now();
    return (all->nodes = nodes_new(api, all->address_types)) != NULL;
}

// Whether the node exists is not looked up here: only a caller with a permit may learn that.
static bool choose_node(const struct kubelets *kubelets, struct span named, struct span *node,
                        struct refusal *refusal)
{
    (void)kubelets;
    *node = named;
    return named.len > 0 || refuse(refusal, OUTCOME_NO_ROUTE,
                                   "this is a gateway; start the path with /api/v1/nodes/NODE/proxy");
}

static const char *route_barrier(const struct kubelets *kubelets, const struct route *route)
{
    if (route->sensitive)
        return "a gateway serves no sensitive route; use the API server, or a gate on the node";
    // Every node sees a gateway's token, and with nodes/proxy could use it against all the others.
    if (check_is_nodes_proxy(&route->upstream_right) && kubelets->remote->certificate_expiry == 0)
        return "a gateway serves it only with --upstream-client-cert-file";
    return NULL;
}

static enum outcome locate(const struct kubelets *kubelets, struct span node, uint16_t port,
                           struct fetch_node *address, struct error *error)
{
    const struct node_table *table = nodes_table(all_of(kubelets)->nodes);
    if (!table) {
        error_set(error, "the API server has not listed the nodes yet; try again");
        return OUTCOME_NO_VERDICT;
    }
    if (!node_table_find(table, node, address)) {
        error_set(error, "there is no node %.*s; check its name", SPAN_ARG(node));
        return OUTCOME_UNKNOWN_NODE;
    }
    if (!address->host[0]) {
        error_set(error, "the node has no address of a type in --kubelet-preferred-address-types");
        return OUTCOME_UPSTREAM_FAILED;
    }
    return kubelet_check_port(port, address->port, error);
}

static bool pick(const struct kubelets *kubelets, size_t turn, struct fetch_node *address)
{
    const struct node_table *table = nodes_table(all_of(kubelets)->nodes);
    return table && node_table_pick(table, turn, address) && address->host[0];
}

static const char *why_unready(const struct kubelets *kubelets)
{
    const struct all_nodes *all = all_of(kubelets);
    return !nodes_table(all->nodes) && loop_now() < all->started + NODE_LIST_WAIT ? "listing the nodes"
                                                                                  : NULL;
}

static void write_metrics(const struct kubelets *kubelets, struct buf *out)
{
    const struct node_table *table = nodes_table(all_of(kubelets)->nodes);
    metrics_write_single(out, "nodes", "gauge", "Nodes that the gateway knows.",
                         table ? table_count(&table->nodes) : 0);
}

static void destroy(struct kubelets *kubelets)
{
    nodes_free(all_of(kubelets)->nodes);
    free(all_of(kubelets));
}

struct kubelets *kubelets_of_cluster(const struct strings *address_types)
{
    static const struct kubelets_ops ops = {start, choose_node, route_barrier, locate,
                                            pick,  why_unready, write_metrics, destroy};
    struct all_nodes *all = malloc(sizeof *all);
    if (!all)
        return NULL;
    *all = (struct all_nodes){.kubelets = {.ops = &ops, .names_nodes = true}, .address_types = address_types};
    return &all->kubelets;
}
