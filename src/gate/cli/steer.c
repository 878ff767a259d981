// kubelet-gate steer: the flags, the sandbox and the life of the process that keeps the kubelet's port with
// an inline gate. Also kubelet-gate probe, by which the kubelet asks after both containers of that pod.
#include "gate/steer/steer.h"

#include "gate/cli/commands.h"
#include "gate/sandbox/sandbox.h"
#include "gate/steer/notes.h"
#include "lib/base/log.h"
#include "lib/kube/cluster.h"
#include "lib/net/loop.h"
#include "lib/net/ports.h"
#include "lib/policy/path.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define SHORTEST_LEASE (2 * SECOND)

struct steering_process {
    struct steer_options options;
    const char *kubeconfig;
    size_t kubelet_port, gate_port, admin_port;
    bool sandboxed;

    struct steer *steer;
    uv_signal_t signals[2];
    struct sandbox sandbox;
    struct error error;
};

static bool validate(struct steering_process *self, struct error *error)
{
    struct steer_options *options = &self->options;
    const struct own_pod *pod = &options->pod;
    if (!options->dir || !options->node_dir || !options->disk_dir)
        return fail(error, "give --steer-dir, --node-dir and --disk-dir");
    if (!is_dns_label(span_of(pod->namespace)) || !is_dns_subdomain(span_of(pod->name)) ||
        !is_dns_subdomain(span_of(pod->node)) || !pod->selector)
        return fail(error,
                    "--namespace, --pod, --node-name and --selector: describe the pod that steer runs in");
    if (self->kubelet_port > UINT16_MAX ||
        MAX(self->gate_port, self->admin_port) > UINT16_MAX - SECOND_PAIR_OFFSET ||
        self->kubelet_port == self->admin_port)
        return fail(error, "--kubelet-port, --gate-port and --admin-port: give different ports");
    if (options->lease > 0 && options->lease < SHORTEST_LEASE)
        return fail(error, "--lease: give at least 2s, or 0 for a lease that never ends");
    if (geteuid() != 0 || getegid() == 0)
        return fail(error, "the rules know a gate by its user and group, so run it and steer as root, in a "
                           "group of their own");
    options->search.dir = options->dir;
    options->search.port = (uint16_t)self->kubelet_port;
    options->gate_port = (uint16_t)self->gate_port;
    options->admin_port = (uint16_t)self->admin_port;
    return true;
}

static void on_stop_signal(uv_signal_t *handle, int number)
{
    (void)number;
    steer_leave(((struct steering_process *)handle->data)->steer);
    loop_stop();
}

static bool allow_watched_file(void *context, const char *path)
{
    struct steering_process *self = context;
    return sandbox_allow_reading(&self->sandbox, path, &self->error);
}

// Most of these places are on other platforms than this one.
static bool allow_existing(struct steering_process *self, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (access(paths->items[i], F_OK) == 0 &&
            !sandbox_allow_reading_just(&self->sandbox, paths->items[i], &self->error))
            return false;
    return true;
}

static bool confine(struct steering_process *self)
{
    const struct steer_options *options = &self->options;
    struct sandbox *sandbox = &self->sandbox;
    struct error *error = &self->error;
    char own[PATH_SIZE], gates[PATH_SIZE];
    note_path(own, options->dir, STEER_FOLDER, "");
    note_path(gates, options->dir, SERVE_FOLDER, "");
    if (!ports_add(options->search.port, error) || !sandbox_open(sandbox, error))
        return false;
    sandbox->sets_firewall = true;
    return watch_each_path(allow_watched_file, self) && allow_existing(self, &options->search.key_dirs) &&
           allow_existing(self, &options->search.client_cas) &&
           (!options->search.cluster_ca ||
            sandbox_allow_reading(sandbox, options->search.cluster_ca, error)) &&
           sandbox_allow_reading_just(sandbox, gates, error) &&
           sandbox_allow_writing_in(sandbox, own, error) &&
           sandbox_allow_writing_in(sandbox, options->node_dir, error) &&
           sandbox_allow_writing_in(sandbox, options->disk_dir, error) && sandbox_enter(sandbox, error);
}

// Nothing from the network or from serve is read before the sandbox is entered.
static bool start(struct steering_process *self)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    struct error *error = &self->error;
    if (!(self->options.pod.api = remote_new("api_server", describe_api_server, self->kubeconfig, error)))
        return fail_in(error, "--kubeconfig");
    if (!(self->steer = steer_new(&self->options, error)))
        return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (uv_signal_init(loop_get(), &self->signals[i]) != 0)
            return fail(error, "cannot handle signals; check the limit on open files");
        self->signals[i].data = self;
        uv_signal_start(&self->signals[i], on_stop_signal, numbers[i]);
    }
    if (self->sandboxed && !confine(self))
        return fail_in(error, "--sandbox (set it to false to run unconfined)");
    if (!self->sandboxed)
        log_warning("--sandbox=false: the process is not confined");
    log_info("kubelet-gate %s is steering port %u", KUBELET_GATE_VERSION, self->options.search.port);
    return true;
}

static int run(struct steering_process *self)
{
    if ((self->sandboxed && !sandbox_refuse_io_uring(&self->error)) || !loop_init(&self->error))
        return report_failure(&self->error);
    bool succeeded = start(self) && steer_run(self->steer, &self->error);
    steer_free(self->steer);
    remote_free(self->options.pod.api);
    loop_close();
    return succeeded ? EXIT_OK : report_failure(&self->error);
}

int command_steer(int argc, char **argv)
{
    static struct steering_process self;
    struct steer_options *options = &self.options;
    struct kubelet_search *search = &options->search;
    // clang-format off
    struct flag flags[] = {
        {"steer-dir", &options->dir, "DIR", NULL,
         "The pod's folder, as given to serve. Only steer may write DIR/steer, and only serve DIR/serve.", .kind = FLAG_STRING},
        {"node-dir", &options->node_dir, "DIR", NULL,
         "A folder under the node's /run, which all gates of the node share.", .kind = FLAG_STRING},
        {"disk-dir", &options->disk_dir, "DIR", NULL,
         "A folder on the node's disk, which remembers through a reboot when the node was last guarded.", .kind = FLAG_STRING},
        {"namespace", &options->pod.namespace, "NAME", NULL, "The namespace of this pod.", .kind = FLAG_STRING},
        {"pod", &options->pod.name, "NAME", NULL, "The name of this pod.", .kind = FLAG_STRING},
        {"selector", &options->pod.selector, "LABELS", NULL, "Selects the pods that may replace it.", .kind = FLAG_STRING},
        {"node-name", &options->pod.node, "NAME", NULL, "Its node.", .kind = FLAG_STRING},
        {"node-ip", &search->node_ip, "IP", NULL, "Where to look for a kubelet that is not on loopback.", .kind = FLAG_STRING},
        {"kubelet-port", &self.kubelet_port, "PORT", "10250", "The port to take.", .kind = FLAG_COUNT, .positive = true},
        {"gate-port", &self.gate_port, "PORT", "10270", "The port of serve's TLS listener, as given to it.", .kind = FLAG_COUNT, .positive = true},
        {"admin-port", &self.admin_port, "PORT", "10271",
         "That of its admin listener. It always leads to the gate that has the kubelet's port.", .kind = FLAG_COUNT, .positive = true},
        {"key-dirs", &search->key_dirs, "DIRS", NULL, "Folders that may hold the kubelet's serving key.", .kind = FLAG_LIST},
        {"share-key", &search->shares_key, NULL, "true", "Give serve that key, as DIR/steer/serving.pem.", .kind = FLAG_BOOL},
        {"client-ca-files", &search->client_cas, "FILES", NULL,
         "Files that may hold the kubelet's client CA, which becomes DIR/steer/client-ca.crt.", .kind = FLAG_LIST},
        {"cluster-ca-file", &search->cluster_ca, "FILE", NULL,
         "CAs to put beside the kubelet's certificate in DIR/steer/kubelet-ca.crt.", .kind = FLAG_STRING},
        {"lease", &options->lease, "DURATION", "10m",
         "How long the port stays closed without a gate, before the kubelet gets it back; 0 is for ever.", .kind = FLAG_DURATION},
        {"drain", &options->drain, "DURATION", "1h",
         "How long an observing gate leaves connections from before it alone.", .kind = FLAG_DURATION},
        {"trial", &options->trial, "DURATION", "10s",
         "How long the API server has to come through a new gate.", .kind = FLAG_DURATION, .positive = true},
        {"kubeconfig", &self.kubeconfig, "FILE", NULL,
         "How to reach the API server. Unless given, the pod's service account.", .kind = FLAG_STRING},
        {"sandbox", &self.sandboxed, NULL, "true", "Confine the process with seccomp and Landlock.", .kind = FLAG_BOOL},
    };
    // clang-format on
    struct command_line line = {
        .name = "steer",
        .description =
            "Lead the kubelet's port to the gate in this pod, with nftables, and find the kubelet's\n"
            "certificate for it. Needs the node's network and NET_ADMIN.\n",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
    };
    int exit_code = EXIT_OK;
    if (flags_parse(&line, argc, argv, &exit_code))
        exit_code = validate(&self, &self.error) ? run(&self) : usage_error(line.name, "%s", self.error.text);
    arena_free(&line.arena);
    return exit_code;
}

static int probe(const char *dir, const char *running)
{
    struct steer_note note;
    steer_note_read(dir, &note);
    if (!note_is_fresh(dir, running ? running : STEER_FOLDER))
        error_set(&note.problem, "%s is not running", running ? running : STEER_FOLDER);
    else if (running || !note.problem.text[0])
        return EXIT_OK;
    return report_failure(&note.problem);
}

int command_probe(int argc, char **argv)
{
    const char *dir = NULL, *running = NULL;
    struct flag flags[] = {
        {"steer-dir", &dir, "DIR", NULL, "The pod's folder, as given to steer.", .kind = FLAG_STRING},
        {"running", &running, "COMMAND", NULL, "Ask only whether steer, or serve, is at work.",
         .kind = FLAG_STRING},
    };
    struct command_line line = {
        .name = "probe",
        .description =
            "Succeed if this inline pod guards its node, or else say why it does not. The kubelet runs\n"
            "this, since a port could lead to either of two gates on one node.\n",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
    };
    int exit_code = EXIT_OK;
    if (flags_parse(&line, argc, argv, &exit_code))
        exit_code = dir ? probe(dir, running) : usage_error(line.name, "give --steer-dir");
    arena_free(&line.arena);
    return exit_code;
}
