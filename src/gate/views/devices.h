// Works out which devices a pod's containers hold, and how each fares. It keeps nothing from one pod to the
// next.
#pragma once

#include "gate/views/envelope.h"

// A pod over one of these limits, or over ENVELOPE_CONVERTED_LIMIT, is listed as one entry for
// DEVICES_OMITTED.
#define DEVICE_ENTRY_LIMIT 4096 // reports, requests and claims together
// Every entry repeats the pod's names, so a small pod could make a large list. These two bound a pod's
// entries.
#define DEVICE_OUTPUT_LIMIT MIB
#define DEVICE_GROWTH_LIMIT 16 // times the size of the fields that they are made from

#define DEVICES_OMITTED "kubelet-gate/omitted"

// From best to worst.
enum health {
    HEALTH_HEALTHY,
    HEALTH_UNREPORTED,
    HEALTH_UNKNOWN,
    HEALTH_UNHEALTHY,
    HEALTH_COUNT,
};

extern const char *const health_names[HEALTH_COUNT];

enum device_field {
    DEVICE_NAMESPACE,
    DEVICE_POD,
    DEVICE_POD_UID,
    DEVICE_CONTAINER,
    DEVICE_RESOURCE,
    DEVICE_CLAIM,
    DEVICE_REQUEST,
    DEVICE_RESOURCE_CLAIM,
    DEVICE_ID,
    DEVICE_HEALTH,
    DEVICE_MESSAGE,
    DEVICE_WORKLOAD,
    DEVICE_POD_GROUP,
    DEVICE_POD_GROUP_REPLICA_KEY,
    DEVICE_NODE,
    DEVICE_FIELD_COUNT,
};

// Decoded text; empty where a field does not apply.
struct device {
    struct span fields[DEVICE_FIELD_COUNT];
    enum health health;
    size_t number; // among its pod's, from 0
};

// The fields of a pod that devices_each() needs.
extern const struct field device_pod_fields[];

typedef void device_writer(struct filter *filter, const struct device *device);

// Calls `write` once for each distinct container, resource or claim, and device, in that order.
void devices_each(struct filter *filter, const struct held_item *item, device_writer *write);
