// kubelet-gate audit report: its flags, and where the tables and the page of report/summary are written.
#include "lib/base/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_options.h"
#include "tools/output/progress.h"
#include "tools/session/transcripts.h"
#include "tools/session/unseal.h"
#include "tools/summary/page.h"
#include "tools/summary/print.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct report {
    const char *page, *key_file; // from flags
    struct log_selection logs;
    struct summary summary;
    struct transcripts transcripts;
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

static void take_request(void *context, const struct log_event *event)
{
    summary_take(&((struct report *)context)->summary, event);
}

static enum record_kind take_recording(void *context, const struct record *record)
{
    return archive_take_record(&((struct report *)context)->transcripts.archive, record);
}

// Only the page has transcripts, so nothing is decoded for the other forms.
static bool prepare_transcripts(struct report *report, struct error *error)
{
    if (!report->page)
        return true;
    report->summary.keeps_tunnels = true;
    report->logs.peek = take_recording;
    return !report->key_file ||
           (report->transcripts.archive.key = unseal_read_key(report->key_file, error)) ||
           fail_in(error, "--key");
}

// False if some recordings could not be kept.
static bool finish_transcripts(struct report *report, struct buf *notices)
{
    struct archive *archive = &report->transcripts.archive;
    struct error error;
    bool complete = archive_finish(archive, &error);
    if (!complete)
        buf_printf(notices, "some transcripts are missing: %s\n", error.text);
    size_t recordings = 0, shown = 0;
    for (const struct session *session = NULL; (session = archive_next(archive, session));)
        recordings += session->has_lines;
    for (size_t i = 0; i < report->summary.tunnels.count; i++) {
        const struct session *session =
            archive_find(archive, report->summary.tunnels.rows[i]->fields[ROW_EXAMPLE]);
        shown += session && session->has_lines;
    }
    if (recordings > shown)
        buf_printf(notices,
                   "left out %zu of %zu recordings, whose requests are not selected or not in these logs\n",
                   recordings - shown, recordings);
    return complete;
}

static bool write_page(struct report *report, struct span notices, struct error *error)
{
    const struct transcript_source transcripts = {transcripts_find, &report->transcripts};
    // As private as the log that it comes from.
    int fd = strcmp(report->page, "-") == 0
                 ? dup(STDOUT_FILENO)
                 : open(report->page, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *out = fd >= 0 ? fdopen(fd, "w") : NULL;
    bool written = out && summary_print_html(out, &report->summary, notices, &transcripts) && !ferror(out);
    written &= out && fclose(out) == 0;
    return written || fail(error, "--html: cannot write %s: %s", report->page, strerror(errno));
}

static int print_report(struct report *report, bool json)
{
    struct log_reader *reader = &report->logs.reader;
    struct buf *notices = &reader->records.notices;
    struct error error;
    summary_finish(&report->summary);
    bool complete = summary_write_notices(&report->summary, notices) && !people_overflowed(&reader->people);
    complete &= finish_transcripts(report, notices);
    if (report->page && !write_page(report, buf_span(notices), &error))
        return report_failure(&error);
    if (json) {
        summary_print_json(stdout, &report->summary, reader);
    } else if (!span_is(span_of(report->page), "-")) {
        gaps_print(stdout, &reader->gaps, "INCOMPLETE: ");
        summary_print(stdout, &report->summary);
    }
    print_notices(buf_span(notices));
    return complete ? EXIT_OK : EXIT_FAILED;
}

static int run_report(const struct command_line *line, struct report *report, bool json)
{
    struct error error;
    int exit_code;
    if (json && span_is(span_of(report->page), "-"))
        return usage_error(line->name, "--html - and --output json both need standard output");
    if (report->page && !may_replace(report->page))
        return usage_error(line->name, "--html: %s exists and is not a page; name another file",
                           report->page);
    if (report->key_file && !report->page)
        return usage_error(line->name, "--key is for the transcripts on the page, so it needs --html");
    if (!prepare_transcripts(report, &error))
        return report_failure(&error);
    return read_logs(line, &report->logs, &report->summary.policy, &exit_code) ? print_report(report, json)
                                                                               : exit_code;
}

int command_audit_report(int argc, char **argv)
{
    struct report report = {0};
    const char *output = NULL;
    transcripts_init(&report.transcripts);
    log_selection_init(&report.logs, take_request, &report);
    report.logs.selects_impersonators = true;
    struct flag flags[] = {
        OUTPUT_FLAG(output, "table"),
        {"html", .kind = FLAG_STRING, .value = &report.page, .placeholder = "FILE",
         .help = "Also write one self-contained page, with a heat map, a timeline, and a transcript of each "
                 "recording among the LOGs. - prints only the page."},
        {"key", .kind = FLAG_STRING, .value = &report.key_file, .placeholder = "FILE",
         .help = "The private key that opens sealed recordings for the page, in PEM."},
        LOG_FLAGS(report.logs),
        JOIN_FLAGS(report.logs.reader.people),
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
        exit_code = run_report(&line, &report, json);
    summary_free(&report.summary);
    transcripts_free(&report.transcripts);
    log_selection_free(&report.logs);
    arena_free(&line.arena);
    return exit_code;
}
