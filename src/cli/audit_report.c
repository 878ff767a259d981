// kubelet-gate audit report: its flags, and where the tables and the page of report/summary are written.
#include "base/file.h"
#include "cli/commands.h"
#include "cli/report_options.h"
#include "report/output/progress.h"
#include "report/summary/page.h"
#include "report/summary/print.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// `--html audit*.log` takes the first log for the page's name.
static bool may_replace(const char *path)
{
    char start[1];
    FILE *file = file_version_of(path).size > 0 ? fopen(path, "re") : NULL;
    if (!file)
        return true;
    bool is_page = fread(start, 1, 1, file) == 1 && start[0] == '<';
    fclose(file);
    return is_page;
}

static bool write_page(const char *path, const struct summary *summary, struct span notices,
                       struct error *error)
{
    // As private as the log that it comes from.
    int fd = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO)
                                    : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
    bool written = out && summary_print_html(out, summary, notices, NULL) && !ferror(out);
    written &= out && fclose(out) == 0;
    return written || fail(error, "--html: cannot write %s: %s", path, strerror(errno));
}

static int print_report(struct summary *summary, struct log_reader *reader, bool json, const char *page)
{
    struct error error;
    summary_finish(summary);
    bool complete =
        summary_write_notices(summary, &reader->records.notices) && !people_overflowed(&reader->people);
    if (page && !write_page(page, summary, buf_span(&reader->records.notices), &error))
        return report_failure(&error);
    if (json)
        summary_print_json(stdout, summary, reader);
    else if (!span_is(span_of(page), "-"))
        summary_print(stdout, summary);
    print_notices(buf_span(&reader->records.notices));
    return complete ? EXIT_OK : EXIT_FAILED;
}

int command_audit_report(int argc, char **argv)
{
    struct summary summary = {0};
    struct log_selection logs;
    log_selection_init(&logs, summary_take, &summary);
    logs.selects_impersonators = true;
    const char *output = NULL, *page = NULL;
    struct flag flags[] = {
        OUTPUT_FLAG(output, "table"),
        {"html", .kind = FLAG_STRING, .value = &page, .placeholder = "FILE",
         .help =
             "Also write one self-contained page, with a heat map and a timeline. - prints only the page."},
        LOG_FLAGS(logs),
        JOIN_FLAGS(logs.reader.people),
    };
    struct command_line line = {
        "audit report", "[LOG...]",
        "Show who called what, the refusals, the commands that were run, and who still uses nodes/proxy.\n"
        "Given the API server's audit log beside a gate's, it names the person behind each kubectl call.\n" LOG_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "table", &json, &exit_code)) {
        if (json && span_is(span_of(page), "-"))
            exit_code = usage_error(line.name, "--html - and --output json both need standard output");
        else if (page && !may_replace(page))
            exit_code =
                usage_error(line.name, "--html: %s exists and is not a page; name another file", page);
        else if (read_logs(&line, &logs, &summary.policy, &exit_code))
            exit_code = print_report(&summary, &logs.reader, json, page);
    }
    summary_free(&summary);
    log_selection_free(&logs);
    arena_free(&line.arena);
    return exit_code;
}
