// The reasons to refuse a request that no right can overrule. No I/O.
#pragma once

#include "gate/admission/admitter.h"
#include "gate/admission/findings.h"
#include "lib/http/request.h"

// Of a request that came through the local listener.
MUST_USE bool check_local_host(const struct request *request, struct refusal *refusal);

// OUTCOME_OK if the request is worth authorizing. Any other outcome comes with an error for the caller.
enum outcome find_objection(const struct admitter *admitter, const struct request *request,
                            const struct findings *findings, bool local, struct error *error);
