// Verifies that the two admission policies behind node accounts are in force, by dry runs that they must
// refuse. Both `serve` and `enroll` do so, each with the requests that its own rights allow. A check is a
// member of its owner, and owns its probes.
#pragma once

#include "lib/base/clock.h"
#include "lib/http/transfer.h"

// A policy refuses a dry run with this label from the program that the other policy confines. That is how
// each program can see both.
#define PROBE_LABEL "kubelet-gate/probe"

#define API_TIMEOUT (10 * SECOND)
#define API_ANSWER_LIMIT MIB

enum account_policy {
    TOKEN_POLICY,  // a gate gets only its own node's token
    ENROLL_POLICY, // the controller writes only node accounts
    ACCOUNT_POLICY_COUNT,
};

struct policy_probe {
    enum account_policy policy;
    struct buf path, body;
    bool admitted; // by the last answer that told either way
};

// Zero it, set the first group, and add probes.
struct policy_check {
    struct remote *api;
    const char *namespace;
    void (*done)(struct policy_check *check);

    bool passed;          // every probe of the last check was refused by its policy
    struct error problem; // or else why not
    int64_t retry_after;  // 0 unless the API server asked for a pause
    struct policy_probe probes[3];
    size_t probe_count, next_probe;
    bool failing; // the check under way
    struct transfer *transfer;
};

// The caller writes the JSON body, and a path without a query.
struct policy_probe *policy_check_add_probe(struct policy_check *check, enum account_policy policy);
// Does nothing while a check is under way. When out of memory, `done` is called from within this call.
void policy_check_start(struct policy_check *check);
// Whether the API server was seen to admit what the policy must refuse. An outage does not change the answer.
bool policy_is_missing(const struct policy_check *check, enum account_policy policy);
void policy_check_write_metrics(const struct policy_check *check, struct buf *out);
void policy_check_free(struct policy_check *check);

// Words an unwanted answer of the API server, or the lack of one.
void describe_api_answer(const struct transfer_result *result, struct error *error);
