// kubelet-gate collect: the flags and the listener of the collector.
#include "gate/cli/commands.h"
#include "gate/cli/daemon.h"
#include "gate/collect/operation.h"
#include "gate/listen/server.h"
#include "lib/base/log.h"
#include "lib/cli/flags.h"
#include "lib/net/listener.h"
#include "lib/policy/path.h"

#include <signal.h>

// A review of the longest command that the API server takes, with every byte escaped.
#define BODY_LIMIT (8 * MIB)
// The API server keeps a connection, used or not, for 90 s. If we closed it first, a review that it sent just
// then would be lost unseen.
#define OUTLASTS_API_SERVER (2 * MINUTE)
#define LONGEST_RETENTION_DAYS 36500

struct collecting {
    struct collector_options options;
    const char *listen_text, *retention;
    struct address address;
    struct daemon daemon;
    struct collector *collector;
    struct server *server;
};

static bool read_retention(struct span text, int64_t *days)
{
    uint64_t count = 0;
    bool is_in_days = span_ends_with(text, SPAN("d"));
    if (!span_is(text, "0") && !((is_in_days || span_ends_with(text, SPAN("h"))) &&
                                 span_to_uint(span_head(text, text.len - 1), UINT32_MAX, &count)))
        return false;
    *days = (int64_t)(is_in_days ? count : (count + 23) / 24);
    return *days <= LONGEST_RETENTION_DAYS;
}

static bool validate(void *context, struct error *error)
{
    struct collecting *self = context;
    const struct collector_options *options = &self->options;
    if (!options->folder || !options->secret_file || options->gate_users.count == 0)
        return fail(error, "give --store-dir, --witness-secret-file and --gate-users");
    if (!options->serving.cert_file || !options->serving.key_file)
        return fail(
            error, "give --tls-cert-file and --tls-private-key-file; the API server must verify the witness");
    if (!read_retention(span_of(self->retention), &self->options.retention_days))
        return fail(error,
                    "--retention: give whole days or hours, such as 90d or 2160h, or 0 to keep everything");
    if (!options->audit.log.path && !options->audit.webhook_config_file)
        return fail(error, "--audit-log-path may be empty only with --audit-webhook-config-file");
    const struct registration_options *own = &options->registration;
    if ((own->namespace || own->service || own->ca_file || own->owner) &&
        !(is_dns_label(span_of(own->namespace)) && is_dns_label(span_of(own->service)) && own->ca_file &&
          (!own->owner || is_dns_subdomain(span_of(own->owner)))))
        return fail(
            error,
            "--register-namespace, --register-service and --register-ca-file go together, with valid names");
    if (!address_parse(self->listen_text ? self->listen_text : "", &self->address, error))
        return fail_in(error, "--secure-listen-address");
    if (self->address.any.sa_family == AF_UNIX)
        return fail(error, "--secure-listen-address: give IP:PORT");
    return true;
}

static bool prepare(void *context, struct error *error)
{
    struct collecting *self = context;
    signal(SIGXFSZ, SIG_IGN);
    listener_raise_file_limit();
    request_set_body_limit(BODY_LIMIT, "send a body of at most 8 MiB");
    if (!(self->collector = collector_new(&self->options, error)))
        return false;
    // Behind some networks every node has one address. Gates are many, and each is idle most of the time.
    self->server = server_new(&(struct server_options){
        .max_connections = 8192,
        .max_connections_per_address = 8192,
        .handshake_timeout = 10 * SECOND,
        .request_timeout = OUTLASTS_API_SERVER,
        .idle_timeout = OUTLASTS_API_SERVER,
        .http2_max_streams = 250,
        .take_call = operation_take_call,
        .context = self->collector,
    });
    if (!self->server)
        return fail_memory(error);
    int fd = listener_bind(&self->address, 0, error);
    if (fd < 0)
        return fail_in(error, "--secure-listen-address %s", self->listen_text);
    return server_listen_secure(self->server, fd, &self->collector->serving.context) || fail_memory(error);
}

static bool confine(void *context, struct sandbox *sandbox, struct error *error)
{
    const struct collecting *self = context;
    const char *audit_log = audit_log_file(self->collector->audit);
    return sandbox_allow_tree(sandbox, self->options.folder, error) &&
           (!audit_log || sandbox_allow_writing(sandbox, audit_log, error));
}

static bool start(void *context, struct error *error)
{
    struct collecting *self = context;
    if (!collector_start(self->collector, error))
        return false;
    daemon_announce("secure", &self->address);
    log_info("kubelet-gate %s is collecting in %s", KUBELET_GATE_VERSION, self->options.folder);
    return true;
}

// Whatever is cut off was not acknowledged, and its gate sends it again.
static void stop(void *context)
{
    struct collecting *self = context;
    server_free(self->server);
    collector_free(self->collector);
}

static const char *why_unready(void *context)
{
    return collector_why_unready(((struct collecting *)context)->collector);
}

static void write_metrics(void *context, struct buf *out)
{
    const struct collecting *self = context;
    server_write_metrics(self->server, out);
    collector_write_metrics(self->collector, out);
}

int command_collect(int argc, char **argv)
{
    static const char *user[] = {"X-Remote-User"}, *group[] = {"X-Remote-Group"},
                      *extra[] = {"X-Remote-Extra-"};
    static struct collecting self = {
        .options.serving.tls = {.min_version = "VersionTLS12",
                                .http2 = true,
                                .request_client_certificate = true},
        .options.front_proxy.headers = {.username = {user, 1},
                                        .group = {group, 1},
                                        .extra_prefix = {extra, 1}},
        .options.audit.log = {.max_size = 100 * MIB, .max_backups = 10},
        .daemon = {.hooks = {why_unready, write_metrics, &self}, validate, prepare, confine, start, stop},
    };
    struct collector_options *options = &self.options;
    // clang-format off
    struct flag flags[] = {
        {"store-dir", &options->folder, "DIR", NULL,
         "Where the evidence is kept: a disk, or a bucket that is mounted there.", .kind = FLAG_STRING},
        {"retention", &self.retention, "DAYS", "365d",
         "Remove a day once all of it is this old; 0 keeps everything.", .kind = FLAG_STRING},
        {"gate-users", &options->gate_users, "USERS", NULL,
         "The gates' service accounts. Their tokens must be for the audience " COLLECTOR_AUDIENCE ".", .kind = FLAG_LIST},
        {"witness-secret-file", &options->secret_file, "FILE", NULL,
         "The secret in the webhook's path, which is /witness/SECRET.", .kind = FLAG_STRING},
        {"session-arrival-timeout", &options->arrival_timeout, "DURATION", "5s",
         "How long a session may take to reach its gate, beyond the webhooks' timeouts. A later one is not named.",
         .kind = FLAG_DURATION, .positive = true},
        {"secure-listen-address", &self.listen_text, "ADDRESS", ":10272",
         "For the API server and the gates.", .kind = FLAG_STRING},
        {"tls-cert-file", &options->serving.cert_file, "FILE", NULL, "The serving certificate and its chain.", .kind = FLAG_STRING},
        {"tls-private-key-file", &options->serving.key_file, "FILE", NULL, "The key of --tls-cert-file.", .kind = FLAG_STRING},
        {"register-service", &options->registration.service, "NAME", NULL,
         "Register the APIService, for port 443 of this Service.", .kind = FLAG_STRING},
        {"register-namespace", &options->registration.namespace, "NAMESPACE", NULL, "Where that Service is.", .kind = FLAG_STRING},
        {"register-ca-file", &options->registration.ca_file, "FILE", NULL,
         "The CA by which the API server verifies --tls-cert-file.", .kind = FLAG_STRING},
        {"register-owner", &options->registration.owner, "NAME", NULL,
         "A ClusterRole with which Kubernetes is to delete the APIService.", .kind = FLAG_STRING},
        {"requestheader-client-ca-file", &options->front_proxy.ca_file, "FILE", NULL,
         "The CA of the API server's front proxy. Unless given, it comes from the ConfigMap "
         "kube-system/extension-apiserver-authentication.", .kind = FLAG_STRING},
        {"requestheader-allowed-names", &options->front_proxy.allowed_names, "NAMES", NULL,
         "With that flag, the common names that the front proxy may have. Unless given, any.", .kind = FLAG_LIST},
        {"audit-log-path", &options->audit.log.path, "FILE", "-",
         "Where the readings of recordings are logged: - is standard output.", .kind = FLAG_STRING},
        {"audit-webhook-config-file", &options->audit.webhook_config_file, "FILE", NULL,
         "A kubeconfig that names a server to post those events to.", .kind = FLAG_STRING},
        {"kubeconfig", &options->kubeconfig, "FILE", NULL,
         "How to reach the API server. Unless given, the pod's service account.", .kind = FLAG_STRING},
        DAEMON_FLAGS(self.daemon),
    };
    // clang-format on
    struct command_line line = {
        .name = "collect",
        .description =
            "Tell inline gates whose each session is, keep their recordings and sensitive events,\n"
            "and serve them as the aggregated API evidence.kubelet-gate/v1.\n",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
    };
    return daemon_main(&self.daemon, &line, argc, argv);
}
