// One end of a connection, plain or TLS, with its buffers. Its owner makes it and frees it.
//
// Reading pushes: one read from the socket is delivered whole, and a pause takes effect before the next.
// Writing never fails or blocks: bytes are gathered and sent before this round of the loop ends. So an owner
// bounds its memory by pausing the source while the destination has a backlog.
//
// socket.c has the file descriptor and the states. It is built on socket_tls.h (encryption), socket_buffers.h
// (where unsent bytes wait) and socket_schedule.h (when to read).
#pragma once

#include "lib/net/address.h"
#include "lib/net/failure.h"
#include "lib/net/party.h"

#include <openssl/ssl.h>

// No event is raised from within a call to this interface, and none after `closed` or socket_free.
struct socket_events {
    void (*ready)(void *owner); // connected, and the handshake is done
    void (*data)(void *owner, struct span bytes);
    void (*sent)(void *owner); // some or all of the backlog has left
    void (*closed)(void *owner, enum failure failure, const char *problem);
    void (*must_end)(void *owner); // see socket_expect_last_words
};

// Both take over `tls`, which is NULL for plain text. The first also takes over `fd`; without `tls` its
// socket is open at once, and raises no `ready`.
struct socket *socket_accept(int fd, SSL *tls, const struct socket_events *events, void *owner);
struct socket *socket_connect(const struct address *address, SSL *tls, const struct socket_events *events,
                              void *owner, struct error *error);

// From now on `party` pays for the socket's memory, and its reads and its handshake take that party's turns.
// Until then it is the gate's own. When the budget cuts a socket, it closes with FAILURE_OUT_OF_MEMORY.
void socket_assign(struct socket *socket, struct party *party);
// States how much the owner holds for this socket, which is charged along with the socket's own memory. If
// the budget refuses, the socket is about to close, and the owner should take on nothing more.
bool socket_charge(struct socket *socket, size_t owner_bytes);

// From now on, wipes what it has delivered. An accepted socket always does.
void socket_expect_secrets(struct socket *socket);
// For a socket that may be left paused for long: see socket_bound_input.
void socket_expect_stalls(struct socket *socket);
// For a socket that carries several large answers at once, which is cheaper with more room in the kernel:
// see wide_output.h.
void socket_expect_bulk(struct socket *socket);
// For a peer that takes a plain close for success. When the budget cuts the socket, it raises `must_end`
// instead of closing, and becomes the gate's own until it has ended. That takes a small part of the budget,
// and works while that lasts.
void socket_expect_last_words(struct socket *socket);
// From now on, anything but the completion of socket_end resets the connection, even the death of the
// process. Only TCP can do that.
MUST_USE bool socket_reset_unless_ended(struct socket *socket);

void socket_write(struct socket *socket, struct span bytes);
size_t socket_backlog(const struct socket *socket);
// Whether the peer's kernel has all that was written.
bool socket_is_delivered(const struct socket *socket);

enum socket_reading {
    SOCKET_READ,
    SOCKET_PAUSE,
    SOCKET_PAUSE_UNTIL_HANGUP, // a peer that leaves closes the socket, whatever is left unread
};

void socket_set_reading(struct socket *socket, enum socket_reading reading);

// Sends the backlog and ends the socket in good order; `closed` follows. With `linger` it first discards
// input until the peer closes, since closing on unread bytes makes TCP destroy what we sent.
void socket_end(struct socket *socket, bool linger);
// Sends what the kernel takes at once, then closes.
void socket_free(struct socket *socket);
