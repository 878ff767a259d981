// The source of a watch of devices: it follows the API server's pods, and reports how their devices change.
//
// An event about a pod does not say what the pod was before. So for a watch from a given version, the pods
// are first listed as they were at exactly that version, and the devices of each are remembered.
#pragma once

#include "gate/relay/source.h"
#include "gate/views/options.h"

// NULL when out of memory. It frees itself once it is stopped. `listing` lasts until then.
struct source *device_watch_new(const struct device_listing *listing);
