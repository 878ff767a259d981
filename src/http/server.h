// Accepts callers' connections, within limits, and hands each request on as a call.
#pragma once

#include "http/call.h"

#include <openssl/ssl.h>

struct server_options {
    size_t max_connections, max_connections_per_address;
    int64_t handshake_timeout;
    int64_t request_timeout; // to send one whole request
    int64_t idle_timeout;
    size_t http2_max_streams;
    void (*take_call)(void *context, struct call *call);
    void *context;
};

struct server *server_new(const struct server_options *options);
// Both take over `fd`. `tls` points at the context for new connections, which its owner may replace.
MUST_USE bool server_listen_secure(struct server *server, int fd, SSL_CTX *const *tls);
MUST_USE bool server_listen_local(struct server *server, int fd);

// Stops listening, and closes each connection once its calls have ended. `drained` follows the last.
void server_drain(struct server *server, void (*drained)(void *context), void *context);
// Ends whatever is still open.
void server_free(struct server *server);
void server_write_metrics(const struct server *server, struct buf *out);
