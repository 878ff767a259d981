#include "lib/kube/cluster.h"

#include "lib/kube/kubeconfig.h"

#include <stdlib.h>

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

bool describe_kubeconfig(const void *path, struct arena *arena, struct file_set *files,
                         struct remote_config *config, struct error *error)
{
    struct kubeconfig_choice choice = {.paths = {(const char *[]){path}, 1}};
    struct kubeconfig kubeconfig;
    if (!kubeconfig_load(&choice, arena, files, &kubeconfig, error))
        return false;
    if (kubeconfig.exec)
        return fail(
            error,
            "%s: line %zu: a serving gate runs no credential plugin; give a tokenFile or a client certificate",
            (const char *)path, kubeconfig.exec->line);
    *config = kubeconfig.remote;
    return true;
}

static bool describe_in_cluster(struct remote_config *config, struct error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !host[0] || !port || !port[0])
        return fail(
            error,
            "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set; outside a pod, give a kubeconfig");

    AUTO_BUF struct buf url = {0};
    buf_printf(&url, "https://[%s]:%s", host, port);
    config->ca =
        (struct file_or_text){.path = SERVICE_ACCOUNT "/ca.crt", .origin = "the service account's CA"};
    config->token =
        (struct file_or_text){.path = SERVICE_ACCOUNT "/token", .origin = "the service account's token"};
    return url_parse(buf_string(&url), &config->url, error) ||
           fail_in(error, "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
}

bool describe_api_server(const void *path, struct arena *arena, struct file_set *files,
                         struct remote_config *config, struct error *error)
{
    if (!path)
        return describe_in_cluster(config, error);
    if (!describe_kubeconfig(path, arena, files, config, error))
        return false;
    return config->url.secure ||
           fail(error, "%s: the server must be https://, because callers' tokens are sent to it",
                (const char *)path);
}
