// A certificate's subject alternative names: whether they match a host, and whether they keep to the name
// constraints of its issuers. Like Go, it knows four kinds of name: DNS, IP, e-mail and URI.
// Every argument is only borrowed.
#pragma once

#include "lib/base/compiler.h"

#include <openssl/x509v3.h>

// Whether a subject alternative name matches `host`, a DNS name or an IP address. A common name never does.
bool certificate_names_host(const X509 *certificate, const char *host, bool allow_wildcard);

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
