// The TLS half of a socket: bytes in and bytes out, without I/O. OpenSSL works on buffers instead of the
// file descriptor, so that one system call carries many records. It lives inside its socket.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/list.h"
#include "lib/net/failure.h"

#include <openssl/ssl.h>

// The most plain text that one record carries.
#define TLS_RECORD_SIZE (16 * KIB)
// What TLS 1.3 adds to it: a header of 5 bytes, 1 for the type of the content and a tag of 16.
#define TLS_RECORD_OVERHEAD (5 + 1 + 16)

struct socket_tls {
    SSL *ssl;
    struct buf *outgoing;  // the socket's; records are added to it, and any failure to write marks it failed
    struct span input;     // set by the socket after a read: what OpenSSL has yet to take
    struct buf gathered;   // small writes that will share one record
    bool mid_record;       // OpenSSL holds the start of a record
    size_t chain_memory;   // of a caller's certificates
    EVP_PKEY *first_offer; // during a client's handshake: the key that it would like the server to take
    uint64_t records;      // how often it has read one
    struct link warm;
    enum failure failure; // these two explain TLS_CLOSED
    const char *problem;
};

enum tls_step {
    TLS_DONE,
    TLS_NEEDS_INPUT,
    TLS_CLOSED,
};

// Takes over `ssl`, unless it fails for lack of memory.
MUST_USE bool socket_tls_start(struct socket_tls *tls, SSL *ssl, struct buf *outgoing);
// Gives back the buffers. `ssl`, and with it the peer's certificates, stay until socket_tls_free.
void socket_tls_stop(struct socket_tls *tls);
void socket_tls_free(struct socket_tls *tls);

MUST_USE enum tls_step socket_tls_shake_hands(struct socket_tls *tls);
// Decrypts the next record of the input.
MUST_USE enum tls_step socket_tls_read(struct socket_tls *tls, char out[TLS_RECORD_SIZE], size_t *len);

void socket_tls_write(struct socket_tls *tls, struct span bytes);
// Turns what has been gathered into a record.
void socket_tls_flush(struct socket_tls *tls);
// Flushes, and tells the peer that nothing is missing.
void socket_tls_end(struct socket_tls *tls);

// An upper estimate of what OpenSSL holds for this socket.
size_t socket_tls_memory(const struct socket_tls *tls);
