#include "gate/collect/collector.h"

#include "gate/collect/evidence_api.h"
#include "gate/collect/jobs.h"
#include "lib/kube/cluster.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

#define WITNESS_PREFIX SPAN("/witness/")
#define SHORTEST_SECRET 24
// For connections, requests and answers. With the catalog and the witness, the process stays under 128 MiB.
#define MEMORY_BUDGET (48 * MIB)
#define CACHE_BYTES (4 * MIB)
#define AUDIT_MEMORY (4 * MIB)
#define AUDIT_FLUSH_TIMEOUT (3 * SECOND)

static bool load_secret(void *context, struct file_set *files, struct error *error)
{
    struct collector *collector = context;
    AUTO_BUF struct buf text = {.secret = true};
    if (!file_read(collector->options->secret_file, files, &text, error))
        return fail_in(error, "--witness-secret-file");
    struct span secret = span_trim(buf_span(&text));
    if (secret.len < SHORTEST_SECRET)
        return fail(error, "--witness-secret-file: give at least %d random letters and digits",
                    SHORTEST_SECRET);
    buf_clear(&collector->secret);
    buf_add(&collector->secret, secret);
    return !collector->secret.failed || fail_memory(error);
}

bool collector_is_witness_path(const struct collector *collector, struct span path)
{
    struct span given = span_skip(path, WITNESS_PREFIX.len), secret = buf_span(&collector->secret);
    return span_starts_with(path, WITNESS_PREFIX) && secret.len >= SHORTEST_SECRET &&
           given.len == secret.len && CRYPTO_memcmp(given.ptr, secret.ptr, secret.len) == 0;
}

static bool configure(struct collector *collector, struct error *error)
{
    const struct collector_options *options = collector->options;
    struct admitter *admitter = &collector->admitter;
    struct audit_options audit = options->audit;
    audit.memory_limit = AUDIT_MEMORY;
    collector->store.volume.retention_days = options->retention_days;
    if (!volume_open(&collector->store.volume, options->folder, error))
        return fail_in(error, "--store-dir");
    if (!(collector->api = remote_new("api_server", describe_api_server, options->kubeconfig, error)))
        return fail_in(error, "--kubeconfig");
    if (!(collector->secret_watch = watch_new("witness_secret", load_secret, collector, error)) ||
        !serving_init(&collector->serving, &options->serving, NULL, error) ||
        !(collector->front_proxy =
              front_proxy_new(&options->front_proxy, &collector->serving.client_trust, error)) ||
        !(admitter->api_service = evidence_api_new(error)) || !(collector->audit = audit_new(&audit, error)))
        return false;
    if (options->registration.service &&
        !(collector->registration = registration_new(&options->registration, collector->api, error)))
        return false;
    // The service has every path, so no other route and no node is ever looked for.
    admitter->policy = admitter->api_service->routes;
    admitter->kubelets = collector->no_kubelets = kubelets_of_one_node(NULL);
    collector->store.catalog = catalog_new(&collector->store.volume);
    return (admitter->kubelets && collector->store.catalog &&
            stats_add_routes(&collector->stats, admitter->policy)) ||
           fail_memory(error);
}

struct collector *collector_new(const struct collector_options *options, struct error *error)
{
    struct collector *collector = malloc(sizeof *collector);
    if (collector)
        *collector = (struct collector){.options = options,
                                        .secret.secret = true,
                                        .store.volume = {.root = -1},
                                        .store.readings_lock = PTHREAD_MUTEX_INITIALIZER};
    if (collector ? configure(collector, error) : fail_memory(error))
        return collector;
    collector_free(collector);
    return NULL;
}

bool collector_start(struct collector *collector, struct error *error)
{
    static const char *audience[] = {COLLECTOR_AUDIENCE};
    const struct strings audiences = {audience, COUNT_OF(audience)};
    struct admitter *admitter = &collector->admitter;
    jobs_init();
    budget_set(MEMORY_BUDGET);
    collector->reviewer = reviewer_new(
        &(struct reviewer_options){.api = collector->api, .audiences = audiences, .max_pending = 1024});
    admitter->authenticator = authenticator_new(&(struct authenticator_options){
        .reviewer = collector->reviewer,
        .api = collector->api,
        .client_trust = &collector->serving.client_trust,
        .audiences = audiences,
        .ttl = 2 * MINUTE,
        .unverified_qps = 20,
        .cache_bytes = CACHE_BYTES,
    });
    // The API server has just authorized each of these calls itself, so its answers are kept only briefly.
    admitter->authorizer = (struct authorizer){
        .reviewer = collector->reviewer,
        .cache = {.capacity = 4096, .byte_limit = CACHE_BYTES},
        .allow_ttl = 10 * SECOND,
    };
    admitter->limiter.max_open = 256;
    if (!collector->reviewer || !admitter->authenticator ||
        !front_proxy_start(collector->front_proxy, collector->api) ||
        !(collector->upkeep = upkeep_new(&collector->store)))
        return fail_memory(error);
    registration_start(collector->registration);
    collector->witness = witness_new(&(struct witness_options){collector->api, collector->registration,
                                                               collector->options->arrival_timeout,
                                                               upkeep_add_row, collector->upkeep});
    return collector->witness ? audit_start(collector->audit, error) : fail_memory(error);
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    if (collector->witness)
        audit_flush(collector->audit, AUDIT_FLUSH_TIMEOUT);
    registration_free(collector->registration);
    witness_free(collector->witness);
    jobs_finish();
    upkeep_free(collector->upkeep);
    catalog_free(collector->store.catalog);
    if (collector->store.volume.root >= 0)
        close(collector->store.volume.root);
    reviewer_free(collector->reviewer);
    authenticator_free(collector->admitter.authenticator);
    cache_free(&collector->admitter.authorizer.cache);
    if (collector->no_kubelets)
        collector->no_kubelets->ops->free(collector->no_kubelets);
    api_service_free(collector->admitter.api_service);
    audit_free(collector->audit);
    front_proxy_free(collector->front_proxy);
    serving_free(&collector->serving);
    remote_free(collector->api);
    watch_free(collector->secret_watch);
    buf_free(&collector->secret);
    stats_free(&collector->stats);
    party_forget_all();
    free(collector);
}

const char *collector_why_unready(const struct collector *collector)
{
    if (!collector->serving.client_trust.front_proxy.store)
        return "reading the front proxy's settings from kube-system/extension-apiserver-authentication";
    const char *unregistered = registration_why_unready(collector->registration);
    return unregistered ? unregistered : witness_why_unready(collector->witness);
}

void collector_write_metrics(const struct collector *collector, struct buf *out)
{
    witness_write_metrics(collector->witness, out);
    upkeep_write_metrics(collector->upkeep, out);
    metrics_write_single(out, "collector_store_failures_total", "counter",
                         "Requests that the volume failed, or had no room for.", collector->store_failures);
    metrics_write_single(out, "collector_refused_uploads_total", "counter",
                         "Uploads that will never be taken as they are.", collector->refused_uploads);
    metrics_write_family(out, "certificate_expiry_timestamp_seconds", "gauge", "When a certificate expires.");
    metrics_write_sample(out, "certificate_expiry_timestamp_seconds", (uint64_t)collector->serving.expiry,
                         "certificate=\"%s\"", "serving");
    stats_write(&collector->stats, out);
    reviewer_write_metrics(collector->reviewer, out);
    budget_write_metrics(out);
    audit_write_metrics(collector->audit, out);
    watch_write_metrics(out);
}
