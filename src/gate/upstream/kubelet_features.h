// For --observe-only: which of the feature gates that change a kubelet's authorization are off in this one.
// It reads them from the kubelet's /metrics, and again every few minutes, since a kubelet can be upgraded.
#pragma once

#include "lib/http/remote.h"

enum kubelet_feature {
    FEATURE_NONE, // never off
    FEATURE_FINE_GRAINED,
    FEATURE_FLAGZ,
    FEATURE_STATUSZ,
    FEATURE_ALLOCATED_PODS,
    FEATURE_COUNT,
};

// Until the kubelet has answered, none is off. That allows nothing which an enforcing gate would not.
struct kubelet_features {
    bool is_off[FEATURE_COUNT];
    struct remote *kubelet;
    struct timer *next_fetch;
    unsigned failures; // in a row
    struct transfer *transfer;
};

// Starts the first fetch. NULL when out of memory.
struct kubelet_features *kubelet_features_new(struct remote *kubelet);
// Accepts NULL.
void kubelet_features_free(struct kubelet_features *features);
