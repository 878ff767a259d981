// Tells whom an upstream's 401 or 403 is about. Passed on as it is, it would always seem to be the caller.
#pragma once

#include "gate/admission/permit.h"
#include "lib/http/remote.h"

// OUTCOME_OK for an answer that is to be relayed. Any other outcome comes with an error for the caller.
enum outcome read_upstream_refusal(const struct head *answer, const struct permit_terms *terms,
                                   const struct remote *remote, struct error *error);
