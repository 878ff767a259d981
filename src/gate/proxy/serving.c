#include "gate/proxy/serving.h"

#include "lib/net/pem.h"

static bool use_files(const struct serving_options *options, struct file_set *files, SSL_CTX *context,
                      int64_t *expiry, struct error *error)
{
    AUTO_BUF struct buf chain = {0};
    AUTO_BUF struct buf key = {.secret = true};
    if (!file_read(options->cert_file, files, &chain, error))
        return fail_in(error, "--tls-cert-file");
    if (!file_read(options->key_file, files, &key, error))
        return fail_in(error, "--tls-private-key-file");
    return pem_use_pair(context, buf_span(&chain), buf_span(&key), expiry, error) ||
           fail_in(error, "--tls-cert-file %s with --tls-private-key-file %s", options->cert_file,
                   options->key_file);
}

// Open connections keep the context that they started with.
static bool load_pair(void *context, struct file_set *files, struct error *error)
{
    struct serving *serving = context;
    int64_t expiry;
    SSL_CTX *next = tls_server_context(&serving->options->tls, error);
    if (!next || !(serving->options->cert_file ? use_files(serving->options, files, next, &expiry, error)
                                               : tls_use_self_signed(next, serving->name, &expiry, error))) {
        SSL_CTX_free(next);
        return false;
    }
    SSL_CTX_free(serving->context);
    serving->context = next;
    serving->expiry = expiry;
    return true;
}

static bool load_client_ca(void *context, struct file_set *files, struct error *error)
{
    struct serving *serving = context;
    AUTO_BUF struct buf pem = {0};
    int64_t expiry;
    if (!file_read(serving->options->client_ca_file, files, &pem, error))
        return fail_in(error, "--client-ca-file");
    X509_STORE *store = pem_read_trust(buf_span(&pem), &expiry, error);
    if (!store)
        return fail_in(error, "--client-ca-file %s", serving->options->client_ca_file);
    X509_STORE_free(serving->client_trust.store);
    serving->client_trust.store = store;
    serving->client_trust.generation++;
    serving->client_ca_expiry = expiry;
    return true;
}

bool serving_init(struct serving *serving, const struct serving_options *options, const char *name,
                  struct error *error)
{
    serving->options = options;
    serving->name = name ? name : "kubelet-gate";
    serving->pair_watch = watch_new("serving_certificate", load_pair, serving, error);
    if (serving->pair_watch && options->client_ca_file)
        serving->client_ca_watch = watch_new("client_ca", load_client_ca, serving, error);
    return serving->pair_watch && (serving->client_ca_watch || !options->client_ca_file);
}

void serving_free(struct serving *serving)
{
    watch_free(serving->pair_watch);
    watch_free(serving->client_ca_watch);
    SSL_CTX_free(serving->context);
    X509_STORE_free(serving->client_trust.store);
}
