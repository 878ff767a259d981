// kubelet-gate audit report: its flags, and where the tables and the page of report/ are written.
#include "lib/base/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/report/page.h"
#include "tools/report/print.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct reporting {
    const char *page; // from a flag
    struct input input;
    struct report report;
    struct report_sessions sessions;
};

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

static bool write_page(const struct reporting *run, struct error *error)
{
    // As private as the log that it comes from.
    int fd = strcmp(run->page, "-") == 0 ? dup(STDOUT_FILENO)
                                         : open(run->page, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
    bool is_made = !out || report_print_html(out, &run->report, &run->sessions,
                                             &run->input.reader.entries.notices, error);
    bool is_written = out && !ferror(out);
    is_written &= out && fclose(out) == 0;
    return is_made && (is_written || fail(error, "--html: cannot write %s: %s", run->page, strerror(errno)));
}

static int print_report(struct reporting *run, bool json)
{
    struct log_reader *reader = &run->input.reader;
    struct error error = {"out of memory"};
    report_finish(&run->report);
    report_write_notices(&run->report, &reader->entries.notices);
    if (!report_sessions_finish(&run->sessions, &reader->entries.notices) ||
        (run->page && !write_page(run, &error)) ||
        (json && !report_print_json(stdout, &run->report, &run->sessions, reader)))
        return report_failure(&error);
    if (!json && !span_is(span_of(run->page), "-")) {
        input_print_preface(stdout, &run->input);
        report_print(stdout, &run->report, &run->sessions);
    }
    return input_conclude(&run->input, false);
}

static int run_report(const struct command_line *line, struct reporting *run, bool json)
{
    int exit_code;
    if (json && span_is(span_of(run->page), "-"))
        return usage_error(line->name, "--html - and --output json both need standard output");
    if (run->page && !may_replace(run->page))
        return usage_error(line->name, "--html: %s exists and is not a page; name another file", run->page);
    if (run->input.key_file && !run->page)
        return usage_error(line->name, "--key is for the transcripts on the page, so it needs --html");
    run->input.archive.may_forget = true;
    run->input.archive.keep_limit = run->page ? PAGE_RECORDING_LIMIT : 0;
    run->input.fetching = run->page ? FETCH_ALL_RECORDINGS : FETCH_NO_RECORDING;
    return input_read(line, &run->input, &run->report.policy, json, &exit_code) ? print_report(run, json)
                                                                                : exit_code;
}

int command_audit_report(int argc, char **argv)
{
    struct reporting run = {.sessions.archive = &run.input.archive};
    const char *output = NULL;
    input_init(&run.input, report_take, &run.report, true);
    struct flag flags[] = {
        OUTPUT_FLAG(output, "table"),
        {"html", .kind = FLAG_STRING, .value = &run.page, .placeholder = "FILE",
         .help = "Also write one self-contained page, with a heat map, a timeline, and a transcript of each "
                 "recording among the LOGs, with what was typed. - prints only the page."},
        {"key", .kind = FLAG_STRING, .value = &run.input.key_file, .placeholder = "FILE",
         .help = "The private key that opens sealed recordings for the page, in PEM."},
        SELECTION_FLAGS(run.input),
        COLLECTOR_FLAGS(run.input),
        JOIN_FLAGS(run.input.reader.people),
    };
    struct command_line line = {
        "audit report", "[LOG...]",
        "Show who called what, the refusals, the commands that were run, and who still uses nodes/proxy.\n"
        "Given the API server's audit log beside a gate's, it names the person behind each kubectl call.\n" LOG_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "table", &json, &exit_code))
        exit_code = run_report(&line, &run, json);
    report_free(&run.report);
    report_sessions_free(&run.sessions);
    input_free(&run.input);
    arena_free(&line.arena);
    return exit_code;
}
