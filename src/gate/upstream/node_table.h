// Where each node's kubelet is: an object store that keeps the address and port of each Node. No I/O. The
// table owns its entries, and borrows the address types.
#pragma once

#include "gate/kube/object_store.h"
#include "lib/base/document.h"
#include "lib/base/table.h"
#include "lib/http/fetch.h"

#define NODE_LIMIT 100000

struct node_table {
    struct object_store store;    // through which it is filled
    struct strings address_types; // in order of preference
    struct table nodes;
};

struct node_table node_table_empty(struct strings address_types);
// The host is empty for a node that has no address of a wanted type.
MUST_USE bool node_table_find(const struct node_table *table, struct span name, struct fetch_node *node);
// Each node in turn, as `turn` grows. False if there is none.
MUST_USE bool node_table_pick(const struct node_table *table, size_t turn, struct fetch_node *node);
void node_table_free(struct node_table *table);
