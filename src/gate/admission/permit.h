// A permit is the proof that admission has allowed one request, and says all that may be done for it. Its
// struct is private to admission.c, so nothing else can make one or change it. It belongs to the admission
// that made it, and lasts until that is cleared.
#pragma once

#include "gate/admission/upstream_request.h"
#include "gate/views/options.h"
#include "lib/base/identity.h"

struct permit;

struct permit_terms {
    const struct identity *identity;
    struct party *party; // pays for the relay
    const struct route *route;
    const struct grant *grant; // NULL on an anonymous route
    bool used_own_node;
    struct span node;
    uint16_t port;        // that the caller named for the node, or 0
    const char *document; // for SOURCE_DOCUMENT
    struct upstream_request upstream;
    struct view_options view;
    int64_t expires; // by then it must have been checked again
};

const struct permit_terms *permit_terms(const struct permit *permit);
