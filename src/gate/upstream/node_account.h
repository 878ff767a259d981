// A gate's credential for its own node's kubelet: the token of the service account that has the node's name.
// This gets it by TokenRequest, renews it at half its life, and gives it up when an admission policy is found
// missing. It owns the token, which lives only in memory, and lends it to the upstream.
//
// A gateway has one account for all nodes instead. No policy confines that one, and its token is bound to
// nothing.
#pragma once

#include "lib/http/remote.h"

// All of it must outlive the account. The names must be valid in Kubernetes.
struct node_account_options {
    struct remote *api, *upstream;
    const char *namespace, *name;
    bool is_shared; // a gateway's; otherwise it has the name of its node
    int64_t check_interval;
};

// NULL when out of memory. Connects only once the loop runs, and from now on the upstream is sent nothing
// without this token.
struct node_account *node_account_new(const struct node_account_options *options);
// No fetch from the upstream may be under way or begin afterwards. Accepts NULL, as the next three do.
void node_account_free(struct node_account *account);
// Verifies the policies and renews the token now.
void node_account_renew(struct node_account *account);
// NULL when ready. An outage of the API server does not make a gate unready that has had its token.
const char *node_account_why_unready(const struct node_account *account);
void node_account_write_metrics(const struct node_account *account, struct buf *out);

// For commands: runs the loop until the first attempt to get the token has ended.
void node_account_wait(struct node_account *account);
