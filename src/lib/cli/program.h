// A program made of commands: finds the one that the command line names, or lists them.
#pragma once

#include "lib/base/compiler.h"

#include <stddef.h>

// Gets the arguments that follow the command's name, and returns the exit code.
typedef int command_fn(int argc, char **argv);

struct command {
    const char *name; // one word or two
    const char *summary;
    command_fn *run;
};

// The commands of kubelet-gate-tools. kubelet-gate lists them too, and hands them over.
#define TOOL_COMMANDS(EACH)                                                                               \
    EACH("explain", "Show the route of a request, and the rights that would allow it", command_explain)   \
    EACH("rbac scan", "List who holds nodes/proxy, or can go around the gate", command_rbac_scan)         \
    EACH("rbac suggest", "Print the least RBAC that covers what audit logs show", command_rbac_suggest)   \
    EACH("audit report", "Summarize audit logs, as tables or as a page", command_audit_report)            \
    EACH("session list", "List recorded exec and attach sessions, and verify them", command_session_list) \
    EACH("session export", "Write a recorded session as an asciicast or as text", command_session_export) \
    EACH("session play", "Replay a recorded session in this terminal", command_session_play)

struct program {
    const char *name, *summary;
    const struct command *commands;
    size_t command_count;
    command_fn *without_command; // for a command line that starts with a flag; may be NULL
};

// Takes main's arguments, and returns its exit code.
int program_run(const struct program *program, int argc, char **argv);
int command_version(int argc, char **argv);
