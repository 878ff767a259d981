#include "gate/proxy/gate_metrics.h"

#include "lib/base/metrics.h"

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
    const struct cache *caches[] = {authenticator_cache(gate->admitter.authenticator),
                                    &gate->admitter.authorizer.cache};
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
    size_t counts[] = {cache_count(caches[0]),
                       cache_count(caches[1]) + cache_count(&gate->admitter.authorizer.pod_cache)};
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        metrics_write_sample(out, "cache_entries", counts[i], "cache=\"%s\"", names[i]);
}

void gate_write_metrics(const struct gate *gate, struct buf *out)
{
    stats_write(&gate->stats, out);
    reviewer_write_metrics(gate->reviewer, out);
    authenticator_write_metrics(gate->admitter.authenticator, out);
    write_caches(gate, out);
    shelf_write_metrics(&gate->sources.shelf, out);
    party_write_metrics(out);
    budget_write_metrics(out);
    audit_write_metrics(gate->audit, out);
    recorder_write_metrics(gate->recorder, out);
    watch_write_metrics(out);
    write_expiries(gate, out);
    metrics_write_single(out, "upstream_connections_total", "counter", "Connections dialled to the upstream.",
                         gate->upstream->pool.connections_made);
    metrics_write_single(out, "upstream_idle_connections", "gauge", "Pooled connections to the upstream.",
                         gate->upstream->pool.idle.count);
    gate->sources.kubelets->ops->write_metrics(gate->sources.kubelets, out);
}
