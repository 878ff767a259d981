// The TLS listener's certificate and client CA, kept current from their files.
#pragma once

#include "gate/auth/certificate.h"
#include "lib/net/tls.h"
#include "lib/net/watch.h"

struct serving_options {
    const char *cert_file, *key_file; // both NULL: self-signed
    const char *client_ca_file;
    struct tls_server_options tls;
};

struct serving {
    const struct serving_options *options;
    const char *name; // for a self-signed certificate
    SSL_CTX *context;
    struct client_trust client_trust;
    int64_t expiry, client_ca_expiry;
    struct watch *pair_watch, *client_ca_watch;
};

// Fills zeroed memory, which must be freed even after a failure. `name` may be NULL.
MUST_USE bool serving_init(struct serving *serving, const struct serving_options *options, const char *name,
                           struct error *error);
void serving_free(struct serving *serving);
