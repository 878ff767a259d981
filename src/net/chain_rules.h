// The rules that chain.c applies. Each check returns X509_V_OK or the reason for a refusal. All only borrow
// their arguments.
#pragma once

#include "net/chain.h"

// Reasons for which OpenSSL has no X509_V_ERR code. Its own are all far smaller.
enum {
    CHAIN_ERR_VERSION = 1000,
    CHAIN_ERR_NEGATIVE_SERIAL,
    CHAIN_ERR_KEY_TYPE,
    CHAIN_ERR_WEAK_KEY,
    CHAIN_ERR_SIGNATURE_TYPE,
    CHAIN_ERR_TOO_MANY_NAMES,
};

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

// The rest is in chain_names.c.
bool alternative_names_are_well_formed(const GENERAL_NAMES *names);
bool name_constraints_are_well_formed(const NAME_CONSTRAINTS *constraints);
bool has_known_alternative_name(const X509 *certificate);
bool has_only_known_name_constraints(const X509 *certificate);
// The name constraints of the issuer at `position`, on the certificates before it.
MUST_USE int path_check_name_constraints(const STACK_OF(X509) * path, int position);

static inline bool certificate_has(const X509 *certificate, int extension_nid)
{
    return X509_get_ext_by_NID(certificate, extension_nid, -1) >= 0;
}
