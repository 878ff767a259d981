#include "tools/report/print.h"

#include <inttypes.h>

// clang-format off
#define CALLER {"Caller", "user", COLUMN_TEXT, ROW_USER}
#define PERSON {"Person", "person", COLUMN_TEXT, ROW_PERSON}, \
    {NULL, "attribution", COLUMN_WORD, ROW_ATTRIBUTION}, {NULL, "candidates", COLUMN_LIST, ROW_CANDIDATES}
#define ROUTE {"Route", "route", COLUMN_WORD, ROW_ROUTE}
#define PLACE {"Node", "node", COLUMN_TEXT, ROW_NODE}, {"Target", "target", COLUMN_TEXT, ROW_TARGET}
#define RESULT {"Result", "result", COLUMN_WORD, ROW_RESULT}
#define TIMES {NULL, "first", COLUMN_FIRST, 0}, {"Last", "last", COLUMN_LAST, 0}
#define REQUESTS {"Requests", "requests", COLUMN_TOTAL, 0}, TIMES
#define COMMAND {"Command", "command", COLUMN_NOTE, ROW_COMMAND}
#define EXAMPLE {"For example", "example", COLUMN_NOTE, ROW_EXAMPLE}

static const struct sheet sheets[TABLE_COUNT] = {
    [TABLE_CALLS] = {"Who called what", "calls", .columns = {
        CALLER, ROUTE,
        {"Allowed", "allowed", COLUMN_COUNT, REQUEST_ALLOWED},
        {"Refused", "refused", COLUMN_COUNT, REQUEST_REFUSED},
        {"Undecided", "undecided", COLUMN_COUNT, REQUEST_UNDECIDED}, TIMES}},
    [TABLE_REFUSALS] = {"Refusals", "refusals", .columns = {
        CALLER, ROUTE, {"Why", "outcome", COLUMN_WORD, ROW_RESULT}, REQUESTS, EXAMPLE}},
    [TABLE_POD_LOGS] = {"Who read which pod's logs", "podLogs", .columns = {
        CALLER, PERSON, ROUTE, PLACE, RESULT, REQUESTS}},
    [TABLE_COMMANDS] = {"Commands and other sensitive requests", "commands", .columns = {
        CALLER, PERSON, ROUTE, PLACE, RESULT, {"Status", "status", COLUMN_WORD, ROW_DETAIL}, REQUESTS, COMMAND}},
    [TABLE_LEGACY] = {"Still using nodes/proxy", "legacy", .columns = {
        CALLER, PERSON, ROUTE, {"Through", "through", COLUMN_WORD, ROW_RESULT}, REQUESTS}},
    [TABLE_WOULD_REFUSE] = {"Would be refused", "wouldBeRefused", .columns = {
        CALLER, ROUTE, {"Missing", "missing", COLUMN_TEXT, ROW_RESULT}, REQUESTS, EXAMPLE}},
    [TABLE_UNLOGGED] = {"Calls with the API server's identity that its log lacks", "unlogged", .columns = {
        CALLER, {"From", "source", COLUMN_WORD, ROW_DETAIL}, ROUTE, PLACE, REQUESTS, COMMAND,
        {"Why", "why", COLUMN_NOTE, ROW_RESULT}}},
};
// clang-format on

struct sheet report_sheet(const struct report *report, enum report_table table)
{
    struct sheet sheet = sheets[table];
    sheet.tally = &report->tables[table];
    // Where every caller spoke for itself, the person would only repeat the caller.
    for (struct sheet_column *column = sheet.columns; column < sheet.columns + SHEET_COLUMN_LIMIT; column++)
        if (!report->has_people && span_is(span_of(column->key), "person"))
            column->heading = NULL;
    return sheet;
}

bool report_shows(const struct report *report, enum report_table table)
{
    return report->tables[table].count > 0 ||
           (table != TABLE_POD_LOGS && table != TABLE_WOULD_REFUSE && table != TABLE_UNLOGGED);
}

void report_write_notices(const struct report *report, struct notices *notices)
{
    for (enum report_table table = 0; table < TABLE_COUNT; table++)
        if (report->tables[table].left_out > 0)
            notices_add_failure(notices,
                                "the table \"%s\" is full and lacks %" PRIu64
                                " requests; narrow it with --user, --namespace or --since",
                                sheets[table].title, report->tables[table].left_out);
}

void report_print(FILE *out, const struct report *report, const struct report_sessions *sessions)
{
    char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
    uint64_t total = report_total(report);
    if (sessions->flawed.count > 0) {
        sheet_print(out, &sessions->sheet);
        fputc('\n', out);
    }
    if (total == 0) {
        fputs(sessions->flawed.count > 0 ? "No requests in a gate's log.\n" : "No requests.\n", out);
        return;
    }
    fprintf(out, "%" PRIu64 " request%s from %s to %s", total, total == 1 ? "" : "s",
            time_format(report->timeline.first, first).ptr, time_format(report->timeline.last, last).ptr);
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        fprintf(out, "%s %" PRIu64 " %s", i == 0 ? ":" : ",", report->totals[i], request_result_names[i]);
    if (report->would_refuse_count > 0)
        fprintf(out, "; %" PRIu64 " would be refused", report->would_refuse_count);
    if (report->stale_count > 0)
        fprintf(out, "; %" PRIu64 " used a stale identity or allow", report->stale_count);
    fputc('\n', out);

    for (enum report_table table = 0; table < TABLE_COUNT; table++) {
        struct sheet sheet = report_sheet(report, table);
        if (report_shows(report, table)) {
            fputc('\n', out);
            sheet_print(out, &sheet);
        }
    }
}

bool report_print_json(FILE *out, const struct report *report, const struct report_sessions *sessions,
                       const struct log_reader *reader)
{
    struct emitter json = {.out = out};
    char time[TIME_TEXT_SIZE];
    emit_map(&json, NULL);
    emit_number(&json, "requests", report_total(report));
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        emit_number(&json, request_result_names[i], report->totals[i]);
    emit_number(&json, "stale", report->stale_count);
    emit_number(&json, "wouldRefuse", report->would_refuse_count);
    if (report_total(report) > 0) {
        emit_string(&json, "first", time_format(report->timeline.first, time));
        emit_string(&json, "last", time_format(report->timeline.last, time));
    }
    emit_number(&json, "events", reader->events);
    emit_number(&json, "unrelatedEvents", reader->unrelated_events);
    emit_number(&json, "skippedLines", entry_reader_skipped(&reader->entries));
    gaps_emit(&json, &reader->gaps);
    selection_emit_period(&json, sessions->archive->selection);
    notices_emit(&json, &reader->entries.notices);
    bool ok = session_list_emit(&json, sessions->sheet.key, &sessions->flawed);
    for (enum report_table table = 0; table < TABLE_COUNT; table++) {
        struct sheet sheet = report_sheet(report, table);
        sheet_emit(&json, &sheet);
    }
    emit_end(&json);
    return ok;
}
