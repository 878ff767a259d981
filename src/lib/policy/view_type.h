// The views that a route can give its callers. gate/views has the filters themselves.
#pragma once

#include <stdbool.h>

enum view_kind {
    VIEW_NONE,
    VIEW_REDACTED_PODS,  // "redacted-pods", from /pods
    VIEW_TENANT_PODS,    // "tenant-pods", from /pods
    VIEW_TENANT_STATS,   // "tenant-stats", from /stats/summary
    VIEW_TENANT_METRICS, // "tenant-metrics", from Prometheus text
    VIEW_DEVICES,        // "devices", from /pods
    VIEW_DEVICE_METRICS, // "device-metrics", from /pods
    VIEW_DEVICE_LIST,    // "device-list", from the API server's PodList; not for policies
    VIEW_KIND_COUNT,
};

struct view_type {
    const char *name;
    bool needs_namespace;
    const char *input_media_type; // what to ask the upstream for, and all that the filter reads
    const char *output_content_type;
};

// Indexed by kind; VIEW_NONE has no name.
extern const struct view_type view_types[VIEW_KIND_COUNT];
