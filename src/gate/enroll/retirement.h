// Ends a move to node accounts. Gates from before it show the kubelet their pod's token, so the chart leaves
// them a ClusterRole and its binding. This deletes the two once the last of those pods has gone.
#pragma once

#include "lib/http/remote.h"

// All of it must outlive the retirement. The role, namespace and account must be valid names.
struct retirement_options {
    struct remote *api;
    const char *role, *pod_namespace, *pod_account, *pod_selector;
    int64_t interval;
};

// NULL when out of memory.
struct retirement *retirement_new(const struct retirement_options *options);
// These two accept NULL.
void retirement_free(struct retirement *retirement);
void retirement_write_metrics(const struct retirement *retirement, struct buf *out);
