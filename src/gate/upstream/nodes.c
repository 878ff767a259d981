#include "gate/upstream/nodes.h"

#include "gate/kube/list_watch.h"
#include "lib/base/log.h"

#include <stdlib.h>

struct nodes {
    struct node_table table;
    struct list_watch *follower;
};

static void announce(struct object_store *store)
{
    log_info("found %zu nodes", table_count(&CONTAINER_OF(store, struct node_table, store)->nodes));
}

struct nodes *nodes_new(struct remote *api, const struct strings *address_types)
{
    struct nodes *nodes = malloc(sizeof *nodes);
    if (!nodes)
        return NULL;
    nodes->table = node_table_empty(*address_types);
    nodes->follower = list_watch_new(&(struct list_watch_options){
        .api = api,
        .resource = "nodes",
        .path = "/api/v1/nodes",
        .store = &nodes->table.store,
        .first_listed = announce,
    });
    if (nodes->follower)
        return nodes;
    free(nodes);
    return NULL;
}

void nodes_free(struct nodes *nodes)
{
    if (!nodes)
        return;
    list_watch_free(nodes->follower);
    node_table_free(&nodes->table);
    free(nodes);
}

const struct node_table *nodes_table(const struct nodes *nodes)
{
    return nodes->table.store.listed ? &nodes->table : NULL;
}
