// A gate that stands in front of one upstream, at the remote's own URL.
#include "gate/upstream/kubelets.h"

#include <stdlib.h>

struct one_node {
    struct kubelets kubelets;
    struct span name;
};

static bool start(struct kubelets *kubelets, struct remote *api)
{
    (void)kubelets, (void)api;
    return true;
}

static bool choose_node(const struct kubelets *kubelets, struct span named, struct span *node,
                        struct refusal *refusal)
{
    *node = CONTAINER_OF(kubelets, struct one_node, kubelets)->name;
    return named.len == 0 || span_equal(named, *node) ||
           refuse(refusal, OUTCOME_UNKNOWN_NODE,
                  "this gate serves only its own node; ask that node's gate, or a gateway");
}

static const char *route_barrier(const struct kubelets *kubelets, const struct route *route)
{
    (void)kubelets, (void)route;
    return NULL;
}

static enum outcome locate(const struct kubelets *kubelets, struct span node, uint16_t port,
                           struct fetch_node *address, struct error *error)
{
    (void)node;
    address->name[0] = '\0';
    return kubelet_check_port(port, kubelets->remote->url.port, error);
}

static bool pick(const struct kubelets *kubelets, size_t turn, struct fetch_node *address)
{
    (void)kubelets, (void)turn;
    address->name[0] = '\0';
    return true;
}

static const char *why_unready(const struct kubelets *kubelets)
{
    (void)kubelets;
    return NULL;
}

static void write_metrics(const struct kubelets *kubelets, struct buf *out)
{
    (void)kubelets, (void)out;
}

static void destroy(struct kubelets *kubelets)
{
    free(CONTAINER_OF(kubelets, struct one_node, kubelets));
}

struct kubelets *kubelets_of_one_node(const char *node_name)
{
    static const struct kubelets_ops ops = {start, choose_node, route_barrier, locate,
                                            pick,  why_unready, write_metrics, destroy};
    struct one_node *one = malloc(sizeof *one);
    if (!one)
        return NULL;
    *one = (struct one_node){{.ops = &ops, .names_nodes = node_name != NULL}, span_of(node_name)};
    return &one->kubelets;
}
