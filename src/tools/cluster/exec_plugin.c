#include "tools/cluster/exec_plugin.h"

#include "lib/base/base64.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_LIMIT MIB
#define API_V1 "client.authentication.k8s.io/v1"
#define EXIT_POLL_INTERVAL 5 // milliseconds
// The extension of a cluster that a plugin gets as spec.cluster.config.
#define CONFIG_EXTENSION "client.authentication.k8s.io/exec"
// Linux starts no program with a longer variable in its environment.
#define VARIABLE_SIZE_LIMIT (128 * KIB)

struct plugin {
    const char *api_version, *command, *install_hint;
    struct strings args;
    const struct node *env;
    bool interactive, wants_cluster;
};

static bool read_plugin(const struct kubeconfig *kubeconfig, struct arena *arena, struct plugin *plugin,
                        struct error *error)
{
    const struct node *exec = kubeconfig->exec;
    const char *mode = "IfAvailable";
    if (!node_get_string(exec, "apiVersion", &plugin->api_version, error) ||
        !node_get_string(exec, "command", &plugin->command, error) ||
        !node_get_string(exec, "installHint", &plugin->install_hint, error) ||
        !node_get_string(exec, "interactiveMode", &mode, error) ||
        !node_get_strings(exec, "args", arena, &plugin->args, error) ||
        !node_get_list(exec, "env", &plugin->env, error) ||
        !node_get_loose_bool(exec, "provideClusterInfo", &plugin->wants_cluster, error))
        return false;
    if (!span_is(span_of(plugin->api_version), API_V1) &&
        !span_is(span_of(plugin->api_version), API_V1 "beta1"))
        return node_fail(exec, error, "exec needs the apiVersion " API_V1 " or " API_V1 "beta1");
    if (span_of(plugin->command).len == 0)
        return node_fail(exec, error, "exec needs a command");
    if (mode[0] && strcmp(mode, "Never") != 0 && strcmp(mode, "IfAvailable") != 0 &&
        strcmp(mode, "Always") != 0)
        return node_fail(exec, error, "interactiveMode must be Never, IfAvailable or Always");
    plugin->interactive = strcmp(mode, "Never") != 0 && isatty(STDIN_FILENO);
    if (!plugin->interactive && strcmp(mode, "Always") == 0)
        return node_fail(exec, error, "this credential plugin needs a terminal on standard input");
    if (strchr(plugin->command, '/'))
        plugin->command = kubeconfig_resolve_path(kubeconfig->exec_file, plugin->command, arena);
    return plugin->command || fail_memory(error);
}

// False if YAML does not read `text` as a number.
static bool write_number(struct buf *out, const char *text)
{
    char *end;
    errno = 0;
    long long whole = strtoll(text, &end, 0);
    if (end != text && !*end && errno == 0) {
        buf_printf(out, "%lld", whole);
        return true;
    }
    double real = strtod(text, &end);
    if (end == text || *end || !isfinite(real) || strpbrk(text, "xX"))
        return false;
    buf_printf(out, "%.17g", real);
    return true;
}

// Stops early at VARIABLE_SIZE_LIMIT, since aliases can make a small file very large.
// NOLINTNEXTLINE(misc-no-recursion): bounded by the document's limits on depth and anchors
static void write_as_json(struct buf *out, const struct node *node)
{
    bool truth, is_map = node->kind == NODE_MAP;
    if (node->kind == NODE_NULL) {
        buf_add_text(out, "null");
    } else if (node_is_loose_bool(node, &truth)) {
        buf_add_text(out, truth ? "true" : "false");
    } else if (node->kind == NODE_SCALAR) {
        if (!node->is_plain || !write_number(out, node->text))
            json_write_string(out, span_of(node->text));
    } else {
        buf_add_char(out, is_map ? '{' : '[');
        for (size_t i = 0; i < node->count && out->len < VARIABLE_SIZE_LIMIT; i++) {
            buf_add_text(out, i > 0 ? "," : "");
            if (is_map) {
                json_write_string(out, span_of(node->items[i++]->text));
                buf_add_char(out, ':');
            }
            write_as_json(out, node->items[i]);
        }
        buf_add_char(out, is_map ? '}' : ']');
    }
}

static bool write_config(struct buf *out, const struct node *cluster, struct error *error)
{
    const struct node *extensions = NULL;
    if (!node_get_list(cluster, "extensions", &extensions, error))
        return false;
    for (size_t i = 0; extensions && i < extensions->count; i++) {
        const struct node *name = node_get(extensions->items[i], "name");
        const struct node *config = node_get(extensions->items[i], "extension");
        if (!config || !name || !span_is(span_of(name->text), CONFIG_EXTENSION))
            continue;
        buf_add_text(out, ",\"config\":");
        write_as_json(out, config);
        return out->len < VARIABLE_SIZE_LIMIT ||
               node_fail(config, error, "this extension is larger than %zu KiB", VARIABLE_SIZE_LIMIT / KIB);
    }
    return true;
}

static bool write_cluster(struct buf *out, const struct kubeconfig *kubeconfig, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    const struct remote_config *remote = &kubeconfig->remote;
    const char *server = NULL;
    bool disable_compression = false;
    if (!node_get_string(kubeconfig->cluster, "server", &server, error) ||
        !node_get_loose_bool(kubeconfig->cluster, "disable-compression", &disable_compression, error))
        return false;
    buf_add_text(out, ",\"cluster\":{");
    json_write_member(out, "server", span_of(server));
    json_write_member(out, "tls-server-name", span_of(remote->server_name));
    buf_add_text(out, remote->skip_verification ? ",\"insecure-skip-tls-verify\":true" : "");
    buf_add_text(out, disable_compression ? ",\"disable-compression\":true" : "");
    if (!write_config(out, kubeconfig->cluster, error))
        return false;

    if (remote->ca.path && !file_read(remote->ca.path, NULL, &text, error))
        return false;
    AUTO_BUF struct buf encoded = {0};
    base64_write(&encoded, remote->ca.path ? buf_span(&text) : remote->ca.text);
    if (encoded.failed)
        return fail_memory(error);
    json_write_member(out, "certificate-authority-data", buf_span(&encoded));
    buf_add_char(out, '}');
    return true;
}

// A later setting of a name replaces an earlier one.
static bool set_variable(struct strings *env, struct buf *setting, struct arena *arena)
{
    struct span value = buf_span(setting), name = span_cut(&value, '=');
    size_t i = 0;
    while (i < env->count &&
           !span_starts_with(span_of(env->items[i]), span_head(buf_span(setting), name.len + 1)))
        i++;
    env->count = MAX(env->count, i + 1);
    return !setting->failed && (env->items[i] = arena_string(arena, buf_span(setting))) != NULL;
}

static bool make_environment(const struct plugin *plugin, const struct kubeconfig *kubeconfig,
                             struct arena *arena, struct strings *env, struct error *error)
{
    AUTO_BUF struct buf setting = {.secret = true};
    size_t added = plugin->env ? plugin->env->count : 0;
    while (environ[env->count])
        env->count++;
    // Two more, for KUBERNETES_EXEC_INFO and the closing NULL.
    if (!(env->items = arena_alloc(arena, env->count + added + 2, sizeof(char *))))
        return fail_memory(error);
    memcpy(env->items, environ, env->count * sizeof(char *));
    for (size_t i = 0; i < added; i++, buf_clear(&setting)) {
        const char *name = "", *value = "";
        if (!node_get_string(plugin->env->items[i], "name", &name, error) ||
            !node_get_string(plugin->env->items[i], "value", &value, error))
            return false;
        if (!name[0])
            return node_fail(plugin->env->items[i], error, "each entry of env needs a name");
        buf_printf(&setting, "%s=%s", name, value);
        if (!set_variable(env, &setting, arena))
            return fail_memory(error);
    }
    buf_printf(
        &setting,
        "KUBERNETES_EXEC_INFO={\"kind\":\"ExecCredential\",\"apiVersion\":\"%s\",\"spec\":{\"interactive\":%s",
        plugin->api_version, plugin->interactive ? "true" : "false");
    if (plugin->wants_cluster && !write_cluster(&setting, kubeconfig, error))
        return false;
    buf_add_text(&setting, "}}");
    return set_variable(env, &setting, arena) || fail_memory(error);
}

// Returns 0 or an errno. Its standard error is ours, so that the user sees a prompt or a complaint.
static int spawn(const struct plugin *plugin, const struct strings *env, int output, struct arena *arena,
                 pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    const char **argv = arena_alloc(arena, plugin->args.count + 2, sizeof(char *));
    if (!argv || posix_spawn_file_actions_init(&actions) != 0)
        return ENOMEM;
    for (size_t i = 0; i <= plugin->args.count; i++)
        argv[i] = i == 0 ? plugin->command : plugin->args.items[i - 1];
    int result = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (result == 0 && !plugin->interactive)
        result = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (result == 0)
        result = posix_spawnp(pid, plugin->command, &actions, NULL, (char *const *)argv,
                              (char *const *)env->items);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

// Waits for the process rather than for the end of its output, which a browser that it started may keep open.
static bool collect_output(pid_t pid, int input, int64_t timeout, struct buf *output, struct error *error)
{
    int64_t deadline = clock_monotonic_micros() + timeout * 1000;
    int status = 0;
    for (bool exited = false; !exited;) {
        exited = waitpid(pid, &status, WNOHANG) != 0;
        for (ssize_t len = 1; len > 0 && output->len <= OUTPUT_LIMIT && buf_reserve(output, 4 * KIB);) {
            len = read(input, output->data + output->len, 4 * KIB);
            output->len += len > 0 ? (size_t)len : 0;
        }
        if (!exited && (output->len > OUTPUT_LIMIT || clock_monotonic_micros() > deadline)) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, 0);
            return fail(error, "%s",
                        output->len > OUTPUT_LIMIT ? "it printed more than 1 MiB" : "it did not end in time");
        }
        poll(NULL, 0, exited ? 0 : EXIT_POLL_INTERVAL);
    }
    if (WIFSIGNALED(status))
        return fail(error, "it was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || fail(error, "it failed with exit code %d", WEXITSTATUS(status));
}

static bool run(const struct plugin *plugin, const struct strings *env, int64_t timeout, struct arena *arena,
                struct buf *output, struct error *error)
{
    int ends[2];
    pid_t pid = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(error, "%s", strerror(errno));
    int problem = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 ? spawn(plugin, env, ends[1], arena, &pid) : errno;
    close(ends[1]);
    struct span hint = span_trim(span_of(problem == ENOENT ? plugin->install_hint : NULL));
    bool ok = problem == 0 ? collect_output(pid, ends[0], timeout, output, error)
                           : fail(error, "cannot run it: %s%s%.*s", strerror(problem),
                                  hint.len > 0 ? ". " : "", SPAN_ARG(hint));
    close(ends[0]);
    // A hint is often several lines, and an error is one.
    for (char *newline; !ok && (newline = strchr(error->text, '\n'));)
        *newline = ' ';
    return ok;
}

static bool take_source(const cJSON *status, const char *name, struct arena *arena,
                        struct file_or_text *source)
{
    struct span text = span_of(json_get_string(status, name));
    *source = (struct file_or_text){.text = {arena_string(arena, text), text.len},
                                    .origin = "the plugin's credential"};
    return source->text.ptr != NULL;
}

// No error quotes the output, which may hold a credential.
static bool read_credential(const struct plugin *plugin, struct span output, struct arena *arena,
                            struct remote_config *remote, struct error *error)
{
    AUTO_JSON cJSON *credential = json_parse(output);
    const cJSON *status = json_get_object(credential, "status");
    if (!json_string_is(credential, "kind", "ExecCredential") ||
        !json_string_is(credential, "apiVersion", plugin->api_version))
        return fail(error, "it did not print an ExecCredential of %s as JSON", plugin->api_version);
    if (!take_source(status, "token", arena, &remote->token) ||
        !take_source(status, "clientCertificateData", arena, &remote->certificate) ||
        !take_source(status, "clientKeyData", arena, &remote->key))
        return fail_memory(error);
    bool has_certificate = file_or_text_is_set(&remote->certificate);
    return (has_certificate == file_or_text_is_set(&remote->key) &&
            (has_certificate || file_or_text_is_set(&remote->token))) ||
           fail(error, "it gave neither a token nor a certificate with its key");
}

bool exec_plugin_run(struct kubeconfig *kubeconfig, int64_t timeout, struct arena *arena, struct error *error)
{
    struct plugin plugin = {0};
    struct strings env = {0};
    AUTO_BUF struct buf output = {.secret = true};
    if (!read_plugin(kubeconfig, arena, &plugin, error) ||
        !make_environment(&plugin, kubeconfig, arena, &env, error))
        return fail_in(error, "%s", kubeconfig->exec_file);
    return (run(&plugin, &env, timeout, arena, &output, error) &&
            read_credential(&plugin, buf_span(&output), arena, &kubeconfig->remote, error)) ||
           fail_in(error, "the credential plugin %s", plugin.command);
}
