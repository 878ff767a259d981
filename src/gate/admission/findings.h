// What admission has found out about a request so far. All of it is borrowed from the admission.
#pragma once

#include "lib/net/party.h"
#include "lib/policy/decide.h"

// admission.h has the moves between them.
enum admission_stage {
    ADMISSION_READING,
    ADMISSION_AUTHENTICATING,
    ADMISSION_AUTHORIZING,
    ADMISSION_NAMING,
    ADMISSION_PERMITTED,
};

// Zeroed memory has found nothing.
struct findings {
    enum admission_stage stage; // stays where it was after a refusal
    struct match match;
    struct request_facts facts;
    const struct identity *identity; // NULL until it is known
    struct party *party;             // whose limits apply; NULL until the identity is known
    bool is_api_server;      // by its own name, or as the front proxy: either way its connection carries many
                             // parties
    bool nodes_proxy_is_due; // since it is the API server's, and so no sign of an unfinished migration
    bool by_front_proxy;
    bool is_api_call; // to the aggregated API
    bool tried_certificate, tried_token;
    bool stale;         // an expired identity or allow stood in for a verdict
    const char *reason; // the authorizer's own words, or NULL

    // For a session that the API server opens, if there is a collector. See auth/naming.h.
    const struct identity *person; // or NULL
    struct span naming, candidates;
};
