// A gateway's knowledge of the cluster's nodes: it owns a node table, and the list and watch that fill it.
#pragma once

#include "gate/upstream/node_table.h"

// Starts the first list; NULL when out of memory. `address_types` must outlive it.
struct nodes *nodes_new(struct remote *api, const struct strings *address_types);
void nodes_free(struct nodes *nodes);
// NULL until one whole list has been read. An outage leaves the table as it was.
const struct node_table *nodes_table(const struct nodes *nodes);
