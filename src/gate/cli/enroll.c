// kubelet-gate enroll: the flags of the node accounts' controller, and its connection to the API server.
#include "gate/cli/commands.h"
#include "gate/cli/daemon.h"
#include "gate/enroll/controller.h"
#include "gate/enroll/objects.h"
#include "gate/enroll/retirement.h"
#include "lib/base/log.h"
#include "lib/cli/flags.h"
#include "lib/kube/cluster.h"
#include "lib/policy/path.h"

struct enrollment {
    struct controller_options options;
    struct retirement_options old_role;
    const char *kubeconfig;
    struct daemon daemon;
    struct controller *controller;
    struct retirement *retirement; // or NULL
};

static bool validate(void *context, struct error *error)
{
    struct enrollment *self = context;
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
    if ((old->role || old->pod_namespace || old->pod_account || old->pod_selector) &&
        !(is_dns_subdomain(span_of(old->role)) && is_dns_label(span_of(old->pod_namespace)) &&
          is_dns_subdomain(span_of(old->pod_account)) && old->pod_selector))
        return fail(error, "the four --retire flags go together, with valid names");
    return true;
}

static const char *why_unready(void *context)
{
    return controller_why_unready(((struct enrollment *)context)->controller);
}

static void write_metrics(void *context, struct buf *out)
{
    controller_write_metrics(((struct enrollment *)context)->controller, out);
    retirement_write_metrics(((struct enrollment *)context)->retirement, out);
    watch_write_metrics(out);
}

static bool prepare(void *context, struct error *error)
{
    struct enrollment *self = context;
    self->options.api = remote_new("api_server", describe_api_server, self->kubeconfig, error);
    return self->options.api || fail_in(error, "--kubeconfig");
}

static bool start(void *context, struct error *error)
{
    struct enrollment *self = context;
    self->old_role.api = self->options.api;
    self->old_role.interval = self->options.check_interval;
    if (!(self->controller = controller_new(&self->options)) ||
        (self->old_role.role && !(self->retirement = retirement_new(&self->old_role))))
        return fail_memory(error);
    log_info("kubelet-gate %s is enrolling nodes in %s", KUBELET_GATE_VERSION, self->options.namespace);
    return true;
}

static void stop(void *context)
{
    struct enrollment *self = context;
    retirement_free(self->retirement);
    controller_free(self->controller);
    remote_free(self->options.api);
}

int command_enroll(int argc, char **argv)
{
    static struct enrollment self = {.daemon = {.hooks = {why_unready, write_metrics, &self},
                                                .validate = validate,
                                                .prepare = prepare,
                                                .start = start,
                                                .stop = stop}};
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
        {"retire-pod-account", &self.old_role.pod_account, "NAME", NULL,
         "The service account of those pods.", .kind = FLAG_STRING},
        {"retire-pod-selector", &self.old_role.pod_selector, "SELECTOR", NULL,
         "The label selector of those pods.", .kind = FLAG_STRING},
        {"kubeconfig", &self.kubeconfig, "FILE", NULL,
         "How to reach the API server. Unless given, the pod's service account.", .kind = FLAG_STRING},
        DAEMON_FLAGS(self.daemon),
    };
    // clang-format on
    struct command_line line = {
        .name = "enroll",
        .description = "Keep a service account for each node, with a role that is limited to that node.\n"
                       "Grants nothing unless the chart's two admission policies are in force.\n",
        .flags = flags,
        .flag_count = COUNT_OF(flags),
    };
    return daemon_main(&self.daemon, &line, argc, argv);
}
