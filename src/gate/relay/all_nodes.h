// The source of a namespace's metrics from all of its nodes. It asks the API server where the namespace's
// pods run, filters each of those nodes' shared answers, and passes their lines on as they come.
//
// Each sample gets the label `node`. A node that fails does not fail the answer: the last family,
// kubelet_gate_node_up, says for each node whether all of its samples are there.
#pragma once

#include "gate/relay/snapshot.h"
#include "gate/upstream/kubelets.h"

// NULL when out of memory. It frees itself once it is stopped, and all that it is given lasts until then.
// The request that starts it has the API server as its remote, and the kubelets' path as its target.
struct source *all_nodes_new(const struct kubelets *kubelets, struct shelf *shelf, struct span namespace,
                             int64_t max_age);
