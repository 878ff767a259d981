// kubelet-gate: what runs in the cluster.
#include "gate/cli/commands.h"
#include "lib/base/file.h"
#include "lib/cli/program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define TOOLS_NAME "kubelet-gate-tools"

static char **whole_command_line;

// Becomes the tools that lie beside this program. PATH is not searched, since it could lead to another
// version.
static int run_tools(int argc, char **argv)
{
    (void)argc, (void)argv;
    char self[PATH_MAX], tools[PATH_MAX] = TOOLS_NAME;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes this pointer as a number
    if (realpath((const char *)getauxval(AT_EXECFN), self)) {
        snprintf(tools, sizeof tools, "%.*s/" TOOLS_NAME, SPAN_ARG(file_folder(self)));
        whole_command_line[0] = tools;
        execv(tools, whole_command_line);
    }
    struct error error;
    error_set(&error,
              "%s is a command of " TOOLS_NAME ", and %s cannot be run (%s); install it beside kubelet-gate",
              whole_command_line[1], tools, strerror(errno));
    return report_failure(&error);
}

#define HANDED_OVER(name, summary, run) {name, summary, run_tools},

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"serve", "Guard a kubelet, an exporter or a cluster's kubelets", command_serve},
        {"check", "Try the flags of serve, and name the rights that the gate lacks", command_check},
        {"check-inline", "Confirm that kubectl logs and exec pass an inline gate", command_check_inline},
        {"enroll", "Keep an account for each node, with rights at that node alone", command_enroll},
        {"collect", "Name sessions, and keep the gates' evidence off their nodes", command_collect},
        {"steer", "Lead a node's kubelet port to the inline gate beside it", command_steer},
        {"probe", "Say whether an inline gate's pod guards its node", command_probe},
        TOOL_COMMANDS(HANDED_OVER) // each with its comma
        {"version", "Print the version", command_version},
    };
    static const struct program program = {"kubelet-gate",
                                           "Fine-grained rights and an audit trail for the kubelet API.",
                                           commands, COUNT_OF(commands), command_as_rbac_proxy};
    whole_command_line = argv;
    return program_run(&program, argc, argv);
}
