// Ends a move to node accounts. Gates from before it show the kubelet their pod's token, so the chart leaves
// them a ClusterRole and its binding. This deletes the two once the last of those pods has gone.
#pragma once

#include "lib/http/remote.h"

// All of it must outlive the retirement. The role and the namespace must be valid names.
struct retirement_options {
    struct remote *api;
    const char *role, *pod_namespace, *pod_selector;
    int64_t interval;
};

// NULL when out of memory.
struct retirement *retirement_new(const struct retirement_options *options);
// Accepts NULL.
void retirement_free(struct retirement *retirement);
