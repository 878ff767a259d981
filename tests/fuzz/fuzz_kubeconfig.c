// Input: a kubeconfig file.
#include "checks.h"
#include "lib/kube/kubeconfig.h"

// Replaces the one function through which the gate reads files.
bool __wrap_file_read(const char *path, struct file_set *noted, struct buf *out, struct error *error);
bool __wrap_file_read(const char *path, struct file_set *noted, struct buf *out, struct error *error)
{
    (void)noted, (void)out, (void)error;
    fprintf(stderr, "parsing a kubeconfig read %s\n", path);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ARENA struct arena arena = {0};
    struct kubeconfig config;
    struct error error = {0};
    if (!kubeconfig_parse((struct span){(const char *)data, size}, "/folder/config", NULL, &arena, &config,
                          &error)) {
        REQUIRE(span_starts_with(span_of(error.text), SPAN("/folder/config: ")));
        return 0;
    }

    // The host and the path go into a request line as they are.
    const struct remote_config *remote = &config.remote;
    const char *const written[] = {remote->url.host, remote->url.path, remote->server_name};
    for (size_t i = 0; i < COUNT_OF(written); i++)
        for (const char *c = written[i]; c && *c; c++)
            REQUIRE(isgraph((unsigned char)*c) && *c != '#');
    REQUIRE(remote->url.socket_path[0] ? !remote->url.secure : remote->url.host[0] && remote->url.port > 0);
    REQUIRE(!remote->url.path[0] || remote->url.path[0] == '/');

    const struct file_or_text *sources[] = {&remote->ca, &remote->certificate, &remote->key, &remote->token};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        REQUIRE(!sources[i]->path || (sources[i]->path[0] == '/' && sources[i]->text.len == 0));
        REQUIRE(!file_or_text_is_set(sources[i]) || sources[i]->origin);
    }
    REQUIRE(!remote->skip_verification || !file_or_text_is_set(&remote->ca));
    REQUIRE(file_or_text_is_set(&remote->certificate) == file_or_text_is_set(&remote->key));
    REQUIRE(!config.exec ||
            !(file_or_text_is_set(&remote->token) || file_or_text_is_set(&remote->certificate)));
    return 0;
}
