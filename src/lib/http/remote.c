#include "lib/http/remote.h"

#include "lib/net/pem.h"
#include "lib/net/ports.h"
#include "lib/net/tls.h"

#include <ctype.h>
#include <stdlib.h>

#define TOKEN_SIZE_LIMIT (16 * KIB)
#define DEFAULT_IDLE_LIMIT 256

static bool read_source(const struct file_or_text *source, struct file_set *files, struct buf *out,
                        struct error *error)
{
    if (source->path)
        return file_read(source->path, files, out, error) || fail_in(error, "%s", source->origin);
    buf_add(out, source->text);
    return !out->failed || fail_memory(error);
}

static bool blame(const struct file_or_text *source, struct error *error)
{
    return source->path ? fail_in(error, "%s %s", source->origin, source->path)
                        : fail_in(error, "%s", source->origin);
}

static bool load_token(const struct file_or_text *source, struct file_set *files, struct buf *token,
                       struct error *error)
{
    AUTO_BUF struct buf text = {.secret = true};
    if (!read_source(source, files, &text, error))
        return false;
    struct span trimmed = span_trim(buf_span(&text));
    bool valid = trimmed.len > 0 && trimmed.len <= TOKEN_SIZE_LIMIT;
    for (size_t i = 0; valid && i < trimmed.len; i++)
        valid = isgraph((unsigned char)trimmed.ptr[i]);
    if (!valid) {
        error_set(error, "expected one token of at most 16 KiB, without spaces");
        return blame(source, error);
    }
    buf_add(token, trimmed);
    return !token->failed || fail_memory(error);
}

static bool load_tls(const struct remote_config *config, struct file_set *files, struct remote *next,
                     struct error *error)
{
    AUTO_BUF struct buf pem = {0};
    AUTO_BUF struct buf key = {.secret = true};
    X509_STORE *trust = NULL;
    if (file_or_text_is_set(&config->ca)) {
        if (!read_source(&config->ca, files, &pem, error))
            return false;
        if (!(trust = pem_read_trust(buf_span(&pem), &next->ca_expiry, error)))
            return blame(&config->ca, error);
    }
    if (!(next->tls = tls_client_context(trust, config->skip_verification)))
        return fail_memory(error);
    if (!file_or_text_is_set(&config->certificate))
        return true;

    buf_clear(&pem);
    if (!read_source(&config->certificate, files, &pem, error) ||
        !read_source(&config->key, files, &key, error))
        return false;
    return pem_use_pair(next->tls, buf_span(&pem), buf_span(&key), &next->certificate_expiry, error) ||
           blame(&config->certificate, error);
}

static bool prepare(const struct remote_config *config, struct file_set *files, struct remote *next,
                    struct error *error)
{
    if (!span_to_string(span_of(config->server_name), next->server_name, sizeof next->server_name) ||
        !span_to_string(span_of(config->node_name), next->node_name, sizeof next->node_name))
        return fail(error, "a server's name may have at most %d bytes", HOST_SIZE - 1);
    // No credential goes over plain HTTP.
    if (!config->url.secure)
        return true;
    return load_tls(config, files, next, error) &&
           (!file_or_text_is_set(&config->token) || load_token(&config->token, files, &next->token, error));
}

static bool load(void *context, struct file_set *files, struct error *error)
{
    struct remote *remote = context;
    AUTO_ARENA struct arena arena = {0};
    struct remote_config config = {0};
    struct remote next = {.token.secret = true};
    if (!remote->describe(remote->context, &arena, files, &config, error) ||
        !prepare(&config, files, &next, error) || !ports_add(config.url.port, error)) {
        SSL_CTX_free(next.tls);
        buf_free(&next.token);
        return false;
    }

    SSL_CTX_free(remote->tls);
    buf_free(&remote->token);
    remote->url = config.url;
    memcpy(remote->server_name, next.server_name, sizeof remote->server_name);
    memcpy(remote->node_name, next.node_name, sizeof remote->node_name);
    remote->tls = next.tls;
    remote->token = next.token;
    remote->ca_expiry = next.ca_expiry;
    remote->certificate_expiry = next.certificate_expiry;
    remote->generation++;
    pool_close_idle(&remote->pool);
    return true;
}

struct remote *remote_new(const char *name, remote_describe_fn *describe, const void *context,
                          struct error *error)
{
    struct remote *remote = malloc(sizeof *remote);
    if (!remote) {
        error_set(error, "out of memory");
        return NULL;
    }
    *remote = (struct remote){
        .name = name, .describe = describe, .context = context, .pool.idle_limit = DEFAULT_IDLE_LIMIT};
    if ((remote->watch = watch_new(name, load, remote, error)))
        return remote;
    remote_free(remote);
    return NULL;
}

void remote_free(struct remote *remote)
{
    if (!remote)
        return;
    pool_close(&remote->pool);
    watch_free(remote->watch);
    SSL_CTX_free(remote->tls);
    buf_free(&remote->token);
    free(remote);
}
