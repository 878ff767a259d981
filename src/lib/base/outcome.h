// How a request ended. One row gives its status, its label in metrics and audit events, and its name in
// replies.
#pragma once

#include "lib/base/compiler.h"

enum outcome {
    OUTCOME_OK,
    OUTCOME_BAD_REQUEST,
    OUTCOME_REQUEST_TIMEOUT,
    OUTCOME_BODY_TOO_LARGE,
    OUTCOME_URL_TOO_LONG,
    OUTCOME_HEADERS_TOO_LARGE,
    OUTCOME_UNAUTHENTICATED,
    OUTCOME_FORBIDDEN,
    OUTCOME_ROUTE_OFF,
    OUTCOME_NO_COMMON_PROTOCOL,
    OUTCOME_NO_ROUTE,
    OUTCOME_UNKNOWN_NODE,
    OUTCOME_UNKNOWN_POD,
    OUTCOME_WRONG_METHOD,
    OUTCOME_RATE_LIMITED,
    OUTCOME_TOO_MANY_OPEN,
    OUTCOME_UPSTREAM_FAILED,
    OUTCOME_UPSTREAM_REFUSED,
    OUTCOME_UPSTREAM_TIMEOUT,
    OUTCOME_VIEW_FAILED,
    OUTCOME_NO_VERDICT,
    OUTCOME_AUDIT_UNAVAILABLE,
    OUTCOME_RECORDING_FAILED,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_SHUTDOWN,
    OUTCOME_REVOKED,
    OUTCOME_CALLER_LEFT,
    OUTCOME_CALLER_STALLED,
    OUTCOME_COUNT,
};

struct outcome_row {
    int status; // when no answer has begun
    const char *label;
    const char *title;
};

extern const struct outcome_row outcomes[OUTCOME_COUNT];

#define OUT_OF_MEMORY_MESSAGE "the gate is out of memory; try again"

// Zeroed memory refuses nothing. `detail` is a constant that quotes none of the request.
struct refusal {
    enum outcome outcome;
    const char *detail;
};

// Always false. The first refusal stands.
static inline bool refuse(struct refusal *refusal, enum outcome outcome, const char *detail)
{
    if (refusal->outcome == OUTCOME_OK)
        *refusal = (struct refusal){outcome, detail};
    return false;
}
