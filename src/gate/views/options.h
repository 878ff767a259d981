// What a view is asked to do. Both the users of a view and its parts need this.
#pragma once

#include "gate/views/list_query.h"
#include "lib/base/document.h"
#include "lib/policy/view_type.h"

// One pod's devices, for a watch.
struct pod_devices {
    struct span namespace, name, version;
    struct span lines; // for each device its object or row, or nothing if it is not selected
};

// What a caller asks of VIEW_DEVICE_LIST. device_list.h fills it in; zeroed, it asks for every device as a
// list.
struct device_listing {
    struct list_form form;
    unsigned hidden_healths; // one bit for each enum health
    uint64_t limit;          // devices in one answer, or 0 for all

    // The page of pods that is read, and how many of its devices earlier answers have covered.
    uint64_t page_size, skip;
    struct span pods_continue;

    struct span name;          // of the one device that is wanted in place of a list
    struct span name_selector; // a field selector that has terms about the name, still encoded

    struct span watch_from; // a resourceVersion
    uint64_t watch_seconds;
    // If set, it gets the devices, and the output has none. False when out of memory.
    bool (*take_pod)(void *context, const struct pod_devices *pod);
    void *context;
};

// All that it points to outlives the view.
struct view_options {
    enum view_kind kind;
    struct span namespace; // when not empty, only this namespace is kept, whatever the kind
    struct strings annotation_prefixes;
    bool gzip;
    struct span pod; // when not empty, only the pod of this name is kept
    struct device_listing listing;
};
