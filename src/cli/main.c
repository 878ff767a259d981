// Finds the subcommand that the command line names, and runs it.
#include "cli/commands.h"
#include "cli/flags.h"

#include <stdio.h>

static int command_version(int argc, char **argv)
{
    struct command_line line = {.name = "version", .description = "Print the version.\n"};
    int exit_code = EXIT_OK;
    if (flags_parse(&line, argc, argv, &exit_code))
        puts("kubelet-gate " KUBELET_GATE_VERSION);
    arena_free(&line.arena);
    return exit_code;
}

static const struct {
    const char *name; // one word or two
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"serve", command_serve, "Guard a kubelet, an exporter or a cluster's kubelets"},
    {"check", command_check, "Try the flags of serve, and name the rights that the gate lacks"},
    {"check-inline", command_check_inline, "Confirm that kubectl logs and exec pass an inline gate"},
    {"enroll", command_enroll, "Keep an account for each node, with rights at that node alone"},
    {"explain", command_explain, "Show the route of a request, and the rights that would allow it"},
    {"rbac scan", command_rbac_scan, "List who holds nodes/proxy, or can go around the gate"},
    {"rbac suggest", command_rbac_suggest, "Print the least RBAC that covers what audit logs show"},
    {"audit report", command_audit_report, "Summarize audit logs, as tables or as a page"},
    {"session list", command_session_list, "List recorded exec and attach sessions, and verify them"},
    {"session export", command_session_export, "Write a recorded session as an asciicast or as text"},
    {"session play", command_session_play, "Replay a recorded session in this terminal"},
    {"version", command_version, "Print the version"},
};

// Lists the commands that start with `group`, or all for "".
static void print_commands(FILE *out, const char *group)
{
    fprintf(
        out,
        "Usage: kubelet-gate COMMAND [FLAGS]\n\nFine-grained rights and an audit trail for the kubelet API.\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (span_starts_with(span_of(commands[i].name), span_of(group)))
            fprintf(out, "  %-16s%s\n", commands[i].name, commands[i].summary);
    fprintf(out,
            "\nEach command has --help. Exit codes: 0, 1 for a failure or a finding, 2 for wrong usage.\n");
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int run(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";
    const char *second = argc > 2 ? argv[2] : "";
    bool is_group = false;
    if (strcmp(first, "--version") == 0)
        first = "version";
    if (first[0] == '-' && !asks_for_help(first))
        return command_as_rbac_proxy(argc - 1, argv + 1);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct span second_word = span_of(commands[i].name);
        if (!span_is(span_cut(&second_word, ' '), first))
            continue;
        int words = second_word.len > 0 ? 2 : 1;
        if (words == 1 || span_is(second_word, second))
            return commands[i].run(argc - 1 - words, argv + 1 + words);
        is_group = true;
    }

    const char *unknown = is_group ? second : first;
    if (unknown[0] && !asks_for_help(unknown))
        return usage_error(is_group ? first : "", "unknown command \"%s\"", unknown);
    print_commands(unknown[0] ? stdout : stderr, is_group ? first : "");
    return unknown[0] ? EXIT_OK : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int exit_code = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    perror("kubelet-gate: cannot write the output");
    return EXIT_FAILED;
}
