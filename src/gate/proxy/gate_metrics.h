// Gathers the metrics of all the gate's parts.
#pragma once

#include "gate/proxy/gate.h"

void gate_write_metrics(const struct gate *gate, struct buf *out);
