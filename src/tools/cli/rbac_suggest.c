// kubelet-gate rbac suggest: its flags, and the printing of what suggest/ finds.
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/output/notices.h"
#include "tools/suggest/suggest.h"

// Also on standard error, since a pipe into kubectl would hide the comments.
static void print_notes(const struct tally *notes)
{
    fflush(stdout);
    for (size_t i = 0; i < notes->count; i++) {
        fputs("kubelet-gate: ", stderr);
        text_print(stderr, notes->rows[i]->fields[0]);
        fputs(": ", stderr);
        text_print(stderr, notes->rows[i]->fields[1]);
        fputc('\n', stderr);
    }
}

static int print_suggestion(struct suggestion *suggestion, struct input *input, bool json)
{
    struct notices *notices = &input->reader.entries.notices;
    struct emitter emitter = {.out = stdout, .yaml = !json};
    suggestion_write_notices(suggestion, notices);
    if (notices->lacks.len > 0)
        buf_add_text(&notices->lacks, "a caller may need more rights than these logs show\n");
    suggestion->rights.incomplete = buf_span(&notices->lacks);
    if (!rights_emit(&emitter, NULL, &suggestion->rights, "kubelet-gate"))
        return report_failure(&(struct error){"out of memory"});
    print_notes(&suggestion->rights.notes);
    return input_conclude(input, true);
}

int command_rbac_suggest(int argc, char **argv)
{
    struct suggestion suggestion = {0};
    struct input input;
    input_init(&input, suggestion_take, &suggestion, false);
    const char *output = NULL;
    struct flag flags[] = {
        OUTPUT_FLAG(output, "yaml"),
        {"include-refused", .kind = FLAG_BOOL, .value = &suggestion.include_refused,
         .help =
             "Also cover requests that were refused for want of a right. Anyone can cause those: read the result."},
        {"pin-names", .kind = FLAG_BOOL, .value = &suggestion.rights.pin_names,
         .help = "Name each node and pod in the rules, so that a new one is refused."},
        SELECTION_FLAGS(input),
        API_SERVER_USERS_FLAG(input.reader.people),
    };
    struct command_line line = {
        "rbac suggest", "[LOG...]",
        "Print, for kubectl apply, the least RBAC that covers what each caller was allowed to do.\n" LOG_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "yaml", &json, &exit_code) &&
        input_read(&line, &input, &suggestion.policy, false, &exit_code))
        exit_code = print_suggestion(&suggestion, &input, json);
    suggestion_free(&suggestion);
    input_free(&input);
    arena_free(&line.arena);
    return exit_code;
}
