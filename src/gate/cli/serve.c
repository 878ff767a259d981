#include "gate/cli/serve.h"

#include "gate/admin/admin.h"
#include "gate/cli/commands.h"
#include "gate/inline/steered.h"
#include "gate/proxy/exchange.h"
#include "gate/proxy/gate_metrics.h"
#include "gate/sandbox/sandbox.h"
#include "gate/upstream/first_contact.h"
#include "lib/base/log.h"
#include "lib/net/listener.h"

#include <malloc.h>
#include <signal.h>

#define UPKEEP_INTERVAL SECOND
#define UNTRIMMED_LIMIT (3 * MIB)
#define TRIM_SLACK MIB

// SIGTERM or SIGINT moves it one stage on, and so does the end of a stage's time. UNREADY is skipped without
// --shutdown-delay-duration, and DRAINING also ends with the last connection.
enum stage {
    SERVING,
    UNREADY,
    DRAINING,
    STOPPING,
};

struct process {
    struct serve_options options;
    struct gate *gate;
    struct node_account *node_account;   // or NULL
    struct first_contact *first_contact; // or NULL
    struct exchanges exchanges;
    struct steered *steered; // or NULL
    bool has_second_pair;    // of ports
    struct server *server;
    struct server_options probe_options;
    struct server *probe_server; // or NULL
    struct admin *admin;
    struct timer *upkeep, *next_stage;
    uv_signal_t signals[3];
    enum stage stage;
};

static void stop_loop(void *context)
{
    (void)context;
    loop_stop();
}

static void enter_next_stage(void *context)
{
    struct process *process = context;
    const struct serve_options *options = &process->options;
    if (process->stage == SERVING && options->shutdown_delay > 0) {
        process->stage = UNREADY;
        timer_start(process->next_stage, options->shutdown_delay);
    } else if (process->stage != DRAINING) {
        process->stage = DRAINING;
        timer_start(process->next_stage, options->shutdown_timeout);
        server_drain(process->server, stop_loop, NULL);
    } else {
        loop_stop();
    }
}

// An inline gate lets go of its ports, which the next upgrade needs, while its sessions may run on.
static void stop_steered(void *context, bool replaced)
{
    struct process *process = context;
    admin_stop(process->admin);
    process->admin = NULL;
    if (replaced)
        process->options.shutdown_timeout = process->options.drain;
    enter_next_stage(process);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct process *process = handle->data;
    // The handlers stay to the end, so that a late signal cannot cut the last events off.
    if (process->stage == STOPPING)
        return;
    if (number == SIGHUP) {
        audit_reopen(process->gate->audit);
        watch_reload_all();
        node_account_renew(process->node_account);
        return;
    }
    if (process->stage == SERVING)
        log_info("shutting down");
    if (process->stage == SERVING && process->steered)
        steered_leave(process->steered);
    else
        enter_next_stage(process);
}

static void do_upkeep(void *context)
{
    struct process *process = context;
    watch_poll_all();
    // Handshakes leave holes between long-lived connections, which the C library would keep for ever.
    // A few are left, since taking pages back for each scrape is dear.
    if (mallinfo2().fordblks > UNTRIMMED_LIMIT)
        malloc_trim(TRIM_SLACK);
    timer_start(process->upkeep, UPKEEP_INTERVAL);
}

static const char *why_unready(void *context)
{
    const struct process *process = context;
    const struct kubelets *kubelets = process->gate->sources.kubelets;
    const char *without_account = node_account_why_unready(process->node_account);
    if (process->stage != SERVING)
        return "shutting down";
    const struct front_proxy_trust *front_proxy = &process->gate->serving.client_trust.front_proxy;
    if (front_proxy->is_expected && !front_proxy->store)
        return "reading the front proxy's settings from kube-system/extension-apiserver-authentication";
    const char *problem = without_account ? without_account : kubelets->ops->why_unready(kubelets);
    return problem ? problem : first_contact_why_unready(process->first_contact);
}

static void write_metrics(void *context, struct buf *out)
{
    const struct process *process = context;
    metrics_write_family(out, "build_info", "gauge", "Always 1, with the version as a label.");
    metrics_write_sample(out, "build_info", 1, "version=\"%s\"", KUBELET_GATE_VERSION);
    server_write_metrics(process->server, out);
    gate_write_metrics(process->gate, out);
    steered_write_metrics(process->steered, out);
    node_account_write_metrics(process->node_account, out);
}

// Leaves `fd` at -1 for a listener that is off.
static bool bind_listener(struct listen_option *option, unsigned mode, int *fd, struct error *error)
{
    *fd = option->text ? listener_bind(&option->address, mode, error) : -1;
    return !option->text || *fd >= 0 || fail_in(error, "%s %s", option->flag, option->text);
}

static void take_call(void *context, struct call *call)
{
    struct process *process = context;
    if (process->steered)
        steered_take_call(process->steered, call);
    else
        exchanges_take_call(&process->exchanges, call);
}

static bool meet_steer(struct process *process, struct error *error)
{
    const struct serve_options *options = &process->options;
    const struct steered_options steered = {
        .dir = options->gate.steer_dir,
        .gate = process->gate,
        .exchanges = &process->exchanges,
        .has_second_pair = process->has_second_pair,
        .why_unready = why_unready,
        .may_stop = stop_steered,
        .context = process,
    };
    return !steered.dir || (process->steered = steered_new(&steered, error)) || fail_in(error, "--steer-dir");
}

static bool listen_for_callers(struct process *process, struct error *error)
{
    struct serve_options *options = &process->options;
    int fd;
    exchanges_init(&process->exchanges, process->gate);
    options->server.take_call = take_call;
    options->server.context = process;
    if (!(process->server = server_new(&options->server)))
        return fail_memory(error);
    if (!bind_listener(&options->secure, 0, &fd, error))
        return false;
    if (fd >= 0 && !server_listen_secure(process->server, fd, &process->gate->serving.context))
        return fail_memory(error);
    if (!bind_listener(&options->local, options->local_socket_mode, &fd, error))
        return false;
    return fd < 0 || server_listen_local(process->server, fd) || fail_memory(error);
}

static void answer_probe(void *context, struct call *call)
{
    (void)context;
    bool is_healthz = call->request.refusal.outcome == OUTCOME_OK && span_is(call->request.path, "/healthz");
    struct span body = is_healthz ? SPAN("ok") : SPAN("This port serves only /healthz\n");
    struct head response = ANSWER_HEAD(is_healthz ? 200 : 404, (int64_t)body.len);
    call_respond(call, &response);
    call_write(call, body);
    call_end(call, true);
}

static bool listen_for_probes(struct process *process, struct error *error)
{
    int fd;
    process->probe_options = process->options.server;
    process->probe_options.take_call = answer_probe;
    if (process->options.probe.text && !(process->probe_server = server_new(&process->probe_options)))
        return fail_memory(error);
    return bind_listener(&process->options.probe, 0, &fd, error) &&
           (fd < 0 || server_listen_secure(process->probe_server, fd, &process->gate->serving.context) ||
            fail_memory(error));
}

static bool handle_signals(struct process *process, struct error *error)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    // With this, a file size limit is a failed write like any other.
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (uv_signal_init(loop_get(), &process->signals[i]) != 0)
            return fail(error, "cannot handle signals; check the limit on open files");
        process->signals[i].data = process;
        uv_signal_start(&process->signals[i], on_signal, numbers[i]);
    }
    return true;
}

struct confinement {
    struct sandbox sandbox;
    struct error *error;
};

static bool allow_watched_file(void *context, const char *path)
{
    struct confinement *confinement = context;
    return sandbox_allow_reading(&confinement->sandbox, path, confinement->error);
}

static bool confine(const struct process *process, struct error *error)
{
    struct confinement confinement = {.error = error};
    const char *audit_log = audit_log_file(process->gate->audit);
    const char *recordings = process->options.gate.recorder.store.folder;
    const char *sensitive_log = audit_sensitive_log_file(process->gate->audit);
    return (sandbox_open(&confinement.sandbox, error) && watch_each_path(allow_watched_file, &confinement) &&
            (!audit_log || sandbox_allow_writing(&confinement.sandbox, audit_log, error)) &&
            (!recordings || sandbox_allow_writing_in(&confinement.sandbox, recordings, error)) &&
            (!sensitive_log || sandbox_allow_writing(&confinement.sandbox, sensitive_log, error)) &&
            (!process->steered || steered_allow_files(process->steered, &confinement.sandbox, error)) &&
            sandbox_enter(&confinement.sandbox, error)) ||
           fail_in(error, "--sandbox (set it to false to run unconfined)");
}

static void announce(const char *what, const struct listen_option *option)
{
    char ip[INET6_ADDRSTRLEN];
    address_format_ip(&option->address, ip);
    if (option->text && !ip[0])
        log_info("%s listener on %s", what, option->text);
    else if (option->text)
        log_info("%s listener on [%s]:%u", what, ip, address_port(&option->address));
}

// Files and sockets first, then the sandbox, and only then threads and connections.
static bool start(struct process *process, struct error *error)
{
    struct serve_options *options = &process->options;
    int admin_fd;
    listener_raise_file_limit();
    if (options->gate.steer_dir) {
        steered_await_files(options->gate.steer_dir);
        process->has_second_pair = steered_choose_ports(&options->secure.address,
                                                        options->admin.text ? &options->admin.address : NULL);
    }
    if (!handle_signals(process, error) || !(process->gate = gate_new(&options->gate, error)) ||
        !listen_for_callers(process, error) || !listen_for_probes(process, error) ||
        !bind_listener(&options->admin, 0, &admin_fd, error) || !meet_steer(process, error))
        return false;
    if ((options->sandbox && !confine(process, error)) || !gate_start(process->gate, error))
        return false;
    options->node_account.api = process->gate->api;
    options->node_account.upstream = process->gate->upstream;
    if (options->node_account.namespace &&
        !(process->node_account = node_account_new(&options->node_account)))
        return fail_memory(error);
    if (options->ready_path &&
        !(process->first_contact = first_contact_new(process->gate->sources.kubelets, options->ready_path)))
        return fail_memory(error);

    process->upkeep = timer_new(do_upkeep, process);
    process->next_stage = timer_new(enter_next_stage, process);
    if (!process->upkeep || !process->next_stage)
        return fail_memory(error);
    timer_start(process->upkeep, UPKEEP_INTERVAL);
    const struct admin_hooks hooks = {why_unready, write_metrics, process};
    if (admin_fd >= 0 && !(process->admin = admin_start(admin_fd, &hooks, error)))
        return fail_in(error, "--admin-listen-address");

    serve_options_warn(options);
    announce("secure", &options->secure);
    announce("local", &options->local);
    announce("probe", &options->probe);
    announce("admin", &options->admin);
    log_info("kubelet-gate %s is serving", KUBELET_GATE_VERSION);
    return true;
}

static void stop(struct process *process)
{
    process->stage = STOPPING;
    admin_stop(process->admin);
    timer_free(process->upkeep);
    timer_free(process->next_stage);
    server_free(process->probe_server);
    server_free(process->server);
    steered_free(process->steered);
    exchanges_free(&process->exchanges);
    if (process->gate)
        gate_flush(process->gate);
    first_contact_free(process->first_contact);
    node_account_free(process->node_account);
    gate_free(process->gate);
    loop_close();
}

int serve(const struct serve_options *options)
{
    static struct process process;
    struct error error;
    int exit_code = EXIT_OK;
    process.options = *options;
    if ((options->sandbox && !sandbox_refuse_io_uring(&error)) || !loop_init(&error))
        return report_failure(&error);
    if (start(&process, &error))
        loop_run();
    else
        exit_code = report_failure(&error);
    stop(&process);
    return exit_code;
}

int command_serve(int argc, char **argv)
{
    struct serve_options options = {0};
    int exit_code = EXIT_OK;
    if (serve_options_parse("serve", SERVE_DESCRIPTION, argc, argv, &options, &exit_code))
        exit_code = serve(&options);
    arena_free(&options.arena);
    return exit_code;
}
