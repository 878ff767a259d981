#include "proxy/gate.h"

#include "base/metrics.h"
#include "kube/cluster.h"
#include "proxy/exchange.h"

#include <stdlib.h>

#define VERDICT_CAPACITY 16384
// A gateway holds a verdict for each node and route, and a connection for as many nodes as it can afford.
#define GATEWAY_VERDICT_CAPACITY 131072
#define GATEWAY_IDLE_CONNECTIONS 1024

struct policy *gate_read_policy(const char *path, struct file_set *files, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (path && !file_read(path, files, &text, error)) {
        error_prefix(error, "--policy-file");
        return NULL;
    }
    struct policy *policy = policy_parse(path ? buf_span(&text) : policy_default_text(), error);
    if (!policy)
        error_prefix(error, "--policy-file %s", path ? path : "(built in)");
    return policy;
}

static bool adopt_policy(struct gate *gate, struct policy *policy, struct error *error)
{
    const struct gate_options *options = gate->options;
    if (options->routes.count > 0 && !policy_keep_routes(policy, &options->routes, error))
        return fail_in(error, "--routes");
    if (policy->node_scoped && !options->node_name && !options->gateway)
        return fail(error,
                    "--node-name: the policy checks rights on a node; give its name, or set NODE_NAME");
    if (!stats_add_routes(&gate->stats, policy))
        return fail_memory(error);
    policy_unref(gate->policy);
    gate->policy = policy_ref(policy);
    return true;
}

static bool load_policy(void *context, struct file_set *files, struct error *error)
{
    struct gate *gate = context;
    struct policy *policy = gate_read_policy(gate->options->policy_file, files, error);
    bool adopted = policy && adopt_policy(gate, policy, error);
    policy_unref(policy);
    return adopted;
}

static bool borrow_cluster_ca(const struct gate_options *options, struct arena *arena, struct file_set *files,
                              struct source *ca, struct error *error)
{
    struct remote_config api = {0};
    if (!describe_api_server(options->kubeconfig, arena, files, &api, error))
        return false;
    *ca = api.ca;
    return source_is_set(ca) ||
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
    return !config->url.secure || config->ca.path || config->skip_verification ||
           borrow_cluster_ca(options, arena, files, &config->ca, error);
}

static bool configure(struct gate *gate, struct error *error)
{
    const struct gate_options *options = gate->options;
    if (!(gate->policy_watch = watch_new("policy", load_policy, gate, error)))
        return false;
    if (!(gate->api = remote_new("api_server", describe_api_server, options->kubeconfig, error)))
        return fail_in(error, "--kubeconfig");
    if (!(gate->upstream = remote_new("upstream", describe_upstream, options, error)))
        return false;
    if (options->secure_listener &&
        !serving_init(&gate->serving, &options->serving, options->node_name, error))
        return false;

    gate->anonymous =
        identity_new("system:anonymous", &(struct strings){(const char *[]){"system:unauthenticated"}, 1});
    if (!gate->anonymous)
        return fail_memory(error);
    if (options->local_user &&
        !(gate->local_user = identity_new(options->local_user, &options->local_groups)))
        return fail(error, "--local-user and --local-groups: give names in UTF-8, of at most 64 KiB in all");
    return (gate->audit = audit_new(&options->audit, error)) != NULL;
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
    gate->reviewer = reviewer_new(&(struct reviewer_options){
        .api = gate->api,
        .audiences = options->audiences,
        .max_pending = options->max_pending_reviews,
    });
    gate->authenticator = authenticator_new(&(struct authenticator_options){
        .reviewer = gate->reviewer,
        .api = gate->api,
        .client_trust = &gate->serving.client_trust,
        .audiences = options->audiences,
        .ttl = options->identity_ttl,
        .stale_ttl = options->stale_ttl,
        .unverified_qps = options->unverified_token_qps,
    });
    gate->authorizer = (struct authorizer){
        .reviewer = gate->reviewer,
        .cache.capacity = options->gateway ? GATEWAY_VERDICT_CAPACITY : VERDICT_CAPACITY,
        .allow_ttl = options->allow_ttl,
        .deny_ttl = options->deny_ttl,
        .stale_ttl = options->stale_ttl,
    };
    gate->limiter = (struct limiter){
        .max_open = options->max_open_per_caller,
        .per_second = options->caller_qps,
        .burst = options->caller_burst > 0 ? (double)options->caller_burst : MAX(2 * options->caller_qps, 1),
    };
    if (options->gateway) {
        gate->upstream->pool.idle_limit = GATEWAY_IDLE_CONNECTIONS;
        gate->nodes = nodes_new(gate->api, &options->address_types);
    }
    if (!gate->reviewer || !gate->authenticator || (options->gateway && !gate->nodes))
        return fail_memory(error);
    return audit_start(gate->audit, error);
}

void gate_free(struct gate *gate)
{
    if (!gate)
        return;
    loop_run_deferred();
    exchange_free_spares(gate);
    nodes_free(gate->nodes);
    reviewer_free(gate->reviewer);
    authenticator_free(gate->authenticator);
    cache_free(&gate->authorizer.cache);
    limiter_free(&gate->limiter);
    audit_free(gate->audit);
    identity_unref(gate->anonymous);
    identity_unref(gate->local_user);
    serving_free(&gate->serving);
    remote_free(gate->upstream);
    remote_free(gate->api);
    watch_free(gate->policy_watch);
    policy_unref(gate->policy);
    stats_free(&gate->stats);
    free(gate);
}

const char *gate_route_barrier(const struct gate *gate, const struct route *route)
{
    const struct gate_options *options = gate->options;
    if (!route->enabled)
        return "it is not among this gate's --routes";
    if (options->gateway && route->sensitive)
        return "a gateway serves no sensitive route; use the API server, or a gate on the node";
    // Every node sees a gateway's token, and with nodes/proxy could use it against all the others.
    if (options->gateway && check_is_nodes_proxy(&route->upstream_right) && !options->upstream_cert_file)
        return "a gateway serves it only with --upstream-client-cert-file";
    return NULL;
}

static void write_expiries(const struct gate *gate, struct buf *out)
{
    const struct {
        const char *name;
        int64_t expiry;
    } certificates[] = {
        {"serving", gate->serving.expiry},          {"client_ca", gate->serving.client_ca_expiry},
        {"upstream_ca", gate->upstream->ca_expiry}, {"upstream_client", gate->upstream->certificate_expiry},
        {"api_server_ca", gate->api->ca_expiry},    {"api_server_client", gate->api->certificate_expiry},
    };
    const char *name = "certificate_expiry_timestamp_seconds";
    metrics_write_family(out, name, "gauge", "When a certificate expires; for a CA bundle, its first one.");
    for (size_t i = 0; i < COUNT_OF(certificates); i++)
        if (certificates[i].expiry > 0)
            metrics_write_sample(out, name, (uint64_t)certificates[i].expiry, "certificate=\"%s\"",
                                 certificates[i].name);
}

static void write_caches(const struct gate *gate, struct buf *out)
{
    const struct cache *caches[] = {authenticator_cache(gate->authenticator), &gate->authorizer.cache};
    const char *names[] = {"token", "access"};
    metrics_write_family(out, "cache_lookups_total", "counter",
                         "Requests that a cache could or could not decide alone.");
    for (size_t i = 0; i < COUNT_OF(caches); i++) {
        metrics_write_sample(out, "cache_lookups_total", caches[i]->hits, "cache=\"%s\",result=\"hit\"",
                             names[i]);
        metrics_write_sample(out, "cache_lookups_total", caches[i]->misses, "cache=\"%s\",result=\"miss\"",
                             names[i]);
    }
    metrics_write_family(out, "cache_entries", "gauge", "Entries in a cache, expired ones included.");
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        metrics_write_sample(out, "cache_entries", cache_count(caches[i]), "cache=\"%s\"", names[i]);
}

void gate_write_metrics(const struct gate *gate, struct buf *out)
{
    stats_write(&gate->stats, out);
    reviewer_write_metrics(gate->reviewer, out);
    authenticator_write_metrics(gate->authenticator, out);
    write_caches(gate, out);
    audit_write_metrics(gate->audit, out);
    watch_write_metrics(out);
    write_expiries(gate, out);
    metrics_write_single(out, "upstream_connections_total", "counter", "Connections dialled to the upstream.",
                         gate->upstream->pool.connections_made);
    metrics_write_single(out, "upstream_idle_connections", "gauge", "Pooled connections to the upstream.",
                         gate->upstream->pool.idle.count);
    if (gate->nodes) {
        const struct node_table *table = nodes_table(gate->nodes);
        metrics_write_single(out, "nodes", "gauge", "Nodes that the gateway knows.",
                             table ? table_count(&table->nodes) : 0);
    }
}
