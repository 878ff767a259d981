// kubelet-gate enroll: the flags and the life of the process that runs the node accounts' controller. It owns
// the controller, its connection to the API server and the admin listener.
#include "gate/admin/admin.h"
#include "gate/cli/commands.h"
#include "gate/enroll/controller.h"
#include "gate/enroll/objects.h"
#include "gate/enroll/retirement.h"
#include "gate/sandbox/sandbox.h"
#include "lib/base/log.h"
#include "lib/cli/flags.h"
#include "lib/kube/cluster.h"
#include "lib/net/listener.h"
#include "lib/net/loop.h"
#include "lib/policy/path.h"

#include <signal.h>

#define FILE_POLL_INTERVAL SECOND

struct enrollment {
    struct controller_options options;
    struct retirement_options old_role;
    const char *kubeconfig, *admin_text;
    struct address admin_address;
    bool sandboxed;

    struct controller *controller;
    struct retirement *retirement; // or NULL
    struct admin *admin;
    struct timer *file_poll;
    uv_signal_t signals[3];
    struct sandbox sandbox;
    struct error error;
};

static bool validate(struct enrollment *self, struct error *error)
{
    const struct controller_options *options = &self->options;
    if (!is_dns_label(span_of(options->namespace)))
        return fail(error, "--namespace: name the namespace that holds the node accounts");
    if (options->rights.count == 0)
        return fail(error, "--rights: give what an account may do at its node, such as \"get nodes/proxy\"");
    for (size_t i = 0; i < options->rights.count; i++)
        if (!right_is_valid(span_of(options->rights.items[i])))
            return fail(error, "--rights: \"%s\" is not of the form VERB nodes/SUBRESOURCE",
                        options->rights.items[i]);
    for (size_t i = 0; i < options->gate_labels.count; i++)
        if (!strchr(options->gate_labels.items[i], '='))
            return fail(error, "--gate-node-labels: \"%s\" is not of the form KEY=VALUE",
                        options->gate_labels.items[i]);
    const struct retirement_options *old = &self->old_role;
    if ((old->role || old->pod_namespace || old->pod_selector) &&
        !(is_dns_subdomain(span_of(old->role)) && is_dns_label(span_of(old->pod_namespace)) &&
          old->pod_selector))
        return fail(
            error,
            "--retire-role, --retire-pod-namespace and --retire-pod-selector go together, with valid names");
    if (self->admin_text && !address_parse(self->admin_text, &self->admin_address, error))
        return fail_in(error, "--admin-listen-address");
    return self->admin_address.any.sa_family != AF_UNIX ||
           fail(error, "--admin-listen-address: give IP:PORT");
}

static void on_stop_signal(uv_signal_t *handle, int number)
{
    (void)handle, (void)number;
    loop_stop();
}

static void on_hangup(uv_signal_t *handle, int number)
{
    (void)handle, (void)number;
    watch_reload_all();
}

static void poll_files(void *context)
{
    struct enrollment *self = context;
    watch_poll_all();
    timer_start(self->file_poll, FILE_POLL_INTERVAL);
}

static const char *why_unready(void *context)
{
    return controller_why_unready(((struct enrollment *)context)->controller);
}

static void write_metrics(void *context, struct buf *out)
{
    controller_write_metrics(((struct enrollment *)context)->controller, out);
    watch_write_metrics(out);
}

static bool allow_watched_file(void *context, const char *path)
{
    struct enrollment *self = context;
    return sandbox_allow_reading(&self->sandbox, path, &self->error);
}

// Files and sockets first, then the sandbox, and only then threads and connections.
static bool start(struct enrollment *self)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    struct error *error = &self->error;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (uv_signal_init(loop_get(), &self->signals[i]) != 0)
            return fail(error, "cannot handle signals; check the limit on open files");
        uv_signal_start(&self->signals[i], numbers[i] == SIGHUP ? on_hangup : on_stop_signal, numbers[i]);
    }
    if (!(self->options.api = remote_new("api_server", describe_api_server, self->kubeconfig, error)))
        return fail_in(error, "--kubeconfig");
    int admin_fd = self->admin_text ? listener_bind(&self->admin_address, 0, error) : -1;
    if (self->admin_text && admin_fd < 0)
        return fail_in(error, "--admin-listen-address %s", self->admin_text);
    if (self->sandboxed &&
        !(sandbox_open(&self->sandbox, error) && watch_each_path(allow_watched_file, self) &&
          sandbox_enter(&self->sandbox, error)))
        return fail_in(error, "--sandbox (set it to false to run unconfined)");

    self->old_role.api = self->options.api;
    self->old_role.interval = self->options.check_interval;
    if (!(self->controller = controller_new(&self->options)) ||
        (self->old_role.role && !(self->retirement = retirement_new(&self->old_role))) ||
        !(self->file_poll = timer_new(poll_files, self)))
        return fail_memory(error);
    timer_start(self->file_poll, FILE_POLL_INTERVAL);
    if (admin_fd >= 0) {
        char ip[INET6_ADDRSTRLEN];
        if (!(self->admin =
                  admin_start(admin_fd, &(struct admin_hooks){why_unready, write_metrics, self}, error)))
            return fail_in(error, "--admin-listen-address");
        address_format_ip(&self->admin_address, ip);
        log_info("admin listener on [%s]:%u", ip, address_port(&self->admin_address));
    }
    if (!self->sandboxed)
        log_warning("--sandbox=false: the process is not confined");
    log_info("kubelet-gate %s is enrolling nodes in %s", KUBELET_GATE_VERSION, self->options.namespace);
    return true;
}

static int run(struct enrollment *self)
{
    if ((self->sandboxed && !sandbox_refuse_io_uring(&self->error)) || !loop_init(&self->error))
        return report_failure(&self->error);
    bool started = start(self);
    if (started)
        loop_run();
    admin_stop(self->admin);
    timer_free(self->file_poll);
    retirement_free(self->retirement);
    controller_free(self->controller);
    remote_free(self->options.api);
    loop_close();
    return started ? EXIT_OK : report_failure(&self->error);
}

int command_enroll(int argc, char **argv)
{
    static struct enrollment self;
    struct controller_options *options = &self.options;
    // clang-format off
    struct flag flags[] = {
        {"namespace", &options->namespace, "NAMESPACE", NULL,
         "Where the accounts are kept. It must hold nothing else.", .kind = FLAG_STRING},
        {"rights", &options->rights, "RIGHTS", NULL,
         "What each account may do at its own node, such as \"get nodes/proxy,create nodes/proxy\".", .kind = FLAG_LIST},
        {"gate-node-labels", &options->gate_labels, "LABELS", NULL,
         "The KEY=VALUE labels of the nodes that should have a gate, for the metrics. Every node is enrolled.",
         .kind = FLAG_LIST},
        {"check-interval", &options->check_interval, "DURATION", "10s",
         "How often to verify the admission policies while there is nothing to write.",
         .kind = FLAG_DURATION, .positive = true},
        {"retire-role", &self.old_role.role, "NAME", NULL,
         "A ClusterRole to delete, with its binding of the same name, once no gate from before the accounts is left.",
         .kind = FLAG_STRING},
        {"retire-pod-namespace", &self.old_role.pod_namespace, "NAMESPACE", NULL,
         "Where those gates' pods are.", .kind = FLAG_STRING},
        {"retire-pod-selector", &self.old_role.pod_selector, "SELECTOR", NULL,
         "The label selector of those pods.", .kind = FLAG_STRING},
        {"kubeconfig", &self.kubeconfig, "FILE", NULL,
         "How to reach the API server. Unless given, the pod's service account.", .kind = FLAG_STRING},
        {"admin-listen-address", &self.admin_text, "ADDRESS", "127.0.0.1:10271",
         "For /livez, /readyz and /metrics, in plain HTTP; an empty value turns it off.", .kind = FLAG_STRING},
        {"sandbox", &self.sandboxed, NULL, "true", "Confine the process with seccomp and Landlock.", .kind = FLAG_BOOL},
    };
    // clang-format on
    struct command_line line = {
        .name = "enroll",
        .description = "Keep a service account for each node, with a role that is limited to that node.\n"
                       "Grants nothing unless the chart's two admission policies are in force.\n",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
    };
    int exit_code = EXIT_OK;
    if (flags_parse(&line, argc, argv, &exit_code))
        exit_code = validate(&self, &self.error) ? run(&self) : usage_error(line.name, "%s", self.error.text);
    arena_free(&line.arena);
    return exit_code;
}
