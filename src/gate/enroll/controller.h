// Keeps a service account, a role and a binding for each Node. The controller owns the roster, the lists and
// watches that fill it, the check of the admission policies, and the writes under way.
//
// It grants only just after both policies were verified. While the token policy is missing, any gate could
// get any node's token for any length of time. So the controller then deletes every account, which voids
// those for good.
#pragma once

#include "lib/base/document.h"
#include "lib/http/remote.h"

// All of it must outlive the controller, and be valid.
struct controller_options {
    struct remote *api;
    const char *namespace;
    struct strings rights, gate_labels;
    int64_t check_interval;
};

// Starts to list; NULL when out of memory.
struct controller *controller_new(const struct controller_options *options);
void controller_free(struct controller *controller);
// NULL when ready.
const char *controller_why_unready(const struct controller *controller);
void controller_write_metrics(const struct controller *controller, struct buf *out);
