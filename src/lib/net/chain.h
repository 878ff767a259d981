// Decides whether to trust a peer's certificates, by the rules of Go's crypto/x509, which Kubernetes itself
// uses. OpenSSL decodes and checks signatures, but its own verifier is not used: it has other rules, and
// does not try a second issuer when the first leads nowhere. Nothing here keeps or frees its arguments.
//
// chain.c searches for a path of signatures from the leaf to a trusted certificate. chain_rules.c judges
// each path that it finds, with chain_names.c for host names and name constraints.
#pragma once

#include "lib/net/chain_names.h"
#include "lib/net/chain_rules.h"

// Returns X509_V_OK, or a code for chain_problem_text. X509_V_ERR_OUT_OF_MEM is no verdict.
// Every certificate in `trust` is an anchor. `presented` may be NULL, and may hold the leaf again.
// On success, `valid_until` is when the first certificate of the path expires, in seconds since 1970.
MUST_USE int chain_verify(X509_STORE *trust, X509 *leaf, const STACK_OF(X509) * presented,
                          enum chain_purpose purpose, int64_t *valid_until);
