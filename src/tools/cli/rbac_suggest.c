// kubelet-gate rbac suggest: its flags, and the printing of what report/suggest finds.
#include "tools/cli/commands.h"
#include "tools/cli/report_options.h"
#include "tools/output/progress.h"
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

static int print_suggestion(struct suggestion *suggestion, struct log_reader *reader, bool json)
{
    struct buf *notices = &reader->records.notices;
    AUTO_BUF struct buf gaps = {0};
    gaps_describe(&reader->gaps, &gaps);
    if (gaps.len > 0)
        buf_add_text(&gaps, "a caller may need more rights than these logs show\n");
    suggestion->rights.incomplete = buf_span(&gaps);
    struct emitter emitter = {.out = stdout, .yaml = !json};
    bool complete = suggestion_write_notices(suggestion, notices);
    if (gaps.failed || !rights_emit(&emitter, NULL, &suggestion->rights, "kubelet-gate"))
        return report_failure(&(struct error){"out of memory"});
    print_notes(&suggestion->rights.notes);
    print_notices(buf_span(notices));
    return complete ? EXIT_OK : EXIT_FAILED;
}

int command_rbac_suggest(int argc, char **argv)
{
    struct suggestion suggestion = {0};
    struct log_selection logs;
    log_selection_init(&logs, suggestion_take, &suggestion);
    const char *output = NULL;
    struct flag flags[] = {
        OUTPUT_FLAG(output, "yaml"),
        {"include-refused", .kind = FLAG_BOOL, .value = &suggestion.include_refused,
         .help =
             "Also cover requests that were refused for want of a right. Anyone can cause those: read the result."},
        {"pin-names", .kind = FLAG_BOOL, .value = &suggestion.rights.pin_names,
         .help = "Name each node and pod in the rules, so that a new one is refused."},
        LOG_FLAGS(logs),
        API_SERVER_USERS_FLAG(logs.reader.people),
    };
    struct command_line line = {
        "rbac suggest", "[LOG...]",
        "Print, for kubectl apply, the least RBAC that covers what each caller was allowed to do.\n" LOG_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "yaml", &json, &exit_code) &&
        read_logs(&line, &logs, &suggestion.policy, &exit_code))
        exit_code = print_suggestion(&suggestion, &logs.reader, json);
    suggestion_free(&suggestion);
    log_selection_free(&logs);
    arena_free(&line.arena);
    return exit_code;
}
