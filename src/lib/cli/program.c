#include "lib/cli/program.h"

#include "lib/cli/flags.h"

#include <stdio.h>

int command_version(int argc, char **argv)
{
    struct command_line line = {.name = "version", .description = "Print the version.\n"};
    int exit_code = EXIT_OK;
    if (flags_parse(&line, argc, argv, &exit_code))
        puts("kubelet-gate " KUBELET_GATE_VERSION);
    arena_free(&line.arena);
    return exit_code;
}

// Lists the commands that start with `group`, or all for "".
static void print_commands(const struct program *program, FILE *out, const char *group)
{
    fprintf(out, "Usage: %s COMMAND [FLAGS]\n\n%s\n\nCommands:\n", program->name, program->summary);
    for (size_t i = 0; i < program->command_count; i++)
        if (span_starts_with(span_of(program->commands[i].name), span_of(group)))
            fprintf(out, "  %-16s%s\n", program->commands[i].name, program->commands[i].summary);
    fprintf(out,
            "\nEach command has --help. Exit codes: 0, 1 for a failure or a finding, 2 for wrong usage.\n");
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int run(const struct program *program, int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";
    const char *second = argc > 2 ? argv[2] : "";
    bool is_group = false;
    if (strcmp(first, "--version") == 0)
        first = "version";
    if (program->without_command && first[0] == '-' && !asks_for_help(first))
        return program->without_command(argc - 1, argv + 1);
    for (size_t i = 0; i < program->command_count; i++) {
        struct span second_word = span_of(program->commands[i].name);
        if (!span_is(span_cut(&second_word, ' '), first))
            continue;
        int words = second_word.len > 0 ? 2 : 1;
        if (words == 1 || span_is(second_word, second))
            return program->commands[i].run(argc - 1 - words, argv + 1 + words);
        is_group = true;
    }

    const char *unknown = is_group ? second : first;
    if (unknown[0] && !asks_for_help(unknown))
        return usage_error(is_group ? first : "", "unknown command \"%s\"", unknown);
    print_commands(program, unknown[0] ? stdout : stderr, is_group ? first : "");
    return unknown[0] ? EXIT_OK : EXIT_USAGE;
}

int program_run(const struct program *program, int argc, char **argv)
{
    int exit_code = run(program, argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    perror("kubelet-gate: cannot write the output");
    return EXIT_FAILED;
}
