#include "tools/summary/print.h"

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

struct sheet summary_sheet(const struct summary *summary, enum summary_table table)
{
    struct sheet sheet = sheets[table];
    sheet.tally = &summary->tables[table];
    // Where every caller spoke for itself, the person would only repeat the caller.
    for (struct column *column = sheet.columns; column < sheet.columns + SHEET_COLUMN_LIMIT; column++)
        if (!summary->has_people && span_is(span_of(column->key), "person"))
            column->heading = NULL;
    return sheet;
}

bool summary_shows(const struct summary *summary, enum summary_table table)
{
    return summary->tables[table].count > 0 ||
           (table != TABLE_POD_LOGS && table != TABLE_WOULD_REFUSE && table != TABLE_UNLOGGED);
}

bool summary_write_notices(const struct summary *summary, struct buf *notices)
{
    bool complete = true;
    for (enum summary_table table = 0; table < TABLE_COUNT; table++) {
        uint64_t left_out = summary->tables[table].left_out;
        if (left_out > 0)
            buf_printf(notices,
                       "the table \"%s\" is full and lacks %" PRIu64
                       " requests; narrow it with --user, --namespace or --since\n",
                       sheets[table].title, left_out);
        complete &= left_out == 0;
    }
    return complete;
}

void summary_print(FILE *out, const struct summary *summary)
{
    char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
    uint64_t total = summary_total(summary);
    if (total == 0) {
        fputs("No requests.\n", out);
        return;
    }
    fprintf(out, "%" PRIu64 " request%s from %s to %s", total, total == 1 ? "" : "s",
            time_format(summary->timeline.first, first).ptr, time_format(summary->timeline.last, last).ptr);
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        fprintf(out, "%s %" PRIu64 " %s", i == 0 ? ":" : ",", summary->totals[i], request_result_names[i]);
    if (summary->would_refuse_count > 0)
        fprintf(out, "; %" PRIu64 " would be refused", summary->would_refuse_count);
    if (summary->stale_count > 0)
        fprintf(out, "; %" PRIu64 " used a stale identity or allow", summary->stale_count);
    fputc('\n', out);

    for (enum summary_table table = 0; table < TABLE_COUNT; table++) {
        struct sheet sheet = summary_sheet(summary, table);
        if (summary_shows(summary, table)) {
            fputc('\n', out);
            sheet_print(out, &sheet);
        }
    }
}

void summary_print_json(FILE *out, const struct summary *summary, const struct log_reader *reader)
{
    struct emitter json = {.out = out};
    char time[TIME_TEXT_SIZE];
    emit_map(&json, NULL);
    emit_number(&json, "requests", summary_total(summary));
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        emit_number(&json, request_result_names[i], summary->totals[i]);
    emit_number(&json, "stale", summary->stale_count);
    emit_number(&json, "wouldRefuse", summary->would_refuse_count);
    if (summary_total(summary) > 0) {
        emit_string(&json, "first", time_format(summary->timeline.first, time));
        emit_string(&json, "last", time_format(summary->timeline.last, time));
    }
    emit_number(&json, "events", reader->events);
    emit_number(&json, "unrelatedEvents", reader->unrelated_events);
    emit_number(&json, "skippedLines", record_reader_skipped(&reader->records));
    gaps_emit(&json, &reader->gaps);
    emit_list(&json, "notices");
    for (struct span rest = buf_span(&reader->records.notices); rest.len > 0;)
        emit_string(&json, NULL, span_cut(&rest, '\n'));
    emit_end(&json);

    for (enum summary_table table = 0; table < TABLE_COUNT; table++) {
        struct sheet sheet = summary_sheet(summary, table);
        sheet_emit(&json, &sheet);
    }
    emit_end(&json);
}
