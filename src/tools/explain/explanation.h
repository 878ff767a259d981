// The grants that would allow one request, and the cluster's verdict on each for one user.
// This is the work of `explain`. It borrows the request's facts and the user; the caller frees `fix`.
#pragma once

#include "lib/kube/review.h"
#include "tools/cluster/api.h"
#include "tools/rights/rights.h"

// Zeroed memory with the facts is ready to be printed.
struct explanation {
    struct request_facts facts;
    const struct identity *user; // NULL offline
    // Set by explanation_ask:
    struct review_result reviews[SLOT_COUNT];
    bool authorizer_failed;
    struct decision decision;
    struct rights fix; // what a refused user lacks
};

MUST_USE bool explanation_ask(struct explanation *explanation, struct api *api, struct error *error);
// Both are false when out of memory.
MUST_USE bool explanation_print(FILE *out, struct explanation *explanation);
MUST_USE bool explanation_print_json(FILE *out, struct explanation *explanation);

// The review that settles a check of a grant, or NULL if none was asked for.
const struct review_result *explanation_review(const struct explanation *explanation, size_t grant,
                                               size_t check);
