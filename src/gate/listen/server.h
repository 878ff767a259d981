// Accepts callers' connections, within limits, and hands each request on as a call. The server owns its
// listeners, and closes the connections that are left when it is freed.
#pragma once

#include "gate/listen/server_options.h"

#include <openssl/ssl.h>

struct server *server_new(const struct server_options *options);
// Both take over `fd`. `tls` points at the context for new connections, which its owner may replace.
MUST_USE bool server_listen_secure(struct server *server, int fd, SSL_CTX *const *tls);
MUST_USE bool server_listen_local(struct server *server, int fd);

// Stops listening, and closes each connection once its calls have ended. `drained` follows the last.
void server_drain(struct server *server, void (*drained)(void *context), void *context);
// Ends whatever is still open.
void server_free(struct server *server);
void server_write_metrics(const struct server *server, struct buf *out);
