// The decision core: from what is known of a caller's rights to an allow, a denial or the next question. No
// I/O.
#pragma once

#include "lib/policy/match.h"

#define OWN_NODE_NAME "@own-node"

// All that a decision depends on besides the caller's rights.
struct request_facts {
    const struct match *match; // of a route that has grants
    struct span node;
    struct span request_path; // for {requestPath}: see match_write_request_path
    bool own_node;            // the caller's token is bound to `node`
    bool legacy;              // --legacy-nodes-proxy
};

// A slot numbers one question of a route: a grant, one of its checks, and whether it is put for @own-node.
#define SLOT_COUNT (ROUTE_GRANT_LIMIT * GRANT_CHECK_LIMIT * 2)
#define SLOT_BIT(slot) (UINT64_C(1) << (slot))

enum verdict {
    VERDICT_DENY, // so that zeroed memory denies
    VERDICT_UNKNOWN,
    VERDICT_ALLOW,
};

struct decision {
    enum verdict verdict;
    unsigned ask; // VERDICT_UNKNOWN: the slot to review next
    // VERDICT_ALLOW:
    const struct grant *grant;
    enum view_kind view;
    bool used_own_node;
    uint64_t allowing;   // the slots whose allows it rests on
    uint64_t outranking; // slots of earlier grants that would replace a lesser view or a legacy grant
};

typedef enum verdict known_verdict_fn(void *context, unsigned slot);

struct decision decide(const struct request_facts *facts, known_verdict_fn *known, void *context);

bool grant_applies(const struct request_facts *facts, const struct grant *grant);
// The check with its placeholders filled in.
struct check facts_fill(const struct request_facts *facts, const struct check *check);
struct check facts_question(const struct request_facts *facts, unsigned slot);
// Each grant that would suffice, for a person: "get nodes/pods; or get pods/log in the namespace a".
void facts_write_grants(struct buf *out, const struct request_facts *facts);
