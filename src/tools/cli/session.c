// kubelet-gate session list, export and play: their flags, their input and their exit codes.
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/session/export.h"

#include <stdlib.h>
#include <unistd.h>

// What the three commands share.
struct query {
    const char *text; // from --grep
    struct input input;
    struct session_list list;
};

// clang-format off
#define QUERY_FLAGS(query) \
    {"key", .kind = FLAG_STRING, .value = &(query).input.key_file, .placeholder = "FILE", \
     .help = "The private key for --record-sessions-key, in PEM."}, \
    {"id", .kind = FLAG_STRING, .value = &(query).input.selection.id, .placeholder = "ID", \
     .help = "Only the session with this audit ID, or whose ID starts with it."}, \
    {"grep", .kind = FLAG_STRING, .value = &(query).text, .placeholder = "TEXT", \
     .help = "Only sessions in which this was run, typed or shown, in upper or lower case."}, \
    SELECTION_FLAGS((query).input), \
    COLLECTOR_FLAGS((query).input), \
    JOIN_FLAGS((query).input.reader.people)
// clang-format on

#define INPUT_HELP                                                                                    \
    "A FILE is a recording or an audit log: a file or a folder, plain or gzip, or what a log store\n" \
    "exports. - or a pipe is standard input. The gate's audit log verifies a recording.\n"

static void query_init(struct query *query)
{
    struct input *input = &query->input;
    *query = (struct query){0};
    input_init(input, NULL, NULL, true);
    input->reader.entries.noun = "recording's line or audit event";
    input->reader.entries.refusal = &input->archive.problem;
    input->reader.gaps.only_sensitive = true;
}

// False when the command should end now with `exit_code`; it has then said why.
static bool query_run(const struct command_line *line, struct query *query, bool json, int *exit_code)
{
    struct input *input = &query->input;
    const struct policy *policy;
    struct error error = {"out of memory"};
    if (query->text)
        input->fetching = FETCH_ALL_RECORDINGS;
    input->archive.keep_limit = input->fetching == FETCH_NO_RECORDING ? 0 : UINT64_MAX;
    if (!input_read(line, input, &policy, json, exit_code))
        return false;
    if (session_list_select(&query->list, &input->archive) &&
        (!query->text || session_list_search(&query->list, &input->archive, query->text,
                                             &input->reader.entries.notices, &error)))
        return true;
    *exit_code = report_failure(&error);
    return false;
}

static void query_free(struct query *query, struct command_line *line)
{
    free(query->list.items);
    input_free(&query->input);
    arena_free(&line->arena);
}

static int print_list(struct query *query, bool json)
{
    struct log_reader *reader = &query->input.reader;
    bool is_sound = session_list_write_notices(&query->list, &reader->entries.notices), is_printed;
    if (json) {
        struct emitter emitter = {.out = stdout};
        emit_map(&emitter, NULL);
        selection_emit_period(&emitter, &query->input.selection);
        gaps_emit(&emitter, &reader->gaps);
        notices_emit(&emitter, &reader->entries.notices);
        if ((is_printed = session_list_emit(&emitter, "sessions", &query->list)))
            emit_end(&emitter);
    } else {
        struct tally rows = {0};
        struct sheet sheet = session_list_sheet(&query->list, &rows, false);
        if ((is_printed = rows.left_out == 0)) {
            input_print_preface(stdout, &query->input);
            sheet_print(stdout, &sheet);
        }
        tally_free(&rows);
    }
    int exit_code = input_conclude(&query->input, false);
    return !is_printed ? report_failure(&(struct error){"out of memory"})
           : is_sound  ? exit_code
                       : EXIT_FAILED;
}

int command_session_list(int argc, char **argv)
{
    struct query query;
    const char *output = NULL;
    query_init(&query);
    struct flag flags[] = {OUTPUT_FLAG(output, "table"), QUERY_FLAGS(query)};
    struct command_line line = {
        "session list", "[FILE...]",
        "List sessions, and say of each whether its recording is whole. Given the API server's audit log too,\n"
        "it names the person, and lists the sessions that no gate saw.\n" INPUT_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    bool json;
    if (flags_parse(&line, argc, argv, &exit_code) &&
        choose_output(&line, output, "table", &json, &exit_code) &&
        query_run(&line, &query, json, &exit_code))
        exit_code = print_list(&query, json);
    query_free(&query, &line);
    return exit_code;
}

static int run_export(const struct command_line *line, struct query *query,
                      const struct export_options *options)
{
    struct input *input = &query->input;
    struct error error;
    int exit_code;
    input->fetching = export_takes_one(options) ? FETCH_THE_ONE_RECORDING : FETCH_ALL_RECORDINGS;
    if (!query_run(line, query, false, &exit_code))
        return exit_code;
    if (options->form == FORM_TEXT && !options->folder)
        notices_print_lacks(stdout, &input->reader.entries.notices);
    bool is_written =
        export_sessions(options, &input->archive, &query->list, &input->reader.entries.notices, &error);
    exit_code = input_conclude(input, true);
    return is_written ? exit_code : report_failure(&error);
}

// NULL, or what is wrong.
static const char *choose_stream(const char *name, struct export_options *options)
{
    while (options->channel < COUNT_OF(channel_names) && strcmp(name, channel_names[options->channel]) != 0)
        options->channel++;
    if (options->channel == COUNT_OF(channel_names))
        return "--raw takes stdin, stdout or stderr";
    if (options->form == FORM_TEXT || options->input_form != INPUT_LEFT_OUT)
        return "--raw cannot be combined with --text, --input or --keys";
    options->form = FORM_RAW;
    return !options->folder && isatty(STDOUT_FILENO)
               ? "--raw writes bytes that could take over a terminal; send them to a file or a pipe"
               : NULL;
}

int command_session_export(int argc, char **argv)
{
    struct query query;
    struct export_options options = {0};
    const char *stream = NULL;
    bool text = false, with_input = false, with_keys = false;
    query_init(&query);
    struct flag flags[] = {
        {"text", .kind = FLAG_BOOL, .value = &text, .help = "Write a plain transcript of each session."},
        {"input", .kind = FLAG_BOOL, .value = &with_input,
         .help = "Add what was typed, which includes passwords that the terminal did not show."},
        {"keys", .kind = FLAG_BOOL, .value = &with_keys,
         .help = "As --input, but a transcript has every key as it came, and no edit is applied."},
        {"raw", .kind = FLAG_STRING, .value = &stream, .placeholder = "STREAM",
         .help = "Write the exact bytes of stdin, stdout or stderr, such as the archive of a kubectl cp."},
        {"dir", .kind = FLAG_STRING, .value = &options.folder, .placeholder = "DIR",
         .help = "Write a file for each session into this folder, named after its ID."},
        QUERY_FLAGS(query),
    };
    struct command_line line = {
        "session export", "[FILE...]",
        "Write the selected sessions, by default as asciicast v2 for asciinema. Standard output takes one\n"
        "asciicast or raw stream, or any number of transcripts.\n" INPUT_HELP,
        flags, .flag_count = COUNT_OF(flags)};
    int exit_code;
    if (flags_parse(&line, argc, argv, &exit_code)) {
        options.form = text ? FORM_TEXT : FORM_ASCIICAST;
        options.input_form = with_keys ? INPUT_AS_KEYS : with_input ? INPUT_AS_LINES : INPUT_LEFT_OUT;
        const char *mistake = stream ? choose_stream(stream, &options) : NULL;
        exit_code = mistake ? usage_error(line.name, "%s", mistake) : run_export(&line, &query, &options);
    }
    query_free(&query, &line);
    return exit_code;
}

int command_session_play(int argc, char **argv)
{
    struct query query;
    struct export_options options = {.form = FORM_REPLAY};
    query_init(&query);
    struct flag flags[] = {
        {"speed", .kind = FLAG_RATE, .value = &options.speed, .placeholder = "FACTOR", .initial = "1",
         .help = "How many times as fast as it was recorded.", .positive = true},
        {"idle-limit", .kind = FLAG_DURATION, .value = &options.idle_limit, .placeholder = "DURATION",
         .initial = "2s", .help = "Shorten longer pauses to this; 0 keeps them."},
        QUERY_FLAGS(query),
    };
    struct command_line line = {"session play", "[FILE...]",
                                "Replay one recorded session in this terminal.\n" INPUT_HELP, flags,
                                .flag_count = COUNT_OF(flags)};
    int exit_code;
    if (flags_parse(&line, argc, argv, &exit_code))
        exit_code = run_export(&line, &query, &options);
    query_free(&query, &line);
    return exit_code;
}
