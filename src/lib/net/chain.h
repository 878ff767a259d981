// Decides whether to trust a peer's certificates. OpenSSL builds and verifies the chain. This adds what real
// clusters need, whose certificates were only ever shown to Go's crypto/x509. Every argument is only
// borrowed.
#pragma once

#include "lib/base/compiler.h"

#include <openssl/x509v3.h>

enum chain_purpose {
    CHAIN_FOR_SERVER,
    CHAIN_FOR_CLIENT,
};

// Returns X509_V_OK, or a code for chain_problem_text. X509_V_ERR_OUT_OF_MEM is no verdict.
// Every certificate in `trust` is an anchor. `presented` may be NULL, and may hold the leaf again.
// On success, `valid_until` is when the first certificate of the chain expires, in seconds since 1970.
MUST_USE int chain_verify(X509_STORE *trust, X509 *leaf, STACK_OF(X509) * presented,
                          enum chain_purpose purpose, int64_t *valid_until);
// The text is a constant.
const char *chain_problem_text(int problem);

// Whether a subject alternative name matches `host`, a DNS name or an IP address. A common name never does.
bool certificate_names_host(X509 *certificate, const char *host, bool allow_wildcard);
// In seconds since 1970; 0 if the time cannot be read.
int64_t certificate_expiry(const X509 *certificate);
// X509_V_OK, X509_V_ERR_CERT_NOT_YET_VALID or X509_V_ERR_CERT_HAS_EXPIRED.
int certificate_check_dates(const X509 *certificate);
