// Certificates and keys from PEM text. Text that is cut short is an error, never a shorter list. The text
// is only borrowed.
#pragma once

#include "lib/base/error.h"
#include "lib/base/span.h"
#include "lib/net/chain.h"

#include <openssl/ssl.h>

// A store for chain_verify, which the caller frees, or NULL. As in Go, a damaged certificate among good ones
// is passed over. `expiry` is the soonest end of validity among the certificates, in seconds since 1970.
X509_STORE *pem_read_trust(struct span pem, int64_t *expiry, struct error *error);
// Makes the chain and its key the context's own; `expiry` is the leaf's.
MUST_USE bool pem_use_pair(SSL_CTX *context, struct span chain_pem, struct span key_pem, int64_t *expiry,
                           struct error *error);
