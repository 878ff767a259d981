// Connections that reached the kubelet before the rules did. The rules can only reset one when it is next
// used, which fails that request. Closing it now makes its client dial again, and so come to the gate.
#pragma once

#include "lib/net/address.h"

#define CLOSE_ALL 0
#define CLOSE_NONE INT64_MAX

// Closes those that have carried no data for `quiet` milliseconds, and returns how many are left. `kubelet`
// is where the gates dial; connections from this host to that address are taken for theirs.
uint64_t older_connections_close(const struct address *kubelet, int64_t quiet);
