// rbac suggest: from the requests that the log reader passes on to the least rights that cover them. It owns
// those rights, and borrows the policy.
#pragma once

#include "tools/logs/event.h"
#include "tools/output/notices.h"
#include "tools/rights/rights.h"

// Zeroed memory with a policy is an empty one.
struct suggestion {
    const struct policy *policy;
    bool include_refused;
    struct rights rights;
    uint64_t refused;   // requests that include_refused would have added
    struct tally nodes; // no more than it takes to tell one from several
    bool used_own_node;
    struct path path;
};

// `context` is the suggestion.
void suggestion_take(void *context, const struct log_event *event);
void suggestion_write_notices(const struct suggestion *suggestion, struct notices *notices);
void suggestion_free(struct suggestion *suggestion);
