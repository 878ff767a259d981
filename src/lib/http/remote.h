// A server that we call: where it is, how it is verified and what we present to it. Its files are watched.
// A remote owns its TLS context, its token and its pool of connections.
#pragma once

#include "lib/base/arena.h"
#include "lib/http/pool.h"
#include "lib/net/address.h"
#include "lib/net/watch.h"

#include <openssl/ssl.h>

// PEM or a token, in a file or at hand. Zeroed memory is an absent one.
struct file_or_text {
    const char *path;
    struct span text;
    const char *origin; // the flag or key that named it, for errors
};

struct remote_config {
    struct url url;
    const char *server_name; // what the certificate must name instead of the URL's host
    const char *node_name;   // a node that it may name instead
    bool skip_verification;
    struct file_or_text ca; // absent: the system's CAs
    struct file_or_text certificate, key, token;
};

// Fills a zeroed `config`, with strings from `arena`; reads through `files`.
typedef bool remote_describe_fn(const void *context, struct arena *arena, struct file_set *files,
                                struct remote_config *config, struct error *error);

struct remote {
    const char *name;
    struct url url;
    char server_name[HOST_SIZE], node_name[HOST_SIZE];
    SSL_CTX *tls; // NULL for plain HTTP
    struct buf token;
    int64_t ca_expiry, certificate_expiry; // 0 if there is none
    uint64_t generation;                   // of all the above
    struct watch *watch;
    remote_describe_fn *describe;
    const void *context;
    // A token that is obtained while running, in place of `token`. Its owner keeps it; NULL for none. While
    // it is empty, every fetch fails without being sent.
    const struct buf *issued_token;
    uint64_t unauthorized_answers; // refusals, by which the owner of `issued_token` learns to renew it
    struct pool pool;
};

// `name` is a constant, for logs and metrics. `context` must outlive the remote.
struct remote *remote_new(const char *name, remote_describe_fn *describe, const void *context,
                          struct error *error);
// Every fetch from it must have ended.
void remote_free(struct remote *remote);

static inline bool file_or_text_is_set(const struct file_or_text *source)
{
    return source->path || source->text.len > 0;
}
