// All that lasts as long as the collector runs, put together from its flags. Operations only borrow it.
#pragma once

#include "gate/admission/admitter.h"
#include "gate/audit/audit.h"
#include "gate/auth/front_proxy.h"
#include "gate/collect/registration.h"
#include "gate/collect/upkeep.h"
#include "gate/collect/witness.h"
#include "gate/proxy/serving.h"
#include "gate/relay/stats.h"

// A gate's token must be for this audience, so that it opens nothing else.
#define COLLECTOR_AUDIENCE "kubelet-gate-collector"

struct collector_options {
    const char *kubeconfig, *folder, *secret_file;
    int64_t retention_days, arrival_timeout;
    struct strings gate_users;
    struct serving_options serving;
    struct front_proxy_options front_proxy;
    struct audit_options audit;
    struct registration_options registration;
};

struct collector {
    const struct collector_options *options;
    struct remote *api;
    struct serving serving;
    struct front_proxy *front_proxy;
    struct reviewer *reviewer;
    struct admitter admitter;
    struct kubelets *no_kubelets; // which admission needs, and never uses
    struct audit *audit;
    struct stats stats;
    struct buf secret;
    struct watch *secret_watch;
    struct witness *witness;
    struct registration *registration; // or NULL
    struct store store;
    struct upkeep *upkeep;
    uint64_t store_failures, refused_uploads;
};

// Reads every file, and makes no connection and no thread. An error names the flag at fault.
struct collector *collector_new(const struct collector_options *options, struct error *error);
MUST_USE bool collector_start(struct collector *collector, struct error *error);
// No call may be open. Accepts NULL.
void collector_free(struct collector *collector);

// Whether the path is the witness's, whose secret only the API server knows.
bool collector_is_witness_path(const struct collector *collector, struct span path);
// NULL when it is ready.
const char *collector_why_unready(const struct collector *collector);
void collector_write_metrics(const struct collector *collector, struct buf *out);
