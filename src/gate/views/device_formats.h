// One node's device health as JSON and as Prometheus text. envelope.h declares the two formats.
#pragma once

#include "gate/views/devices.h"

// Adds a device's members, all but its node, to the JSON object that `out` ends in.
void device_write_members(struct buf *out, const struct device *device);
