// Recognizes the service accounts that `kubelet-gate enroll` keeps, one for each node, so that a scan can
// count them by namespace. An account is recognized by what its binding really grants. A label would prove
// nothing.
#pragma once

#include "tools/cluster/api.h"
#include "tools/output/tally.h"

// The role and the binding of an account are named PREFIX NAMESPACE:NODE.
#define NODE_ACCOUNT_PREFIX "kubelet-gate:node-account:"
#define ACCOUNTS_NAMESPACE 0 // the only field of a row

// Zeroed memory is an empty set.
struct node_accounts {
    struct tally namespaces; // the first count is the number of accounts
    struct tally policies;   // the admission policies about tokens: name, then the accounts' namespace
    struct tally guarded;    // the namespaces whose policy is enforced
};

// False if the binding is anything else, or grants anything more, and so must be judged like any other.
bool node_accounts_take(struct node_accounts *accounts, const cJSON *binding, const cJSON *role);
// For the admission policies, and after them their bindings, with the accounts as context.
api_item_fn node_accounts_take_policy, node_accounts_take_policy_binding;
// Whether a policy that can deny token requests and pods is bound for the namespace. Its expressions are not
// evaluated.
bool node_accounts_are_guarded(const struct node_accounts *accounts, struct span namespace);
void node_accounts_free(struct node_accounts *accounts);
