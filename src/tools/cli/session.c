// kubelet-gate session list, export and play: their flags, their input and their exit codes.
#include "tools/cli/commands.h"
#include "tools/cli/report_options.h"
#include "tools/output/progress.h"
#include "tools/session/export.h"
#include "tools/session/listing.h"
#include "tools/session/remarks.h"
#include "tools/session/unseal.h"

#include <unistd.h>

// clang-format off
#define KEY_FLAG(path) \
    {"key", .kind = FLAG_STRING, .value = &(path), .placeholder = "FILE", \
     .help = "The private key for --record-sessions-key, in PEM."}
#define ID_FLAG(id) \
    {"id", .kind = FLAG_STRING, .value = &(id), .placeholder = "ID", \
     .help = "The recording's audit ID, or its start, if the input holds several."}
// clang-format on

#define INPUT_HELP                                                                                    \
    "A FILE is a recording or an audit log: a file or a folder, plain or gzip, or what a log store\n" \
    "exports. With - or no FILE, it is standard input. The gate's audit log verifies a recording.\n"

static void prepare_reading(struct log_selection *logs, struct archive *archive)
{
    log_selection_init(logs, archive_take_event, archive);
    logs->peek = archive_take_record;
    logs->selects_impersonators = true;
    logs->reader.records.noun = "recording's line or audit event";
}

// False when the command should end now with `exit_code`; it has then said why.
static bool read_archive(const struct command_line *line, const char *key_file, struct log_selection *logs,
                         int *exit_code)
{
    struct archive *archive = logs->context;
    const struct policy *policy;
    struct error error;
    if (line->arguments.count == 0 && isatty(STDIN_FILENO)) {
        *exit_code = usage_error(line->name, "name a recording or a folder of them, or pipe one in");
        return false;
    }
    if (key_file && !(archive->key = unseal_read_key(key_file, &error)))
        error_prefix(&error, "--key");
    else if (!read_logs(line, logs, &policy, exit_code))
        return false;
    else if (archive_finish(archive, &error))
        return true;
    *exit_code = report_failure(&error);
    return false;
}

int command_session_list(int argc, char **argv)
{
    struct archive archive = {0};
    struct log_selection logs;
    const char *output = NULL, *key_file = NULL;
    prepare_reading(&logs, &archive);
    struct flag flags[] = {
        OUTPUT_FLAG(output, "table"),
        KEY_FLAG(key_file),
        LOG_FLAGS(logs),
        JOIN_FLAGS(logs.reader.people),
    };
    struct command_line line = {
        "session list", "[FILE...]",
        "List recorded sessions. Given the API server's audit log too, it names the person.\n" INPUT_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "table", &json, &exit_code) &&
        read_archive(&line, key_file, &logs, &exit_code)) {
        const struct session_filter filter = {logs.users, logs.namespaces, logs.pods, logs.nodes, logs.since};
        struct buf *notices = &logs.reader.records.notices;
        exit_code = listing_print(stdout, &archive, &filter, json, notices) ? EXIT_OK : EXIT_FAILED;
        print_notices(buf_span(notices));
    }
    log_selection_free(&logs);
    archive_free(&archive);
    arena_free(&line.arena);
    return exit_code;
}

static int show_recording(const struct command_line *line, const char *key_file, const char *id,
                          struct export *export)
{
    struct log_selection logs;
    struct error error;
    int exit_code;
    prepare_reading(&logs, &export->archive);
    export->archive.only = span_of(id);
    if (read_archive(line, key_file, &logs, &exit_code)) {
        struct buf *notices = &logs.reader.records.notices;
        const struct session *session = export_choose(export, &error);
        if (session) {
            export_finish(export);
            fflush(stdout);
            session_write_remarks(notices, session);
        }
        print_notices(buf_span(notices));
        exit_code = !session ? report_failure(&error) : session_is_whole(session) ? EXIT_OK : EXIT_FAILED;
    }
    log_selection_free(&logs);
    return exit_code;
}

int command_session_export(int argc, char **argv)
{
    struct export export;
    const char *key_file = NULL, *id = NULL;
    bool text = false;
    export_init(&export, stdout);
    struct flag flags[] = {
        {"text", .kind = FLAG_BOOL, .value = &text, .help = "Write a plain transcript."},
        {"input", .kind = FLAG_BOOL, .value = &export.screen.with_input,
         .help = "Add what was typed, which includes passwords that the terminal did not show."},
        ID_FLAG(id),
        KEY_FLAG(key_file),
    };
    struct command_line line = {
        "session export", "[FILE...]",
        "Write one recorded session to standard output as asciicast v2, for asciinema.\n" INPUT_HELP, flags,
        .flag_count = COUNT_OF(flags)};
    int exit_code;
    if (flags_parse(&line, argc, argv, &exit_code)) {
        export.form = text ? FORM_TEXT : FORM_ASCIICAST;
        exit_code = show_recording(&line, key_file, id, &export);
    }
    export_free(&export);
    arena_free(&line.arena);
    return exit_code;
}

int command_session_play(int argc, char **argv)
{
    struct export export;
    const char *key_file = NULL, *id = NULL;
    export_init(&export, stdout);
    export.form = FORM_REPLAY;
    struct flag flags[] = {
        {"speed", .kind = FLAG_RATE, .value = &export.screen.speed, .placeholder = "FACTOR", .initial = "1",
         .help = "How many times as fast as it was recorded.", .positive = true},
        {"idle-limit", .kind = FLAG_DURATION, .value = &export.screen.idle_limit, .placeholder = "DURATION",
         .initial = "2s", .help = "Shorten longer pauses to this; 0 keeps them."},
        ID_FLAG(id),
        KEY_FLAG(key_file),
    };
    struct command_line line = {"session play", "[FILE...]",
                                "Replay one recorded session in this terminal.\n" INPUT_HELP, flags,
                                .flag_count = COUNT_OF(flags)};
    int exit_code;
    if (flags_parse(&line, argc, argv, &exit_code))
        exit_code = show_recording(&line, key_file, id, &export);
    export_free(&export);
    arena_free(&line.arena);
    return exit_code;
}
