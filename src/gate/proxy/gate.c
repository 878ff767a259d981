#include "gate/proxy/gate.h"

#include "gate/apiservice/gateway_api.h"
#include "gate/proxy/memory_plan.h"
#include "gate/steer/notes.h"
#include "lib/base/log.h"
#include "lib/kube/cluster.h"
#include "lib/policy/file.h"

#include <stdlib.h>

// A gateway holds a verdict for each node and route.
#define VERDICT_CAPACITY 131072
#define POD_VERDICT_CAPACITY 16384
#define RECORDING_FLUSH_TIMEOUT (2 * SECOND)
#define AUDIT_FLUSH_TIMEOUT (3 * SECOND)
#define UPLOAD_FLUSH_TIMEOUT (3 * SECOND)

static bool adopt_policy(struct gate *gate, struct policy *policy, struct error *error)
{
    const struct gate_options *options = gate->options;
    if (options->routes.count > 0 && !policy_keep_routes(policy, &options->routes, error))
        return fail_in(error, "--routes");
    if (policy->node_scoped && !gate->sources.kubelets->names_nodes)
        return fail(error,
                    "--node-name: the policy checks rights on a node; give its name, or set NODE_NAME");
    if (!stats_add_routes(&gate->stats, policy))
        return fail_memory(error);
    policy_unref(gate->admitter.policy);
    gate->admitter.policy = policy_ref(policy);
    if (gate->policy_changed)
        loop_defer(gate->policy_changed);
    return true;
}

static bool load_policy(void *context, struct file_set *files, struct error *error)
{
    struct gate *gate = context;
    struct policy *policy = gate->options->policy ? policy_ref(gate->options->policy)
                                                  : policy_read(gate->options->policy_file, files, error);
    bool adopted = policy && adopt_policy(gate, policy, error);
    policy_unref(policy);
    return adopted;
}

static bool borrow_cluster_ca(const struct gate_options *options, struct arena *arena, struct file_set *files,
                              struct file_or_text *ca, struct error *error)
{
    struct remote_config api = {0};
    if (!describe_api_server(options->kubeconfig, arena, files, &api, error))
        return false;
    *ca = api.ca;
    return file_or_text_is_set(ca) ||
           fail(error, "--upstream-ca-file: the kubeconfig has no CA to verify the upstream with; name one");
}

static bool describe_upstream(const void *context, struct arena *arena, struct file_set *files,
                              struct remote_config *config, struct error *error)
{
    const struct gate_options *options = context;
    *config = (struct remote_config){
        .url = options->upstream,
        .server_name = options->upstream_server_name,
        .node_name = options->upstream_server_name ? NULL : options->node_name,
        .skip_verification = options->upstream_skip_verification,
        .ca = {.path = options->upstream_ca_file, .origin = "--upstream-ca-file"},
        .certificate = {.path = options->upstream_cert_file, .origin = "--upstream-client-cert-file"},
        .key = {.path = options->upstream_key_file, .origin = "--upstream-client-key-file"},
        .token = {.path = options->upstream_token_file, .origin = "--upstream-token-file"},
    };
    if (options->steer_dir && !kubelet_url_read(options->steer_dir, files, &config->url, error))
        return false;
    return !config->url.secure || config->ca.path || config->skip_verification ||
           borrow_cluster_ca(options, arena, files, &config->ca, error);
}

static bool describe_pod_reader(const void *context, struct arena *arena, struct file_set *files,
                                struct remote_config *config, struct error *error)
{
    const struct gate_options *options = context;
    if (!describe_api_server(options->kubeconfig, arena, files, config, error))
        return false;
    if (options->pod_reader_token_file) {
        config->certificate = config->key = (struct file_or_text){0};
        config->token = (struct file_or_text){.path = options->pod_reader_token_file,
                                              .origin = "--pod-reader-token-file"};
    }
    return true;
}

static bool configure_api_service(struct gate *gate, struct error *error)
{
    const struct gate_options *options = gate->options;
    struct remote *reader = gate->pod_reader = remote_new("pod_reader", describe_pod_reader, options, error);
    if (!reader || !(gate->admitter.api_service = gateway_api_new(reader, error)) ||
        !(gate->front_proxy = front_proxy_new(&options->front_proxy, &gate->serving.client_trust, error)))
        return false;
    if (reader->token.len > 0 && span_equal(buf_span(&reader->token), buf_span(&gate->upstream->token)))
        log_warning(
            "every node is shown the token that reads pods; give --pod-reader-token-file another account's");
    gate->sources.api_service = gate->admitter.api_service;
    return stats_add_routes(&gate->stats, gate->admitter.api_service->routes) || fail_memory(error);
}

static bool describe_collector(const void *context, struct arena *arena, struct file_set *files,
                               struct remote_config *config, struct error *error)
{
    const struct gate_options *options = context;
    *config = options->collector;
    (void)arena, (void)files, (void)error;
    return true;
}

static bool configure_evidence(struct gate *gate, struct error *error)
{
    const struct gate_options *options = gate->options;
    struct audit_options audit = options->audit;
    audit.gate_name = options->node_name;
    audit.never_refuses = options->shape == SHAPE_OBSERVER;
    audit.memory_limit = memory_plan_for(options->memory_limit).audit;
    if (options->has_collector) {
        if (!(gate->collector.remote = remote_new("collector", describe_collector, options, error)))
            return false;
        gate->admitter.collector = &gate->collector;
    }
    gate->admitter.records_sessions = options->recorder.store.folder != NULL;
    if (gate->admitter.records_sessions &&
        !(gate->recorder = recorder_new(&options->recorder, gate->admitter.collector, error)))
        return false;
    if (options->has_collector) {
        size_t memory = audit.memory_limit / 8;
        audit.memory_limit -= memory;
        if (!(audit.collector_sink = recorder_new_event_sink(gate->recorder, memory)))
            return fail_memory(error);
    }
    return (gate->audit = audit_new(&audit, error));
}

static bool configure(struct gate *gate, struct error *error)
{
    const struct gate_options *options = gate->options;
    gate->sources.kubelets = shape_is_gateway(options->shape) ? kubelets_of_cluster(&options->address_types)
                                                              : kubelets_of_one_node(options->node_name);
    if (!gate->sources.kubelets)
        return fail_memory(error);
    gate->admitter.kubelets = gate->sources.kubelets;
    gate->admitter.api_server_users = options->api_server_users;
    gate->admitter.refuses_relayed_calls = options->refuse_relayed_calls;
    gate->admitter.honours_nodes_proxy = options->legacy_nodes_proxy;
    if (!(gate->policy_watch = watch_new("policy", load_policy, gate, error)))
        return false;
    if (!(gate->api = remote_new("api_server", describe_api_server, options->kubeconfig, error)))
        return fail_in(error, "--kubeconfig");
    if (!(gate->upstream = remote_new("upstream", describe_upstream, options, error)))
        return false;
    gate->sources.kubelets->remote = gate->upstream;
    if (options->secure_listener &&
        !serving_init(&gate->serving, &options->serving, options->node_name, error))
        return false;

    if (options->shape == SHAPE_API_GATEWAY && !configure_api_service(gate, error))
        return false;
    gate->admitter.anonymous =
        identity_new("system:anonymous", &(struct strings){(const char *[]){"system:unauthenticated"}, 1});
    if (!gate->admitter.anonymous)
        return fail_memory(error);
    if (options->local_user &&
        !(gate->admitter.local_user = identity_new(options->local_user, &options->local_groups)))
        return fail(error, "--local-user and --local-groups: give names in UTF-8, of at most 64 KiB in all");
    return configure_evidence(gate, error);
}

struct gate *gate_new(const struct gate_options *options, struct error *error)
{
    struct gate *gate = calloc(1, sizeof *gate);
    if (gate)
        gate->options = options;
    if (gate ? configure(gate, error) : fail_memory(error))
        return gate;
    gate_free(gate);
    return NULL;
}

bool gate_start(struct gate *gate, struct error *error)
{
    const struct gate_options *options = gate->options;
    const struct memory_plan plan = memory_plan_for(options->memory_limit);
    budget_set(plan.budget);
    gate->sources.shelf = (struct shelf){.byte_limit = plan.snapshots, .largest = plan.largest_snapshot};
    gate->reviewer = reviewer_new(&(struct reviewer_options){
        .api = gate->api,
        .audiences = options->audiences,
        .max_pending = options->max_pending_reviews,
    });
    gate->admitter.authenticator = authenticator_new(&(struct authenticator_options){
        .reviewer = gate->reviewer,
        .api = gate->api,
        .client_trust = &gate->serving.client_trust,
        .audiences = options->audiences,
        .ttl = options->identity_ttl,
        .stale_ttl = options->stale_ttl,
        .unverified_qps = options->unverified_token_qps,
        .cache_bytes = plan.cache_table,
    });
    gate->admitter.authorizer = (struct authorizer){
        .reviewer = gate->reviewer,
        .cache = {.capacity = VERDICT_CAPACITY, .byte_limit = plan.cache_table},
        .pod_cache = {.capacity = POD_VERDICT_CAPACITY, .byte_limit = plan.cache_table},
        .allow_ttl = options->allow_ttl,
        .deny_ttl = options->deny_ttl,
        .stale_ttl = options->stale_ttl,
    };
    gate->admitter.limiter = (struct limiter){
        .max_open = options->max_open_per_caller,
        .per_second = options->caller_qps,
        .burst = options->caller_burst > 0 ? (double)options->caller_burst : MAX(2 * options->caller_qps, 1),
    };
    if (!gate->reviewer || !gate->admitter.authenticator ||
        !gate->sources.kubelets->ops->start(gate->sources.kubelets, gate->api))
        return fail_memory(error);
    gate->upstream->pool.idle_limit = MIN(gate->upstream->pool.idle_limit, plan.idle_connections);
    if (options->shape == SHAPE_OBSERVER && !(gate->admitter.observed = kubelet_features_new(gate->upstream)))
        return fail_memory(error);
    if (gate->front_proxy && !front_proxy_start(gate->front_proxy, gate->api))
        return fail_memory(error);
    return audit_start(gate->audit, error) &&
           (!gate->recorder || recorder_start(gate->recorder, plan.recording_backlog, error));
}

void gate_flush(struct gate *gate)
{
    recorder_flush(gate->recorder, RECORDING_FLUSH_TIMEOUT);
    audit_flush(gate->audit, AUDIT_FLUSH_TIMEOUT);
    recorder_flush_uploads(gate->recorder, UPLOAD_FLUSH_TIMEOUT);
}

void gate_free(struct gate *gate)
{
    if (!gate)
        return;
    shelf_free(&gate->sources.shelf);
    if (gate->sources.kubelets)
        gate->sources.kubelets->ops->free(gate->sources.kubelets);
    kubelet_features_free(gate->admitter.observed);
    reviewer_free(gate->reviewer);
    authenticator_free(gate->admitter.authenticator);
    cache_free(&gate->admitter.authorizer.cache);
    cache_free(&gate->admitter.authorizer.pod_cache);
    audit_free(gate->audit);
    recorder_free(gate->recorder);
    remote_free(gate->collector.remote);
    identity_unref(gate->admitter.anonymous);
    identity_unref(gate->admitter.local_user);
    front_proxy_free(gate->front_proxy);
    api_service_free(gate->admitter.api_service);
    remote_free(gate->pod_reader);
    serving_free(&gate->serving);
    remote_free(gate->upstream);
    remote_free(gate->api);
    watch_free(gate->policy_watch);
    policy_unref(gate->admitter.policy);
    stats_free(&gate->stats);
    party_forget_all();
    free(gate);
}
