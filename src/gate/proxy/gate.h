// All that lasts as long as the process serves, put together from the flags. The gate owns every part of it;
// exchanges only borrow.
#pragma once

#include "gate/admission/admitter.h"
#include "gate/audit/audit.h"
#include "gate/auth/front_proxy.h"
#include "gate/proxy/serving.h"
#include "gate/record/recording.h"
#include "gate/relay/relay.h"
#include "gate/relay/stats.h"

enum gate_shape {
    SHAPE_ONE_UPSTREAM, // a node's kubelet, or an exporter
    SHAPE_OBSERVER,     // a node's kubelet, under that kubelet's own rules
    SHAPE_GATEWAY,      // the kubelets of all nodes
    SHAPE_API_GATEWAY,  // the same, and the aggregated API
};

static inline bool shape_is_gateway(enum gate_shape shape)
{
    return shape == SHAPE_GATEWAY || shape == SHAPE_API_GATEWAY;
}

// Strings are NULL when not given.
struct gate_options {
    enum gate_shape shape;
    const char *node_name, *kubeconfig;
    bool secure_listener;
    struct serving_options serving;

    struct url upstream;
    const char *steer_dir; // where steer names the upstream instead
    const char *upstream_ca_file, *upstream_server_name;
    const char *upstream_token_file, *upstream_cert_file, *upstream_key_file;
    bool upstream_skip_verification;
    struct strings address_types;
    struct front_proxy_options front_proxy;
    const char *pod_reader_token_file;

    struct policy *policy; // in place of a file
    const char *policy_file;
    struct strings routes, audiences;
    bool legacy_nodes_proxy, refuse_relayed_calls;
    int64_t identity_ttl, allow_ttl, deny_ttl, stale_ttl;
    const char *local_user;
    struct strings local_groups;

    struct strings api_server_users;
    size_t memory_limit, max_pending_reviews, max_open_per_caller, caller_burst;
    double caller_qps, unverified_token_qps;
    struct audit_options audit;
    struct recorder_options recorder;
    bool has_collector;
    struct remote_config collector;
};

struct gate {
    const struct gate_options *options;
    struct watch *policy_watch;
    struct task *policy_changed; // deferred after each reload of the policy, unless it is NULL
    struct serving serving;
    struct remote *api, *upstream;
    struct sources sources;
    struct reviewer *reviewer; // made by gate_start, as are the admitter's authenticator and authorizer
    struct admitter admitter;
    struct front_proxy *front_proxy; // with the aggregated API
    struct remote *pod_reader;       // likewise: the API server, with the credential that may read pods
    struct audit *audit;
    struct recorder *recorder; // NULL unless sessions are recorded
    struct collector_link collector;
    struct stats stats;
};

// Reads every file, and makes no connection and no thread. An error names the flag at fault.
struct gate *gate_new(const struct gate_options *options, struct error *error);
MUST_USE bool gate_start(struct gate *gate, struct error *error);
// For both, no call may be open. The first runs the loop for some seconds at most, until the last evidence is
// written and sent.
void gate_flush(struct gate *gate);
void gate_free(struct gate *gate);
