// All that the collector serves behind admission: the aggregated API evidence.kubelet-gate/v1, with its
// discovery and its schema, and the calls of the gates. No I/O.
#pragma once

#include "gate/apiservice/api_service.h"

// A route's index in the service's routes.
enum evidence_route {
    EVIDENCE_DISCOVERY,
    EVIDENCE_LIST,
    EVIDENCE_LIST_ALL,
    EVIDENCE_GET,
    EVIDENCE_RECORDING,
    // Admission lets any user through to these. It is for the collector to check that the user is a gate.
    EVIDENCE_NAME,
    EVIDENCE_ADD_TO_RECORDING,
    EVIDENCE_ADD_EVENTS,
};

// NULL on failure.
struct api_service *evidence_api_new(struct error *error);
