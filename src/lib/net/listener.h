// Listening sockets, each of which hands the connections that it accepts to its owner.
#pragma once

#include "lib/net/address.h"

#include <sys/types.h>

// A non-blocking listening socket, or -1. Updates `address` with the port that the kernel chose for port 0.
// A Unix socket gets `mode`, and replaces one that nobody listens on.
int listener_bind(struct address *address, mode_t mode, struct error *error);

// Lets the process have as many connections as the hard limit on open files allows.
void listener_raise_file_limit(void);

// The callee owns `fd`.
typedef void listener_accept_fn(void *context, int fd, const struct address *peer);

// Takes over `fd`; NULL when out of memory.
struct listener *listener_new(int fd, listener_accept_fn *accepted, void *context);
void listener_free(struct listener *listener);

// Sends without delay, and notices a peer that vanished from a quiet connection.
void socket_tune(int fd);
// Lets the kernel hold sixteen times as much unsent output as socket_tune does, or takes that back.
void socket_set_output_wide(int fd, bool is_wide);
// Whether the kernel holds output that the peer has yet to acknowledge.
bool socket_has_unacknowledged(int fd);
// Keeps the kernel from growing the buffer for unread input. That makes a large transfer dearer.
void socket_bound_input(int fd);
