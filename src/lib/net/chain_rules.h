// The rules that chain.c applies. Each check returns X509_V_OK or the reason for a refusal. All only borrow
// their arguments.
#pragma once

#include "lib/base/compiler.h"

#include <openssl/x509v3.h>

enum chain_purpose {
    CHAIN_FOR_SERVER,
    CHAIN_FOR_CLIENT,
};

// The text is a constant.
const char *chain_problem_text(int problem);

// In seconds since 1970; 0 if the time cannot be read.
int64_t certificate_expiry(const X509 *certificate);
// X509_V_OK, X509_V_ERR_CERT_NOT_YET_VALID or X509_V_ERR_CERT_HAS_EXPIRED.
int certificate_check_dates(const X509 *certificate);

// What Go requires just to read a certificate, so it applies even to one that no path needs.
MUST_USE int certificate_check_form(const X509 *certificate);
// A peer chooses the keys that it presents, and with them what checking a signature costs us.
MUST_USE int certificate_check_key_cost(const X509 *certificate);
MUST_USE int certificate_check_signature(X509 *certificate, const X509 *issuer);
// What must hold wherever in a path the certificate stands.
MUST_USE int certificate_check_use(const X509 *certificate, enum chain_purpose purpose);
// What the issuers of a path must be and allow. The leaf comes first and the anchor last.
MUST_USE int path_check_issuers(STACK_OF(X509) * path, enum chain_purpose purpose);

// Byte for byte, as in Go. OpenSSL's comparison ignores case, spaces and the type of string.
bool x509_names_equal(const X509_NAME *a, const X509_NAME *b);
