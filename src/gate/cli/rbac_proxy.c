// Takes kube-rbac-proxy's command line, and turns it into serve's options and a policy. A flag that is not in
// the table below goes to serve, which covers those that share a name.
#include "gate/cli/commands.h"
#include "gate/cli/rbac_proxy_policy.h"
#include "gate/cli/serve.h"
#include "gate/proxy/memory_plan.h"
#include "lib/base/log.h"
#include "lib/base/quantity.h"

#include <stdlib.h>

#define GLOB_LIMIT 256

enum treatment {
    IGNORED,
    REFUSED, // unless its value is empty or false
    CONFIG_FILE,
    ALLOW_PATHS,
    IGNORE_PATHS,
    PROBE_PORT,
    UPSTREAM,
    LISTEN_ADDRESS,
    PASSED_UNLESS_EMPTY,
    NAMES_CALLER,
    USER_HEADER,
    GROUPS_HEADER,
    GROUPS_SEPARATOR,
    BODY_LIMIT,
};

// A name that ends in a dash stands for all that begin with it.
static const struct known_flags {
    const char *names;
    enum treatment treatment;
    bool is_switch;
    const char *instead;
} known[] = {
    {"logtostderr alsologtostderr add-dir-header skip-headers skip-log-headers one-output", IGNORED, true,
     NULL},
    {"v vmodule stderrthreshold log- logging-format kube-api-qps kube-api-burst tls-reload-interval http2-max-size",
     IGNORED, false, NULL},
    {"insecure-listen-address", REFUSED, false,
     "tokens would travel in plain text; use --secure-listen-address"},
    {"oidc-", REFUSED, false,
     "have the API server accept those tokens, since the gate asks it about every token"},
    {"auth-header-fields-enabled", NAMES_CALLER, true, NULL},
    {"auth-header-user-field-name", USER_HEADER, false, NULL},
    {"auth-header-groups-field-name", GROUPS_HEADER, false, NULL},
    {"auth-header-groups-field-separator", GROUPS_SEPARATOR, false, NULL},
    {"max-request-body-size", BODY_LIMIT, false, NULL}, // ours
    {"upstream-force-h2c", REFUSED, true, "the upstream must speak HTTP/1.1"},
    {"config-file", CONFIG_FILE, false, NULL},
    {"allow-paths", ALLOW_PATHS, false, NULL},
    {"ignore-paths", IGNORE_PATHS, false, NULL},
    {"proxy-endpoints-port", PROBE_PORT, false, NULL},
    {"upstream", UPSTREAM, false, NULL},
    {"secure-listen-address", LISTEN_ADDRESS, false, NULL},
    {"tls-cipher-suites auth-token-audiences", PASSED_UNLESS_EMPTY, false, NULL},
};

struct translation {
    struct arena arena;
    char **arguments; // for serve
    int count;
    struct rbac_proxy_settings settings;
    uint64_t probe_port;
    size_t body_limit;
    bool has_upstream, has_listen_address;
    struct buf ignored; // their names
};

static const struct known_flags *find_flag(struct span written)
{
    // klog's flags are also written with underscores.
    char name[64];
    if (!span_to_string(written, name, sizeof name))
        return NULL;
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    for (const struct known_flags *flags = known; flags < known + COUNT_OF(known); flags++) {
        for (struct span rest = span_of(flags->names); rest.len > 0;) {
            struct span one = span_cut(&rest, ' ');
            if (span_is(one, name) ||
                (span_ends_with(one, SPAN("-")) && span_starts_with(span_of(name), one)))
                return flags;
        }
    }
    return NULL;
}

static bool pass_on(struct translation *translation, struct span name, struct span value, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "--%.*s=%.*s", SPAN_ARG(name), SPAN_ARG(value));
    char *argument = text.failed ? NULL : arena_string(&translation->arena, buf_span(&text));
    translation->arguments[translation->count++] = argument;
    return argument || fail_memory(error);
}

// Go and fnmatch read [!a] and [[:alpha:]] differently.
static bool add_globs(struct strings *globs, struct span list, struct arena *arena, struct error *error)
{
    if (!globs->items && !(globs->items = arena_alloc(arena, GLOB_LIMIT, sizeof(char *))))
        return fail_memory(error);
    while (list.len > 0) {
        struct span glob = span_cut(&list, ',');
        if (globs->count == GLOB_LIMIT || span_has(glob, '[') || span_has(glob, '"'))
            return fail(error, "give at most %d paths, with no other pattern than * and ?, and no quotes",
                        GLOB_LIMIT);
        if (!(globs->items[globs->count++] = arena_string(arena, glob)))
            return fail_memory(error);
    }
    return true;
}

static bool take_upstream(struct translation *translation, const char *url, struct error *error)
{
    const char *host = strstr(url, "://");
    const char *path = host ? host + strlen("://") + strcspn(host + strlen("://"), "/?#") : NULL;
    if (!path || path[strspn(path, "/-._~%0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")])
        return fail(error, "give http://HOST:PORT or https://HOST:PORT, and at most a plain path");
    translation->has_upstream = true;
    translation->settings.upstream_path = span_of(path);
    return pass_on(translation, SPAN("upstream"), (struct span){url, (size_t)(path - url)}, error);
}

// Go listens on both IP versions when it is given the address 0.0.0.0.
static struct span as_go_listens(struct span address)
{
    struct span host, port;
    return host_port_split(address, &host, &port) && span_is(host, "0.0.0.0") && port.len > 0
               ? span_skip(address, address.len - port.len - 1)
               : address;
}

static bool take(struct translation *translation, const struct known_flags *flags, struct span name,
                 const char *value, struct error *error)
{
    struct rbac_proxy_settings *settings = &translation->settings;
    switch (flags->treatment) {
    case IGNORED:
        buf_printf(&translation->ignored, " --%.*s", SPAN_ARG(name));
        return true;
    case REFUSED:
        return !value[0] || (flags->is_switch && span_equal_fold(span_of(value), SPAN("false"))) ||
               fail(error, "it has no safe counterpart here; %s", flags->instead);
    case CONFIG_FILE:
        settings->config_file = value[0] ? value : NULL;
        return true;
    case ALLOW_PATHS:
        return add_globs(&settings->allow_paths, span_of(value), &translation->arena, error);
    case IGNORE_PATHS:
        return add_globs(&settings->ignore_paths, span_of(value), &translation->arena, error);
    case PROBE_PORT:
        return span_to_uint(span_of(value), UINT16_MAX, &translation->probe_port) ||
               fail(error, "give a port");
    case UPSTREAM:
        return take_upstream(translation, value, error);
    case NAMES_CALLER:
        return flag_parse_bool(value, &settings->names_caller, error);
    case USER_HEADER:
        settings->user_header = span_of(value);
        return true;
    case GROUPS_HEADER:
        settings->groups_header = span_of(value);
        return true;
    case GROUPS_SEPARATOR:
        settings->groups_separator = span_of(value);
        return (value[0] && !header_holds_control(span_of(value))) || fail(error, "give some plain text");
    case BODY_LIMIT:
        return (quantity_parse(value, &translation->body_limit) &&
                translation->body_limit >= REQUEST_BODY_LIMIT) ||
               fail(error, "give a size of at least 64Ki, such as 16Mi");
    case LISTEN_ADDRESS:
        translation->has_listen_address |= value[0] != '\0';
        return !value[0] || pass_on(translation, name, as_go_listens(span_of(value)), error);
    default:
        return !value[0] || pass_on(translation, name, span_of(value), error);
    }
}

static bool translate(struct translation *translation, int argc, char **argv, struct error *error)
{
    // A sidecar opens no port that it was not asked for, and usually has a limit of 40Mi.
    if (!(translation->arguments = arena_alloc(&translation->arena, (size_t)argc + 2, sizeof(char *))) ||
        !pass_on(translation, SPAN("admin-listen-address"), SPAN(""), error) ||
        !pass_on(translation, SPAN("memory-limit"), SPAN("32Mi"), error))
        return fail_memory(error);
    for (int i = 0; i < argc; i++) {
        const char *start = argv[i] + strspn(argv[i], "-"), *value = strchr(start, '=');
        struct span name = {start, strcspn(start, "=")};
        const struct known_flags *flags = start > argv[i] ? find_flag(name) : NULL;
        if (!flags) {
            translation->arguments[translation->count++] = argv[i];
            continue;
        }
        if (!value && !flags->is_switch && i + 1 == argc)
            return fail(error, "--%.*s needs a value", SPAN_ARG(name));
        value = value ? value + 1 : flags->is_switch ? "true" : argv[++i];
        if (!take(translation, flags, name, value, error))
            return fail_in(error, "--%.*s", SPAN_ARG(name));
    }
    if (translation->settings.allow_paths.count > 0 && translation->settings.ignore_paths.count > 0)
        return fail(error, "give --allow-paths or --ignore-paths, not both");
    return (translation->has_upstream && translation->has_listen_address) ||
           fail(
               error,
               "flags without a command are kube-rbac-proxy's, and need --secure-listen-address and --upstream");
}

static bool adapt_options(const struct translation *translation, struct serve_options *options,
                          struct error *error)
{
    struct gate_options *gate = &options->gate;
    if (gate->policy_file || gate->routes.count > 0 || gate->shape == SHAPE_OBSERVER || options->local.text)
        return fail(
            error,
            "--policy-file, --routes, --observe-only and --local-listen-address need the command serve");
    if (gate->upstream.secure && !gate->upstream_ca_file)
        return fail(
            error,
            "--upstream: the gate trusts no public CA, so an https:// upstream needs --upstream-ca-file");
    if (translation->body_limit > memory_plan_for(gate->memory_limit).budget / 3 * 2)
        return fail(error, "--max-request-body-size: raise --memory-limit too, by about twice as much");
    request_set_body_limit(translation->body_limit,
                           "send a body of at most --max-request-body-size, 4 MiB unless given");
    options->server.defers_large_bodies = true;
    gate->node_name = NULL; // $NODE_NAME would be a second name that the upstream's certificate may have
    if (translation->probe_port == 0)
        return true;
    char ip[INET6_ADDRSTRLEN];
    address_format_ip(&options->secure.address, ip);
    options->probe = (struct listen_option){.flag = "--proxy-endpoints-port", .text = options->secure.text};
    return address_from_ip(ip, (uint16_t)translation->probe_port, &options->probe.address) ||
           fail(error, "--proxy-endpoints-port needs an IP address in --secure-listen-address");
}

int command_as_rbac_proxy(int argc, char **argv)
{
    struct translation translation = {.settings = {.user_header = SPAN("x-remote-user"),
                                                   .groups_header = SPAN("x-remote-groups"),
                                                   .groups_separator = SPAN("|")},
                                      .body_limit = 4 * MIB};
    struct serve_options options = {0};
    struct error error;
    int exit_code = EXIT_OK;
    bool is_translated = translate(&translation, argc, argv, &error);
    bool is_parsed = is_translated && serve_options_parse("serve", SERVE_DESCRIPTION, translation.count,
                                                          translation.arguments, &options, &exit_code);
    if (!is_translated || (is_parsed && !adapt_options(&translation, &options, &error))) {
        exit_code = usage_error("", "%s", error.text);
    } else if (is_parsed) {
        if (translation.ignored.len > 0)
            log_info("these flags of kube-rbac-proxy do nothing here:%s", buf_string(&translation.ignored));
        options.gate.policy = rbac_proxy_policy(&translation.settings, &error);
        exit_code = options.gate.policy ? serve(&options) : report_failure(&error);
    }
    policy_unref(options.gate.policy);
    arena_free(&options.arena);
    arena_free(&translation.arena);
    buf_free(&translation.ignored);
    return exit_code;
}
