// Why a socket or a fetch failed. Code decides by this alone; the text that comes with it is only for people.
#pragma once

#include "lib/base/outcome.h"

enum failure {
    FAILURE_NONE,           // the peer ended the connection in good order
    FAILURE_OUT_OF_MEMORY,  // an allocation failed, or the memory budget refused
    FAILURE_CONNECTION,     // it could not be made, or it broke
    FAILURE_TIMEOUT,        // it was not made in time
    FAILURE_UNTRUSTED,      // we refused the peer's certificate
    FAILURE_TLS,            // any other fault in TLS, such as the peer's refusal of our certificate
    FAILURE_NO_CREDENTIAL,  // we have nothing to present, so nothing was sent
    FAILURE_INVALID_ANSWER, // what came is not HTTP that can be relayed safely
};

// How a request ends when its upstream fails in this way.
static inline enum outcome failure_outcome(enum failure failure)
{
    if (failure == FAILURE_OUT_OF_MEMORY)
        return OUTCOME_OUT_OF_MEMORY;
    if (failure == FAILURE_NO_CREDENTIAL)
        return OUTCOME_UPSTREAM_REFUSED;
    return failure == FAILURE_TIMEOUT ? OUTCOME_UPSTREAM_TIMEOUT : OUTCOME_UPSTREAM_FAILED;
}
