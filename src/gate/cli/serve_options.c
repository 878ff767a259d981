#include "gate/cli/serve_options.h"

#include "gate/proxy/memory_plan.h"
#include "gate/sandbox/sandbox.h"
#include "lib/base/log.h"
#include "lib/base/quantity.h"
#include "lib/net/ports.h"

#include <ctype.h>
#include <stdlib.h>

#define ADDRESS_TYPES "InternalIP,InternalDNS,Hostname,ExternalIP,ExternalDNS"

// Flags that are turned into something else before the gate sees them.
struct raw_flags {
    const char *upstream, *collector, *service_account, *socket_mode, *memory_limit;
    bool gateway, api_service, observe_only;
    bool upstream_given, describes_front_proxy, http2_disabled;
    struct strings curves, sandbox_ports;
    size_t log_megabytes, recording_megabytes, recordings_megabytes;
};

static bool parse_listener(struct listen_option *option, const char *flag, struct error *error)
{
    option->flag = flag;
    return !option->text || address_parse(option->text, &option->address, error) ||
           fail_in(error, "%s", flag);
}

static bool is_unix(const struct listen_option *option)
{
    return option->address.any.sa_family == AF_UNIX;
}

static bool validate_listeners(struct serve_options *options, const char *socket_mode, struct error *error)
{
    const struct gate_options *gate = &options->gate;
    if (!parse_listener(&options->secure, "--secure-listen-address", error) ||
        !parse_listener(&options->local, "--local-listen-address", error) ||
        !parse_listener(&options->admin, "--admin-listen-address", error))
        return false;
    if (!options->secure.text && !options->local.text)
        return fail(error, "give --secure-listen-address or --local-listen-address");
    if (is_unix(&options->secure) || is_unix(&options->admin))
        return fail(error, "only --local-listen-address can be a Unix socket; give IP:PORT");
    if (options->local.text && !is_unix(&options->local) && !address_is_loopback(&options->local.address))
        return fail(
            error,
            "--local-listen-address lends --local-user to whoever connects; use unix:PATH or a loopback address");
    if (!options->local.text != !gate->local_user || (gate->local_groups.count > 0 && !gate->local_user))
        return fail(error,
                    "--local-listen-address and --local-user go together, and --local-groups needs both");
    if (!options->secure.text && (gate->serving.cert_file || gate->serving.client_ca_file))
        return fail(
            error,
            "--tls-cert-file and --client-ca-file are for the TLS listener; give --secure-listen-address too");

    char *end = NULL;
    unsigned long mode = strtoul(socket_mode ? socket_mode : "-", &end, 8);
    options->local_socket_mode = (unsigned)mode;
    return (!*end && mode <= 0777) || fail(error, "--local-socket-mode: give an octal mode such as 0660");
}

static bool parse_upstream(struct gate_options *gate, const char *text, struct error *error)
{
    if (!url_parse(text ? text : "", &gate->upstream, error))
        return fail_in(error, "--upstream");
    if (gate->upstream.path[0] && strcmp(gate->upstream.path, "/") != 0)
        return fail(error, "--upstream: give a URL without a path; a policy can map paths with \"upstream\"");
    bool needs_tls = gate->upstream_token_file || gate->upstream_cert_file || gate->upstream_ca_file ||
                     gate->upstream_server_name;
    return gate->upstream.secure || !needs_tls ||
           fail(
               error,
               "--upstream: plain HTTP takes no credential, CA or server name; use https://, or drop those flags");
}

static bool validate_tls(const struct serving_options *serving, const struct strings *curves,
                         struct error *error)
{
    if (!serving->cert_file != !serving->key_file)
        return fail(error, "--tls-cert-file and --tls-private-key-file go together");
    if (!serving->tls.min_version)
        return fail(error, "--tls-min-version: use VersionTLS12 or VersionTLS13");
    if (!tls_choose_curves(curves, error))
        return fail_in(error, "--tls-curves");
    SSL_CTX *trial = tls_server_context(&serving->tls, error);
    bool valid = trial != NULL;
    SSL_CTX_free(trial);
    return valid;
}

static bool validate_collector(struct gate_options *gate, const char *url, struct error *error)
{
    struct remote_config *collector = &gate->collector;
    collector->ca.origin = "--collector-ca-file";
    collector->token.origin = "--collector-token-file";
    if (!(gate->has_collector = url != NULL))
        return !(collector->ca.path || collector->token.path || collector->server_name) ||
               fail(
                   error,
                   "--collector-ca-file, --collector-token-file and --collector-server-name need --collector");
    if (!url_parse(url, &collector->url, error))
        return fail_in(error, "--collector");
    if (collector->server_name && !host_is_valid(span_of(collector->server_name)))
        return fail(error, "--collector-server-name must be a host name or an IP address");
    return (collector->url.secure && collector->ca.path && collector->token.path &&
            gate->recorder.store.folder && gate->node_name) ||
           fail(
               error,
               "--collector must be https://, and needs --collector-ca-file, --collector-token-file, --record-sessions-dir and --node-name");
}

static bool validate_upstream(struct gate_options *gate, const struct raw_flags *raw, struct error *error)
{
    if (!parse_upstream(gate, raw->upstream, error))
        return false;
    if (!gate->upstream_cert_file != !gate->upstream_key_file)
        return fail(error, "--upstream-client-cert-file and --upstream-client-key-file go together");
    if (gate->upstream_cert_file && gate->upstream_token_file)
        return fail(error, "give --upstream-token-file or --upstream-client-cert-file, not both");
    if (gate->upstream_skip_verification && (gate->upstream_ca_file || gate->upstream_server_name))
        return fail(
            error,
            "--upstream-insecure-skip-verify would ignore --upstream-ca-file and --upstream-server-name; drop one");
    if (gate->upstream_server_name && !host_is_valid(span_of(gate->upstream_server_name)))
        return fail(error, "--upstream-server-name: give a host name or an IP address");
    if (shape_is_gateway(gate->shape) && (raw->upstream_given || gate->upstream_server_name))
        return fail(
            error,
            "--gateway takes each kubelet's address and name from its Node; drop --upstream and --upstream-server-name");

    const struct strings known = {
        (const char *[]){"InternalIP", "InternalDNS", "Hostname", "ExternalIP", "ExternalDNS"}, 5};
    for (size_t i = 0; i < gate->address_types.count; i++)
        if (!strings_have(&known, span_of(gate->address_types.items[i])))
            return fail(error, "--kubelet-preferred-address-types: \"%s\" is none of " ADDRESS_TYPES,
                        gate->address_types.items[i]);
    return true;
}

static bool validate_node_account(struct node_account_options *account, const struct gate_options *gate,
                                  struct error *error)
{
    account->name = gate->node_name;
    if (!is_dns_label(span_of(account->namespace)))
        return fail(error, "\"%s\" is not a namespace's name", account->namespace);
    if (gate->upstream_token_file || gate->upstream_cert_file)
        return fail(error, "it replaces --upstream-token-file and --upstream-client-cert-file; drop those");
    if (shape_is_gateway(gate->shape) || !gate->upstream.secure)
        return fail(error,
                    "it is for one node's kubelet, and so not for --gateway or an upstream without TLS");
    return gate->node_name ||
           fail(error, "the account has the node's name; give --node-name, or set NODE_NAME");
}

static bool validate_service_account(struct serve_options *options, struct span name, struct error *error)
{
    const struct gate_options *gate = &options->gate;
    struct node_account_options *account = &options->node_account;
    struct span namespace = span_cut(&name, '/');
    if (!is_dns_label(namespace) || !is_dns_subdomain(name))
        return fail(error, "give NAMESPACE/NAME");
    if (!shape_is_gateway(gate->shape) || gate->upstream_token_file || gate->upstream_cert_file ||
        account->namespace)
        return fail(error, "it is for --gateway, in place of any other credential for the upstream");
    account->is_shared = true;
    account->name = name.ptr;
    return (account->namespace = arena_string(&options->arena, namespace)) || fail_memory(error);
}

static bool validate_account(struct serve_options *options, const char *service_account, struct error *error)
{
    if (service_account)
        return validate_service_account(options, span_of(service_account), error) ||
               fail_in(error, "--upstream-service-account");
    return !options->node_account.namespace ||
           validate_node_account(&options->node_account, &options->gate, error) ||
           fail_in(error, "--upstream-node-account-namespace");
}

static bool is_request_target(const char *text)
{
    for (const char *rest = text; *rest; rest++)
        if (!isgraph((unsigned char)*rest))
            return false;
    return text[0] == '/';
}

// The ports in URLs and kubeconfigs are noted as those are loaded. A gateway learns its ports from the Nodes.
static bool note_sandbox_ports(const struct strings *ports, bool gateway, struct error *error)
{
    if (gateway && ports->count == 0)
        ports_add_all();
    for (size_t i = 0; i < ports->count; i++) {
        uint64_t port;
        if (!span_to_uint(span_of(ports->items[i]), UINT16_MAX, &port) || port == 0)
            return fail(error, "--sandbox-ports: \"%s\" is not a number from 1 to 65535", ports->items[i]);
        if (!ports_add((uint16_t)port, error))
            return false;
    }
    return true;
}

static bool choose_shape(struct gate_options *gate, const struct raw_flags *raw, struct error *error)
{
    if (raw->observe_only && (raw->gateway || !gate->node_name))
        return fail(error,
                    "--observe-only stands in for one node's kubelet; give --node-name, and not --gateway");
    if (raw->api_service && (!raw->gateway || !gate->secure_listener))
        return fail(error,
                    "--api-service and --requestheader-client-ca-file need --gateway and its TLS listener");
    gate->shape = raw->api_service    ? SHAPE_API_GATEWAY
                  : raw->gateway      ? SHAPE_GATEWAY
                  : raw->observe_only ? SHAPE_OBSERVER
                                      : SHAPE_ONE_UPSTREAM;
    return true;
}

static bool validate(struct serve_options *options, const struct raw_flags *raw, struct error *error)
{
    struct gate_options *gate = &options->gate;
    if (gate->node_name && !is_dns_subdomain(span_of(gate->node_name)))
        return fail(error,
                    "--node-name: \"%s\" is not a node's name; give the one that kubectl get nodes shows",
                    gate->node_name);
    if (!raw->memory_limit || !quantity_parse(raw->memory_limit, &gate->memory_limit) ||
        gate->memory_limit < MIB)
        return fail(error, "--memory-limit: give a size as in a container's limits, such as 256Mi");
    if (!choose_shape(gate, raw, error))
        return false;
    if ((raw->describes_front_proxy && !gate->front_proxy.ca_file) ||
        (gate->pod_reader_token_file && gate->shape != SHAPE_API_GATEWAY))
        return fail(
            error,
            "the other --requestheader flags need --requestheader-client-ca-file, and --pod-reader-token-file needs --api-service");
    if (options->gate.steer_dir && (raw->gateway || !gate->node_name || !options->secure.text))
        return fail(error, "--steer-dir stands in for one node's kubelet; give --node-name and the TLS "
                           "listener, and not --gateway");
    if (!gate->audit.log.path && !gate->audit.webhook_config_file)
        return fail(error, "--audit-log-path may be empty only with --audit-webhook-config-file");
    if (gate->recorder.key_file && !gate->recorder.store.folder)
        return fail(error, "--record-sessions-key needs --record-sessions-dir");
    if (gate->recorder.store.folder && shape_is_gateway(gate->shape))
        return fail(error, "--record-sessions-dir: a gateway serves no exec or attach; record on the nodes");
    if (options->ready_path && !is_request_target(options->ready_path))
        return fail(error, "--upstream-ready-check: give a path such as /healthz");
    if (!note_sandbox_ports(&raw->sandbox_ports, shape_is_gateway(gate->shape), error))
        return false;
    return validate_listeners(options, raw->socket_mode, error) && validate_upstream(gate, raw, error) &&
           validate_collector(gate, raw->collector, error) &&
           validate_account(options, raw->service_account, error) &&
           validate_tls(&gate->serving, &raw->curves, error);
}

#define HEADING(title)                      \
    {                                       \
        .kind = FLAG_HEADING, .help = title \
    }
#define FLAG(flag_name, flag_kind, target, flag_placeholder, flag_initial, ...)                           \
    {                                                                                                     \
        .name = flag_name, .kind = FLAG_##flag_kind, .value = &(target), .placeholder = flag_placeholder, \
        .initial = flag_initial, .help = __VA_ARGS__                                                      \
    }
// Few people set it, so only --help-all shows it.
#define RARE_FLAG(...) FLAG(__VA_ARGS__, .rare = true)

// NOLINTNEXTLINE(readability-function-size): one table
bool serve_options_parse(const char *command, const char *description, int argc, char **argv,
                         struct serve_options *options, int *exit_code)
{
    struct gate_options *gate = &options->gate;
    struct server_options *server = &options->server;
    struct raw_flags raw = {0};
    // clang-format off
    struct flag flags[] = {
        HEADING("Cluster"),
        FLAG("node-name", STRING, gate->node_name, "NAME", NULL,
             "The node that rights are checked for. Unless given, $NODE_NAME."),
        FLAG("kubeconfig", STRING, gate->kubeconfig, "FILE", NULL,
             "How to reach the API server. Unless given, the pod's service account."),

        HEADING("TLS listener"),
        FLAG("secure-listen-address", STRING, options->secure.text, "ADDRESS", ":10270",
             "IP:PORT, [IP]:PORT or :PORT. Off when only --local-listen-address is given."),
        FLAG("tls-cert-file", STRING, gate->serving.cert_file, "FILE", NULL,
             "The serving certificate and its chain. Unless given, a self-signed one is made in memory."),
        FLAG("tls-private-key-file", STRING, gate->serving.key_file, "FILE", NULL, "The key of --tls-cert-file."),
        RARE_FLAG("tls-min-version", STRING, gate->serving.tls.min_version, "VERSION", "VersionTLS12",
                  "VersionTLS12 or VersionTLS13."),
        RARE_FLAG("tls-cipher-suites", LIST, gate->serving.tls.cipher_suites, "NAMES", NULL,
                  "IANA names, in order of preference; unsupported ones are passed over with a warning. Unless given, ECDHE with AES-GCM or ChaCha20."),
        RARE_FLAG("tls-curves", LIST, raw.curves, "NAMES", NULL,
                  "Key exchanges, in order of preference, toward callers and toward every server that the gate calls. "
 "Unless given: X25519MLKEM768 (with OpenSSL 3.5), X25519, P-256, P-384, P-521."),
        FLAG("client-ca-file", STRING, gate->serving.client_ca_file, "FILE", NULL,
             "CAs whose client certificates identify a caller."),
        RARE_FLAG("http2-disable", BOOL, raw.http2_disabled, NULL, NULL, "Offer only HTTP/1.1."),

        HEADING("Local listener"),
        FLAG("local-listen-address", STRING, options->local.text, "ADDRESS", NULL,
             "Plain HTTP for a sidecar's neighbours: unix:PATH, or a loopback IP:PORT."),
        FLAG("local-user", STRING, gate->local_user, "USER", NULL, "Who the local listener's callers are."),
        FLAG("local-groups", LIST, gate->local_groups, "GROUPS", NULL, "The groups of --local-user."),
        RARE_FLAG("local-socket-mode", STRING, raw.socket_mode, "MODE", "0660", "The permissions of the Unix socket."),

        HEADING("Upstream"),
        FLAG("upstream", STRING, raw.upstream, "URL", "https://127.0.0.1:10250",
             "https://HOST:PORT, http://HOST:PORT or unix:PATH."),
        FLAG("upstream-ca-file", STRING, gate->upstream_ca_file, "FILE", NULL,
             "CAs, or the upstream's own certificate. Unless given, the cluster's CA."),
        RARE_FLAG("upstream-server-name", STRING, gate->upstream_server_name, "NAME", NULL,
                  "What the upstream's certificate must name. Unless given, the dialled host or the node."),
        RARE_FLAG("upstream-insecure-skip-verify", BOOL, gate->upstream_skip_verification, NULL, NULL,
                  "Accept any certificate from the upstream."),
        FLAG("upstream-token-file", STRING, gate->upstream_token_file, "FILE", NULL,
             "The gate's bearer token for the upstream."),
        FLAG("upstream-client-cert-file", STRING, gate->upstream_cert_file, "FILE", NULL,
             "The gate's client certificate for the upstream."),
        FLAG("upstream-client-key-file", STRING, gate->upstream_key_file, "FILE", NULL,
             "The key of --upstream-client-cert-file."),
        RARE_FLAG("upstream-node-account-namespace", STRING, options->node_account.namespace, "NAMESPACE", NULL,
                  "Show the kubelet a token of the service account in this namespace that has the node's name."),
        RARE_FLAG("upstream-node-account-check-interval", DURATION, options->node_account.check_interval, "DURATION", "30s",
                  "How often, at the least, to verify the admission policies that confine those accounts.", .positive = true),
        RARE_FLAG("upstream-service-account", STRING, raw.service_account, "NAMESPACE/NAME", NULL,
                  "Have a gateway show the kubelets short-lived tokens of this account, which it requests."),
        RARE_FLAG("upstream-ready-check", STRING, options->ready_path, "PATH", NULL,
                  "Stay unready until the upstream has once answered a GET of this path, and not with 401, 403 or 5xx."),
        FLAG("gateway", BOOL, raw.gateway, NULL, NULL, "Serve /api/v1/nodes/NODE/proxy/... for every node."),
        RARE_FLAG("kubelet-preferred-address-types", LIST, gate->address_types, "TYPES", ADDRESS_TYPES,
                  "Which of a node's addresses a gateway dials."),

        HEADING("Inline"),
        FLAG("steer-dir", STRING, options->gate.steer_dir, "DIR", NULL,
             "Work with kubelet-gate steer through this folder. It names the upstream, and while another gate has this one's ports, "
             "each is 2 higher."),
        FLAG("drain", DURATION, options->drain, "DURATION", "1h",
             "How long open requests have to end once another gate has taken over."),

        HEADING("Aggregated API"),
        FLAG("api-service", BOOL, raw.api_service, NULL, NULL,
             "Have a gateway serve /apis/kubelet-gate/v1 for the API server. The next flag implies it."),
        RARE_FLAG("requestheader-client-ca-file", STRING, gate->front_proxy.ca_file, "FILE", NULL,
                  "The CA of the API server's front proxy. Unless given, this and the next five come from the ConfigMap "
                  "kube-system/extension-apiserver-authentication."),
        RARE_FLAG("requestheader-allowed-names", LIST, gate->front_proxy.allowed_names, "NAMES", NULL,
                  "The common names that the front proxy may have. Unless given, any."),
        RARE_FLAG("requestheader-username-headers", LIST, gate->front_proxy.headers.username, "NAMES", "X-Remote-User",
                  "The headers in which it names the user."),
        RARE_FLAG("requestheader-uid-headers", LIST, gate->front_proxy.headers.uid, "NAMES", NULL,
                  "The headers in which it gives the user's UID."),
        RARE_FLAG("requestheader-group-headers", LIST, gate->front_proxy.headers.group, "NAMES", "X-Remote-Group",
                  "The headers in which it names the user's groups."),
        RARE_FLAG("requestheader-extra-headers-prefix", LIST, gate->front_proxy.headers.extra_prefix, "PREFIXES", "X-Remote-Extra-",
                  "How the headers of the user's extra information begin."),
        RARE_FLAG("pod-reader-token-file", STRING, gate->pod_reader_token_file, "FILE", NULL,
                  "A token with which to get and list pods. Unless given, the credential of --kubeconfig."),

        HEADING("Authentication and authorization"),
        FLAG("policy-file", STRING, gate->policy_file, "FILE", NULL,
             "Routes and grants. Unless given, the built-in policy for the kubelet."),
        FLAG("routes", LIST, gate->routes, "NAMES", NULL, "Leave only these routes on; the others answer 403."),
        FLAG("legacy-nodes-proxy", BOOL, gate->legacy_nodes_proxy, NULL, NULL,
             "Honour nodes/proxy as the last grant, with each route's own verb."),
        RARE_FLAG("api-server-users", LIST, gate->api_server_users, "USERS", "kube-apiserver-kubelet-client",
                  "The API server's names. Its requests for pods count against limits by namespace, and not all together."),
        FLAG("observe-only", BOOL, raw.observe_only, NULL, NULL,
             "Decide as the kubelet would, and only record what enforcing would refuse."),
        FLAG("refuse-relayed-calls", BOOL, gate->refuse_relayed_calls, NULL, NULL,
             "On every route, refuse calls that the API server relays for a holder of nodes/proxy."),
        RARE_FLAG("auth-token-audiences", LIST, gate->audiences, "NAMES", NULL,
                  "A token must be for one of these. Unless given, the API server's audiences."),
        RARE_FLAG("authentication-token-webhook-cache-ttl", DURATION, gate->identity_ttl, "DURATION", "2m",
                  "How long a token's identity is kept; never past the token's expiry."),
        RARE_FLAG("authorization-webhook-cache-authorized-ttl", DURATION, gate->allow_ttl, "DURATION", "5m",
                  "How long an allow is kept; one on pods, 10s at most."),
        RARE_FLAG("authorization-webhook-cache-unauthorized-ttl", DURATION, gate->deny_ttl, "DURATION", "30s",
                  "How long a denial is kept."),
        FLAG("stale-allow-ttl", DURATION, gate->stale_ttl, "DURATION", "0",
             "How long an expired identity and allow may serve a non-sensitive node route when no verdict arrives."),

        HEADING("Audit"),
        FLAG("audit-log-path", STRING, gate->audit.log.path, "FILE", "-",
             "Where events go: - is standard output, and an empty value leaves only the webhook."),
        FLAG("audit-sensitive-log-path", STRING, gate->audit.sensitive_log_path, "FILE", NULL,
             "A second file, rotated on its own, for the events of allowed sensitive requests."),
        RARE_FLAG("audit-sensitive-log-minage", DURATION, gate->audit.sensitive_min_age, "DURATION", "168h",
                  "Remove nothing younger from that file's backups, and refuse a caller that has filled its share."),
        RARE_FLAG("audit-log-maxsize", COUNT, raw.log_megabytes, "MIB", "100", "Rotate the file at this size; 0 never does."),
        RARE_FLAG("audit-log-maxbackup", COUNT, gate->audit.log.max_backups, "COUNT", "10",
                  "Rotated files to keep; 0 keeps all."),
        FLAG("audit-policy-file", STRING, gate->audit.policy_file, "FILE", NULL,
             "An audit.k8s.io/v1 Policy. Unless given, every request is recorded."),
        FLAG("audit-webhook-config-file", STRING, gate->audit.webhook_config_file, "FILE", NULL,
             "A kubeconfig that names a server to post events to."),

        HEADING("Recording"),
        FLAG("record-sessions-dir", STRING, gate->recorder.store.folder, "DIR", NULL,
             "Record each exec and attach in a file of this folder. None runs unrecorded."),
        FLAG("record-sessions-key", STRING, gate->recorder.key_file, "FILE", NULL,
             "Seal recordings to this PEM public key or certificate, RSA or EC."),
        RARE_FLAG("record-sessions-maxsize", COUNT, raw.recording_megabytes, "MIB", "1024",
                  "A recording keeps this much output, and is partial if there is more.", .positive = true),
        RARE_FLAG("record-sessions-maxtotal", COUNT, raw.recordings_megabytes, "MIB", "10240",
                  "Keep all recordings within this size. Whoever holds most loses first.", .positive = true),
        RARE_FLAG("record-sessions-maxage", DURATION, gate->recorder.store.max_age, "DURATION", "720h",
                  "Remove recordings at this age; 0 keeps them until their room is needed."),
        RARE_FLAG("record-sessions-minage", DURATION, gate->recorder.store.min_age, "DURATION", "24h",
                  "A younger recording counts toward its caller's share, and does not make room.", .positive = true),
        FLAG("collector", STRING, raw.collector, "URL", NULL,
             "Ask this collector whose each session is, and send it the recordings and the events of sensitive requests."),
        FLAG("collector-ca-file", STRING, gate->collector.ca.path, "FILE", NULL, "The CA of the collector's certificate."),
        FLAG("collector-token-file", STRING, gate->collector.token.path, "FILE", NULL,
             "A token of this pod with the audience kubelet-gate-collector."),
        RARE_FLAG("collector-server-name", STRING, gate->collector.server_name, "NAME", NULL,
             "The name in the collector's certificate, if that is not the URL's host."),

        HEADING("Limits"),
        FLAG("memory-limit", STRING, raw.memory_limit, "SIZE", "256Mi",
             "The resident memory to stay under. When it runs short, the party that holds most is cut first."),
        RARE_FLAG("max-connections", COUNT, server->max_connections, "COUNT", "4096",
                  "Connections from callers.", .positive = true),
        RARE_FLAG("max-connections-per-address", COUNT, server->max_connections_per_address, "COUNT", "1024",
                  "Connections from one IP address, or through the Unix socket.", .positive = true),
        RARE_FLAG("max-requests-per-caller", COUNT, gate->max_open_per_caller, "COUNT", "256",
                  "Requests that one user has open, streams included.", .positive = true),
        FLAG("caller-qps", RATE, gate->caller_qps, "RATE", "0", "Requests a second for one user; 0 is no limit."),
        RARE_FLAG("caller-burst", COUNT, gate->caller_burst, "COUNT", "0",
                  "Requests at once under --caller-qps; 0 is two seconds' worth."),
        RARE_FLAG("max-pending-reviews", COUNT, gate->max_pending_reviews, "COUNT", "1024",
                  "Reviews that are queued or on their way.", .positive = true),
        RARE_FLAG("unverified-token-qps", RATE, gate->unverified_token_qps, "RATE", "20",
                  "Reviews a second, for one address, of new tokens that the cluster's keys did not sign; five seconds' worth at once.",
                  .positive = true),
        RARE_FLAG("http2-max-concurrent-streams", COUNT, server->http2_max_streams, "COUNT", "100",
                  "Open requests on one HTTP/2 connection.", .positive = true),
        RARE_FLAG("tls-handshake-timeout", DURATION, server->handshake_timeout, "DURATION", "10s",
                  "For a caller to finish the TLS handshake.", .positive = true),
        RARE_FLAG("request-read-timeout", DURATION, server->request_timeout, "DURATION", "10s",
                  "For a caller to send one whole request, and to begin its first.", .positive = true),
        RARE_FLAG("idle-timeout", DURATION, server->idle_timeout, "DURATION", "5m",
                  "After which a caller's connection with no request is closed.", .positive = true),

        HEADING("Process"),
        FLAG("admin-listen-address", STRING, options->admin.text, "ADDRESS", "127.0.0.1:10271",
             "For /livez, /readyz and /metrics, in plain HTTP; an empty value turns it off."),
        RARE_FLAG("shutdown-delay-duration", DURATION, options->shutdown_delay, "DURATION", "0",
                  "After SIGTERM, how long to go on serving while unready."),
        FLAG("shutdown-timeout", DURATION, options->shutdown_timeout, "DURATION", "20s",
             "How long open requests then have to end."),
        RARE_FLAG("sandbox", BOOL, options->sandbox, NULL, "true", "Confine the process with seccomp and Landlock."),
        RARE_FLAG("sandbox-ports", LIST, raw.sandbox_ports, "PORTS", NULL,
                  "More TCP ports to allow connections to. A gateway may use any port, unless its kubelets' are named here."),
    };
    // clang-format on
    struct command_line line = {
        .name = command, .description = description, .flags = flags, .flag_count = COUNT_OF(flags)};
    bool parsed = flags_parse(&line, argc, argv, exit_code);
    options->arena = line.arena;
    if (!parsed)
        return false;

    const char *node_from_environment = getenv("NODE_NAME");
    if (!gate->node_name && node_from_environment && node_from_environment[0])
        gate->node_name = node_from_environment;
    if (options->local.text && !flag_was_given(&line, "secure-listen-address"))
        options->secure.text = NULL;
    gate->secure_listener = options->secure.text != NULL;
    gate->serving.tls.http2 = !raw.http2_disabled;
    raw.api_service |= gate->front_proxy.ca_file != NULL;
    gate->serving.tls.request_client_certificate = gate->serving.client_ca_file || raw.api_service;
    gate->audit.log.max_size = (uint64_t)raw.log_megabytes * MIB;
    gate->recorder.max_size = (uint64_t)raw.recording_megabytes * MIB;
    gate->recorder.store.max_total = (uint64_t)raw.recordings_megabytes * MIB;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        raw.describes_front_proxy |=
            flags[i].given && span_starts_with(span_of(flags[i].name), SPAN("requestheader-"));
    raw.upstream_given = flag_was_given(&line, "upstream");

    struct error error;
    if (validate(options, &raw, &error))
        return true;
    *exit_code = usage_error(command, "%s", error.text);
    return false;
}

void serve_options_warn(const struct serve_options *options)
{
    const struct gate_options *gate = &options->gate;
    if (gate->upstream_skip_verification)
        log_warning(
            "--upstream-insecure-skip-verify: whoever answers in the upstream's place gets the gate's credential");
    if (gate->shape == SHAPE_OBSERVER)
        log_warning(
            "--observe-only: the kubelet's own rules apply, under which get nodes/proxy runs commands");
    if (gate->legacy_nodes_proxy)
        log_warning(
            "--legacy-nodes-proxy: nodes/proxy is honoured; kubelet-gate audit report shows who still needs it");
    if (gate->secure_listener && !gate->serving.cert_file)
        log_warning("no --tls-cert-file: callers cannot verify the self-signed certificate");
    if (gate->memory_limit < LEAST_MEMORY_LIMIT)
        log_warning(
            "--memory-limit: under load the gate may need %zuMi, which is the least that it can keep to",
            LEAST_MEMORY_LIMIT / MIB);
    if (!options->sandbox)
        log_warning("--sandbox=false: the process is not confined");
}
