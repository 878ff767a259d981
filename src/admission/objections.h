// The reasons to refuse a request that no right can overrule. No I/O.
#pragma once

#include "admission/admitter.h"
#include "admission/findings.h"
#include "http/request.h"

// Of a request that came through the local listener.
MUST_USE bool check_local_host(const struct request *request, struct refusal *refusal);

// OUTCOME_OK if the request is worth authorizing. Any other outcome comes with an error for the caller.
enum outcome find_objection(const struct admitter *admitter, const struct request *request,
                            const struct findings *findings, bool local, struct error *error);
