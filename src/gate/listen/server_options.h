// What the server is told at its start. It keeps a copy, which its connections read.
#pragma once

#include "gate/listen/call.h"

struct server_options {
    size_t max_connections, max_connections_per_address;
    int64_t handshake_timeout;
    int64_t request_timeout; // to send one whole request
    int64_t idle_timeout;
    size_t http2_max_streams;
    bool defers_large_bodies; // a call may lack its body; see call_read_body
    void (*take_call)(void *context, struct call *call);
    void *context;
};
