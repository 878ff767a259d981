// TLS contexts for both sides. No session is ever resumed, so every connection proves its certificates
// afresh. The caller frees each context and each SSL that it gets.
#pragma once

#include "lib/base/document.h"

#include <openssl/ssl.h>

struct tls_server_options {
    const char *min_version;      // VersionTLS12 or VersionTLS13
    struct strings cipher_suites; // IANA names, of which at least one is supported; empty for the defaults
    bool request_client_certificate;
    bool http2;
};

// A context that has no certificate yet, or NULL. An error names the flag at fault.
SSL_CTX *tls_server_context(const struct tls_server_options *options, struct error *error);
MUST_USE bool tls_use_self_signed(SSL_CTX *context, const char *name, int64_t *expiry, struct error *error);
SSL *tls_server_new(SSL_CTX *context);
bool tls_chose_http2(const SSL *tls);

// What a server's certificate must name: any one of those that are set.
struct tls_names {
    const char *host;  // a DNS name or an IP address; also sent as SNI
    const char *node;  // a node's name, which no wildcard matches
    bool require_node; // `host` does not count
};

// Takes over `trust`; NULL trusts the system's CAs. Returns NULL when out of memory.
SSL_CTX *tls_client_context(X509_STORE *trust, bool skip_verification);
// `names` must outlive the handshake.
SSL *tls_client_new(SSL_CTX *context, const struct tls_names *names);
// Says so if the certificate that `context` presents is out of date; otherwise, and for a NULL context, NULL.
// A kubelet answers such a certificate with a bare 401. The text is valid until the next call.
const char *tls_client_certificate_problem(SSL_CTX *context);

// Why the last call on `tls` failed; valid until the next call of this function.
const char *tls_problem(const SSL *tls);
// Sets the key exchanges of every context made later, in order of preference. Call it before making any.
// An empty list keeps the default.
MUST_USE bool tls_choose_curves(const struct strings *names, struct error *error);
// What both sides have in common.
SSL_CTX *tls_context(const SSL_METHOD *method);
