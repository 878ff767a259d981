// Made-up kubelet answers for a node with `pods` pods, spread over the namespaces team-0 to team-9.
#pragma once

#include "lib/base/buf.h"

void write_pod_list(struct buf *out, int pods);
void write_summary(struct buf *out, int pods);
void write_cadvisor(struct buf *out, int pods);
