// Whether the person for whom the API server opened a session may still open it. The API server asks that
// only once, and the gate's own routes are about the API server's rights.
#pragma once

#include "gate/admission/findings.h"
#include "gate/auth/authorize.h"

struct person_check {
    struct authorization authorization; // its `done` is called as usual
    void *owner;
    struct grant grants[2];
    struct route route;
    struct match match;
    struct request_facts facts;
};

// Ready for authorization_start. The findings have a person, and must outlive it. The caller frees it; NULL
// when out of memory.
struct person_check *person_check_new(struct authorizer *authorizer, const struct findings *findings,
                                      void (*done)(struct authorization *authorization), void *owner);
