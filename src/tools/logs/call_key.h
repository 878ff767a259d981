// Says what an event of the API server and an event of a gate must share to be the same call. The audit IDs
// play no part: the API server sends the kubelet none, and a client can send any. No I/O.
#pragma once

#include "tools/logs/event.h"

// The API server's resources by which a call reaches a kubelet.
enum api_call_kind {
    CALL_EXEC,
    CALL_ATTACH,
    CALL_PORT_FORWARD,
    CALL_LOG,
    CALL_NODE_PROXY,
    CALL_KIND_COUNT,
};

// All are hashes, and 0 where the event does not say. A request to the API server may leave out the
// container, and its log the whole query.
struct call_key {
    // A pod can also be reached through nodes/proxy, so a gate's event may have both. The API server's has
    // one.
    uint64_t pod, node_path;
    uint32_t command, container;
};

// `kind` is, for a gate's event, the likeliest. False when out of memory.
MUST_USE bool call_key_of(const struct log_event *event, struct call_key *key, enum api_call_kind *kind);
