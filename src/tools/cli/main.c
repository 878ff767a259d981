// kubelet-gate-tools: what a person runs.
#include "lib/cli/program.h"
#include "tools/cli/commands.h"

#define OWN(name, summary, run) {name, summary, run},

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        TOOL_COMMANDS(OWN) // each with its comma
        {"version", "Print the version", command_version},
    };
    static const struct program program = {"kubelet-gate-tools",
                                           "Read the rights, audit logs and recordings of kubelet-gate.",
                                           commands, COUNT_OF(commands), NULL};
    return program_run(&program, argc, argv);
}
