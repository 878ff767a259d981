// A connection, plain or TLS, as a stream of bytes. Its owner makes it and frees it.
//
// Reading pushes: one read from the socket is delivered whole, and a pause takes effect before the next.
// Writing never fails or blocks: bytes are gathered and sent before this round of the loop ends. So an owner
// bounds its memory by pausing the source while the destination has a backlog.
//
// stream.c has the socket and its states. It is built on stream_tls.h (encryption), stream_buffers.h (where
// unsent bytes wait) and stream_schedule.h (when to read).
#pragma once

#include "lib/net/address.h"
#include "lib/net/failure.h"
#include "lib/net/party.h"

#include <openssl/ssl.h>

// No event is raised from within a call to this interface, and none after `closed` or stream_free.
struct stream_events {
    void (*ready)(void *owner); // connected, and the handshake is done
    void (*data)(void *owner, struct span bytes);
    void (*sent)(void *owner); // some or all of the backlog has left
    void (*closed)(void *owner, enum failure failure, const char *problem);
    void (*must_end)(void *owner); // see stream_expect_last_words
};

// Both take over `tls`, which is NULL for plain text. The first also takes over `fd`; without `tls` its
// stream is open at once, and raises no `ready`.
struct stream *stream_accept(int fd, SSL *tls, const struct stream_events *events, void *owner);
struct stream *stream_connect(const struct address *address, SSL *tls, const struct stream_events *events,
                              void *owner, struct error *error);

// From now on `party` pays for the stream's memory, and its reads and its handshake take that party's turns.
// Until then it is the gate's own. When the budget cuts a stream, it closes with FAILURE_OUT_OF_MEMORY.
void stream_assign(struct stream *stream, struct party *party);
// States how much the owner holds for this stream, which is charged along with the stream's own memory. If
// the budget refuses, the stream is about to close, and the owner should take on nothing more.
bool stream_charge(struct stream *stream, size_t owner_bytes);

// From now on, wipes what it has delivered. An accepted stream always does.
void stream_expect_secrets(struct stream *stream);
// For a stream that may be left paused for long: see socket_bound_input.
void stream_expect_stalls(struct stream *stream);
// For a peer that takes a plain close for success. When the budget cuts the stream, it raises `must_end`
// instead of closing, and becomes the gate's own until it has ended. That takes a small part of the budget,
// and works while that lasts.
void stream_expect_last_words(struct stream *stream);
// From now on, anything but the completion of stream_end resets the connection, even the death of the
// process. Only TCP can do that.
MUST_USE bool stream_reset_unless_ended(struct stream *stream);

void stream_write(struct stream *stream, struct span bytes);
size_t stream_backlog(const struct stream *stream);
// Whether the peer's kernel has all that was written.
bool stream_is_delivered(const struct stream *stream);

enum stream_reading {
    STREAM_READ,
    STREAM_PAUSE,
    STREAM_PAUSE_UNTIL_HANGUP, // a peer that leaves closes the stream, whatever is left unread
};

void stream_set_reading(struct stream *stream, enum stream_reading reading);

// Sends the backlog and ends the stream in good order; `closed` follows. With `linger` it first discards
// input until the peer closes, since closing on unread bytes makes TCP destroy what we sent.
void stream_end(struct stream *stream, bool linger);
// Sends what the socket takes at once, then closes.
void stream_free(struct stream *stream);
