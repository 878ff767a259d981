// Which nodes of the cluster are guarded, for `helm test`. A node is if an inline gate's pod is Ready there.
#pragma once

#include "lib/base/document.h"
#include "lib/http/remote.h"

struct census_options {
    const char *namespace, *selector; // of the gates' pods
    struct strings node_labels;       // KEY=VALUE; a node that lacks one is not meant to have a gate
};

// Prints a line for each node that is not guarded. `passed` is false if one of those should be.
MUST_USE bool census_print(struct remote *api, const struct census_options *options, bool *passed,
                           struct error *error);
