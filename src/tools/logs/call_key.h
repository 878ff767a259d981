// Says when an event of the API server and an event of a gate could be the same call, by giving both the same
// key. The audit IDs play no part: the API server sends the kubelet none, and a client can send any. No I/O.
#pragma once

#include "tools/logs/event.h"

// The API server's request may have left out the container, its log may leave out the whole query, and a pod
// can also be reached through nodes/proxy. So a gate's event has several keys.
#define CALL_KEY_LIMIT 4

// The API server's resources by which a call reaches a kubelet.
enum call_kind {
    CALL_EXEC,
    CALL_ATTACH,
    CALL_PORT_FORWARD,
    CALL_LOG,
    CALL_NODE_PROXY,
    CALL_KIND_COUNT,
};

struct call_keys {
    enum call_kind kind; // for a gate's event, the likeliest
    uint64_t items[CALL_KEY_LIMIT];
    size_t count;
};

// An event of the API server gets exactly one key. False when out of memory.
MUST_USE bool call_keys_of(const struct log_event *event, struct call_keys *keys);
