// Identity by client certificate, as the kubelet derives it: the common name is the user, the organizations
// are the groups.
#pragma once

#include "auth/cache.h"
#include "auth/credentials.h"

// The client CA. Whoever replaces `store` also increases `generation`.
struct client_trust {
    X509_STORE *store;
    uint64_t generation;
};

// Accepted leaves the identity in the credentials' proof, and refused the problem. No verdict means out of
// memory.
MUST_USE enum review_answer certificate_identify(const struct client_trust *trust,
                                                 const struct credentials *credentials);
