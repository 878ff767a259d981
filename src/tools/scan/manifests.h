// The objects that a scan needs, read from files in place of a cluster. The set owns their JSON.
#pragma once

#include "tools/cluster/api.h"
#include "tools/output/tally.h"

#define MANIFEST_SIZE_LIMIT (256 * MIB) // of one file
// True in the roles that were added because every cluster has them. No file can make a value true.
#define MANIFEST_BUILT_IN "kubelet-gate/built-in"

// Zeroed memory is an empty set.
struct manifests {
    cJSON *lists;               // by resource, such as "clusterroles"
    struct tally cluster_roles; // the name of each
    size_t object_count;        // of any kind
    struct buf text;            // of the file at hand
};

// Each path is a file, a folder, or "-" for standard input. Fails if they hold no Kubernetes object.
MUST_USE bool manifests_read(struct manifests *manifests, const struct strings *paths, struct error *error);
// As api_list.
MUST_USE bool manifests_list(struct manifests *manifests, const char *resource, api_item_fn *take,
                             void *context, struct error *error);
// Whether the files define it, or every cluster does.
bool manifests_know_cluster_role(const struct manifests *manifests, struct span name);
void manifests_free(struct manifests *manifests);
