// Identity by client certificate, as the kubelet derives it: the common name is the user, the organizations
// are the groups.
#pragma once

#include "gate/auth/cache.h"
#include "gate/auth/credentials.h"
#include "gate/auth/request_headers.h"

struct front_proxy_trust {
    bool is_expected;
    X509_STORE *store;            // NULL until the settings have been read
    struct strings allowed_names; // none allows any
    struct header_names headers;
};

// Whose certificates count. Whoever changes any of it also increases `generation`.
struct client_trust {
    X509_STORE *store; // of ordinary callers, or NULL
    struct front_proxy_trust front_proxy;
    uint64_t generation;
};

// Accepted leaves the identity in the credentials' proof, and refused the problem. No verdict means out of
// memory.
MUST_USE enum review_answer certificate_identify(const struct client_trust *trust,
                                                 const struct credentials *credentials);
