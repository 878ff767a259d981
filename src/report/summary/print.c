// A summary's tables, for a terminal and as JSON.
#include "report/summary/summary.h"

#include <inttypes.h>

void summary_sheets(const struct summary *summary, struct sheet sheets[SUMMARY_SHEETS])
{
    const struct column caller = {"Caller", "user", COLUMN_TEXT, 0},
                        route = {"Route", "route", COLUMN_TEXT, 1},
                        total = {"Requests", "requests", COLUMN_TOTAL, 0},
                        first = {NULL, "first", COLUMN_FIRST, 0}, last = {"Last", "last", COLUMN_LAST, 0};
    sheets[0] = (struct sheet){"Who called what",
                               "calls",
                               &summary->calls,
                               {caller,
                                route,
                                {"Allowed", "allowed", COLUMN_COUNT, REQUEST_ALLOWED},
                                {"Refused", "refused", COLUMN_COUNT, REQUEST_REFUSED},
                                {"Undecided", "undecided", COLUMN_COUNT, REQUEST_UNDECIDED},
                                first,
                                last}};
    sheets[1] = (struct sheet){"Refusals",
                               "refusals",
                               &summary->refusals,
                               {caller,
                                route,
                                {"Why", "outcome", COLUMN_TEXT, 2},
                                total,
                                first,
                                last,
                                {"For example", "example", COLUMN_NOTE, 3}}};
    sheets[2] = (struct sheet){"Commands and other sensitive requests",
                               "commands",
                               &summary->commands,
                               {caller,
                                route,
                                {"Node", "node", COLUMN_TEXT, 2},
                                {"Target", "target", COLUMN_TEXT, 3},
                                {"Result", "result", COLUMN_TEXT, 4},
                                {"Status", "status", COLUMN_TEXT, 5},
                                total,
                                first,
                                last,
                                {"Command", "command", COLUMN_NOTE, 6}}};
    sheets[3] = (struct sheet){"Still using nodes/proxy",
                               "legacy",
                               &summary->legacy,
                               {caller, route, {"Through", "through", COLUMN_TEXT, 2}, total, first, last}};
}

uint64_t summary_total(const struct summary *summary)
{
    return summary->totals[REQUEST_ALLOWED] + summary->totals[REQUEST_REFUSED] +
           summary->totals[REQUEST_UNDECIDED];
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
    if (summary->stale_count > 0)
        fprintf(out, "; %" PRIu64 " used a stale identity or allow", summary->stale_count);
    fputc('\n', out);

    struct sheet sheets[SUMMARY_SHEETS];
    summary_sheets(summary, sheets);
    for (size_t i = 0; i < SUMMARY_SHEETS; i++) {
        fputc('\n', out);
        sheet_print(out, &sheets[i]);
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
    if (summary_total(summary) > 0) {
        emit_string(&json, "first", time_format(summary->timeline.first, time));
        emit_string(&json, "last", time_format(summary->timeline.last, time));
    }
    emit_number(&json, "events", reader->events);
    emit_number(&json, "unrelatedEvents", reader->unrelated_events);
    emit_number(&json, "skippedLines", log_reader_skipped(reader));
    emit_list(&json, "notices");
    for (struct span rest = buf_span(&reader->notices); rest.len > 0;)
        emit_string(&json, NULL, span_cut(&rest, '\n'));
    emit_end(&json);

    struct sheet sheets[SUMMARY_SHEETS];
    summary_sheets(summary, sheets);
    for (size_t i = 0; i < SUMMARY_SHEETS; i++)
        sheet_emit(&json, &sheets[i]);
    emit_end(&json);
}
