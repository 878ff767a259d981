#include "lib/policy/view_type.h"

#define JSON "application/json"
#define TEXT "text/plain"
#define PROMETHEUS_TEXT TEXT "; version=0.0.4; charset=utf-8"

const struct view_type view_types[VIEW_KIND_COUNT] = {
    [VIEW_REDACTED_PODS] = {"redacted-pods", false, JSON, JSON},
    [VIEW_TENANT_PODS] = {"tenant-pods", true, JSON, JSON},
    [VIEW_TENANT_STATS] = {"tenant-stats", true, JSON, JSON},
    [VIEW_TENANT_METRICS] = {"tenant-metrics", true, TEXT, PROMETHEUS_TEXT},
    [VIEW_DEVICES] = {"devices", false, JSON, JSON},
    [VIEW_DEVICE_METRICS] = {"device-metrics", false, JSON, PROMETHEUS_TEXT},
    [VIEW_DEVICE_LIST] = {"device-list", false, JSON, JSON},
};
