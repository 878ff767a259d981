// One connection without a socket, on a clock that the test moves. Its functions take the place of those in
// src/lib/net, because the linker looks into the gate's library only for what is still missing.
#pragma once

#include "lib/base/buf.h"
#include "lib/net/socket.h"

struct socket {
    const struct socket_events *events; // NULL unless it is open
    void *owner;
    struct buf output;
    size_t delivered; // how much of `output` the caller has taken
    enum socket_reading reading;
    bool ending, stalled, resets_unless_ended;
};

extern struct socket fake_socket;

// Hands a new connection to the server that listens.
void fake_connect(bool http2);
// Runs deferred work and sends the backlog, until nothing is left to do.
void fake_settle(void);
// Does nothing while the socket is not reading.
void fake_receive(struct span bytes);
void fake_hang_up(void);
// Moves the clock to the connection's deadline; false if it has none.
bool fake_expire(void);
