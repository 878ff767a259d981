// A permit is the proof that admission has allowed one request, and says all that may be done for it. Its
// struct is private to admission.c, so nothing else can make one or change it. It belongs to the admission
// that made it, and lasts until that is cleared.
#pragma once

#include "gate/admission/findings.h"
#include "gate/admission/upstream_request.h"
#include "gate/views/options.h"

struct permit;

struct permit_terms {
    const struct findings *findings; // who asked for what, on which node
    struct party *payer;       // of the relay: the caller's party, or for an anonymous one its connection's
    const struct grant *grant; // NULL on a route that needs none
    bool used_own_node;
    struct upstream_request upstream;
    struct view_options view;
    int64_t expires; // by then it must have been checked again
};

const struct permit_terms *permit_terms(const struct permit *permit);

static inline const struct route *permit_route(const struct permit_terms *terms)
{
    return terms->findings->match.route;
}
