// Asks the API server which node runs a pod. It asks for a Table, which is small whatever the pod holds.
#pragma once

#include "lib/base/json.h"
#include "lib/base/outcome.h"
#include "lib/http/remote.h"

// It lives inside its owner, who zeroes it and sets `done`.
struct pod_locator {
    // With OUTCOME_OK the text is the node's name, and otherwise a message for the caller.
    void (*done)(struct pod_locator *locator, enum outcome outcome, const char *text);
    struct transfer *transfer;
};

// The names must be valid ones. False when out of memory; otherwise `done` follows, but not from within.
MUST_USE bool pod_locator_start(struct pod_locator *locator, struct remote *api, struct party *party,
                                struct span namespace, struct span pod);
// Safe at any time, also on zeroed memory.
void pod_locator_cancel(struct pod_locator *locator);

// Asked for this type, the API server lists pods in few bytes, and with their nodes.
#define POD_TABLE_TYPE "application/json;as=Table;v=v1;g=meta.k8s.io"
// The index of the node among the cells of a row, or -1. `table` may be NULL.
int pod_table_node_column(const cJSON *table);
