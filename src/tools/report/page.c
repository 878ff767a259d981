#include "tools/report/page.h"

#include "tools/report/print.h"

#include <inttypes.h>

#define HEAT_CALLER_LIMIT 100
#define HEAT_ROUTE_LIMIT 40
#define HEAT_LEVELS 6
#define ROW_LIMIT 2000

// The policy is a second line of defence: should a caller's text ever become markup, it could do nothing.
static const char head[] =
    "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>kubelet-gate audit report</title>\n<style>\n"
    ":root{color-scheme:light dark;--ink:#1c2430;--quiet:#5b6675;--paper:#fff;--line:#dde2e9;\n"
    "--allowed:#2563c9;--refused:#d1451b;--undecided:#98a2b0}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e9f0;--quiet:#9aa6b6;--paper:#14181f;--line:#2e3642;\n"
    "--allowed:#3b7be0;--refused:#ff8557}}\n"
    "body{font:14px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1280px;\n"
    "margin:0 auto;padding:24px}h1{margin:0}h2{font-size:18px;margin:36px 0 8px}.quiet{color:var(--quiet)}\n"
    ".warning{border-left:4px solid var(--refused);padding:4px 12px;overflow-wrap:anywhere}\n"
    ".totals{display:flex;flex-wrap:wrap;gap:12px}.totals b{display:block;font-size:24px}\n"
    ".totals div{flex:1 0 110px;border:1px solid var(--line);border-radius:6px;padding:10px 14px}\n"
    "i{display:inline-block;width:10px;height:10px;margin-right:6px}.allowed{background:var(--allowed)}\n"
    ".refused{background:var(--refused)}.undecided{background:var(--undecided)}\n"
    ".timeline{display:flex;height:160px;border:solid var(--line);border-width:1px 0}\n"
    ".timeline div{flex:1;display:flex;flex-direction:column-reverse;padding:0 .05%}\n"
    ".timeline div:hover{background:var(--line)}.timeline span{min-height:2px}\n"
    ".axis{display:flex;justify-content:space-between}.scroll{overflow-x:auto}\n"
    "table{border-collapse:collapse;width:100%}th{color:var(--quiet);font-weight:600}\n"
    "td,th{padding:5px 7px;text-align:left;vertical-align:top;border-bottom:1px solid var(--line)}\n"
    "td,.heat tbody th,summary span{unicode-bidi:isolate}td.word,td.time{white-space:nowrap}\n"
    "td.text,td.note,.heat tbody th,pre{white-space:pre-wrap;overflow-wrap:anywhere}td.text{min-width:6em}\n"
    ".sheet{font-size:13px}td.note{min-width:18em}td.note,pre,code{font:12px/1.6 ui-monospace,monospace}td:empty:after{content:'-'}\n"
    ".heat td:empty:after{content:none}.heat tbody th{min-width:10em;max-width:32em}\n"
    "details{border-bottom:1px solid var(--line);padding:6px 0}summary{cursor:pointer;overflow-wrap:anywhere}\n"
    "summary span{margin-right:12px}pre{border:1px solid var(--line);border-radius:6px;padding:10px}\n"
    "h3{font-size:15px;margin:22px 0 0;overflow-wrap:anywhere}h4{font-size:13px;margin:8px 0 0;color:var(--quiet)}\n"
    ".flaw{color:var(--refused);font-weight:600}\n"
    ".number{text-align:right;font-variant-numeric:tabular-nums}\n"
    ".heat{width:auto}.heat tbody th{color:inherit;font-weight:400}\n"
    ".heat thead th{text-align:center;vertical-align:bottom;font-size:12px;padding:5px 4px}\n"
    ".heat td{text-align:center;vertical-align:middle;min-width:36px;border:1px solid var(--line);\n"
    "background:color-mix(in srgb,var(--allowed) calc(var(--heat,0)*11%),var(--paper))}\n"
    ".heat td.had-refusal{box-shadow:inset 0 0 0 2px var(--refused)}\n"
    // Where the columns no longer fit, each row becomes a block of labelled lines.
    "@media(max-width:1200px){.sheet,.sheet tbody,.sheet tr{display:block}.sheet tr:first-child{display:none}\n"
    ".sheet tr{border-bottom:1px solid var(--line);padding:8px 0}\n"
    ".sheet tr td{display:flex;border:0;padding:1px 0;min-width:0;text-align:left;white-space:pre-wrap}\n"
    ".sheet td:before{content:attr(data-label);flex:0 0 92px;color:var(--quiet);font:13px system-ui,sans-serif}}\n"
    "@media(max-width:600px){body{padding:12px}h1{font-size:22px}.axis{font-size:12px}}\n"
    "</style></head><body>\n<h1>kubelet-gate audit report</h1>\n";

static void print_totals(FILE *out, const struct report *report)
{
    char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
    fprintf(out,
            "<h2>Requests</h2>\n<p class=\"quiet\">%s to %s</p>\n<div class=\"totals\"><div><b>%" PRIu64
            "</b>requests</div>\n",
            time_format(report->timeline.first, first).ptr, time_format(report->timeline.last, last).ptr,
            report_total(report));
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        fprintf(out, "<div><b>%" PRIu64 "</b><i class=\"%s\"></i>%s</div>\n", report->totals[i],
                request_result_names[i], request_result_names[i]);
    if (report->would_refuse_count > 0)
        fprintf(out, "<div><b>%" PRIu64 "</b>would be refused</div>\n", report->would_refuse_count);
    fprintf(out, "<div><b>%" PRIu64 "</b>by nodes/proxy</div><div><b>%" PRIu64 "</b>stale</div></div>\n",
            report->legacy_count, report->stale_count);
}

static void print_counts(FILE *out, const uint64_t *counts)
{
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        fprintf(out, "%s%" PRIu64 " %s", i > 0 ? ", " : "", counts[i], request_result_names[i]);
}

static void print_timeline(FILE *out, const struct timeline *timeline)
{
    char time[TIME_TEXT_SIZE];
    int64_t start = 0, width = timeline->width;
    uint64_t peak = 1;
    size_t length = timeline_length(timeline);
    for (size_t i = 0; i < length; i++) {
        const uint64_t *counts = timeline_bucket(timeline, i, &start);
        peak = MAX(peak, counts[REQUEST_ALLOWED] + counts[REQUEST_REFUSED] + counts[REQUEST_UNDECIDED]);
    }
    static const struct unit {
        int64_t seconds;
        const char *name;
    } units[] = {{86400, "day"}, {3600, "hour"}, {60, "minute"}, {1, "second"}};
    const struct unit *unit = units;
    while (unit->seconds > MAX(width, 1))
        unit++;
    fprintf(out,
            "<h2>Timeline</h2>\n<p class=\"quiet\">Each bar is %" PRId64
            " %s%s; the highest stands for %" PRIu64
            ".</p>\n<div class=\"timeline\" role=\"img\" aria-label=\"Requests over time\">\n",
            width / unit->seconds, unit->name, width == unit->seconds ? "" : "s", peak);
    for (size_t i = 0; i < length; i++) {
        const uint64_t *counts = timeline_bucket(timeline, i, &start);
        fprintf(out, "<div title=\"%s: ", time_format(start, time).ptr);
        print_counts(out, counts);
        fputs("\">", out);
        for (size_t result = 0; result < REQUEST_RESULT_COUNT; result++)
            if (counts[result] > 0)
                fprintf(out, "<span class=\"%s\" style=\"height:%.1f%%\"></span>",
                        request_result_names[result], 100 * (double)counts[result] / (double)peak);
        fputs("</div>\n", out);
    }
    timeline_bucket(timeline, 0, &start);
    fprintf(out, "</div>\n<div class=\"axis quiet\"><span>%s</span>", time_format(start, time).ptr);
    fprintf(out, "<span>%s</span></div>\n", time_format(start + (int64_t)length * width, time).ptr);
}

// The busiest callers or routes come first.
static void rank(const struct tally *calls, size_t field, struct tally *ranking)
{
    for (size_t i = 0; i < calls->count; i++) {
        struct tally_row *row = tally_note(ranking, &calls->rows[i]->fields[field], 1, 1, 0);
        if (row)
            row->counts[0] += tally_row_total(calls->rows[i]);
    }
    // A tally sorts by time, so the negated count stands in for one.
    for (size_t i = 0; i < ranking->count; i++)
        ranking->rows[i]->last = -(int64_t)ranking->rows[i]->counts[0];
    tally_sort(ranking, true);
}

static int bit_length(uint64_t number)
{
    return 64 - __builtin_clzll(number | 1);
}

static void print_heat_cell(FILE *out, const struct tally_row *row, uint64_t peak)
{
    if (!row) {
        fputs("<td></td>", out);
        return;
    }
    uint64_t total = tally_row_total(row);
    fprintf(out, "<td%s style=\"--heat:%d\" title=\"",
            row->counts[REQUEST_REFUSED] > 0 ? " class=\"had-refusal\"" : "",
            1 + (HEAT_LEVELS - 1) * bit_length(total) / bit_length(peak));
    print_counts(out, row->counts);
    fprintf(out, "\">%" PRIu64 "</td>", total);
}

static void print_heat_heading(FILE *out, const char *scope, struct span name)
{
    fprintf(out, "<th scope=\"%s\">", scope);
    text_print_html(out, name.len > 0 ? name : SPAN("-"));
    fputs("</th>", out);
}

static bool print_heat_map(FILE *out, const struct report *report)
{
    const struct tally *calls = &report->tables[TABLE_CALLS];
    struct tally callers = {0}, routes = {0};
    uint64_t peak = 0;
    rank(calls, ROW_USER, &callers);
    rank(calls, ROW_ROUTE, &routes);
    size_t caller_count = MIN(callers.count, HEAT_CALLER_LIMIT),
           route_count = MIN(routes.count, HEAT_ROUTE_LIMIT);
    for (size_t i = 0; i < calls->count; i++)
        peak = MAX(peak, tally_row_total(calls->rows[i]));

    fputs(
        "<h2>Callers by route</h2>\n<p class=\"quiet\">A stronger colour is more requests, on a logarithmic scale. "
        "An outline marks refusals. A dash is no user, or no route.</p>\n"
        "<div class=\"scroll\"><table class=\"heat\"><thead><tr><th></th>",
        out);
    for (size_t j = 0; j < route_count; j++)
        print_heat_heading(out, "col", routes.rows[j]->fields[0]);
    fputs("</tr></thead><tbody>\n", out);
    for (size_t i = 0; i < caller_count; i++) {
        fputs("<tr>", out);
        print_heat_heading(out, "row", callers.rows[i]->fields[0]);
        for (size_t j = 0; j < route_count; j++)
            print_heat_cell(
                out, report_find_calls(report, callers.rows[i]->fields[0], routes.rows[j]->fields[0]), peak);
        fputs("</tr>\n", out);
    }
    fputs("</tbody></table></div>\n", out);
    if (caller_count < callers.count || route_count < routes.count)
        fprintf(out,
                "<p class=\"warning\">These are the busiest %zu of %zu callers, and %zu of %zu routes.</p>\n",
                caller_count, callers.count, route_count, routes.count);
    bool complete = callers.left_out + routes.left_out == 0;
    tally_free(&callers);
    tally_free(&routes);
    return complete;
}

static void print_paragraphs(FILE *out, const char *opening, struct span lines)
{
    while (lines.len > 0) {
        fputs(opening, out);
        text_print_html(out, span_cut(&lines, '\n'));
        fputs("</p>\n", out);
    }
}

// Its table has too many columns for a page, and each session's transcript has the rest.
static void print_flawed_sessions(FILE *out, const struct report_sessions *sessions)
{
    struct sheet sheet = sessions->sheet;
    for (struct sheet_column *column = sheet.columns; column->heading; column++) {
        column->key = column->heading;
        if (span_contains(SPAN("Container TTY Duration Exit ID"), span_of(column->heading)))
            column->heading = NULL;
    }
    if (sessions->flawed.count > 0)
        sheet_print_html(out, &sheet, ROW_LIMIT);
}

// Beside the person, the caller is the same name or the API server's, and the command needs the room more.
static void print_table(FILE *out, const struct report *report, enum report_table table)
{
    struct sheet sheet = report_sheet(report, table);
    struct sheet_column *caller = &sheet.columns[0], *next = &sheet.columns[1];
    if (next->index == ROW_PERSON && next->heading)
        caller->heading = NULL;
    sheet_print_html(out, &sheet, ROW_LIMIT);
}

bool report_print_html(FILE *out, const struct report *report, const struct report_sessions *sessions,
                       const struct notices *notices, struct error *error)
{
    AUTO_BUF struct buf period = {0};
    fputs(head, out);
    selection_describe_period(sessions->archive->selection, &period);
    print_paragraphs(out, "<p class=\"quiet\">", buf_span(&period));
    if (notices->lacks.len > 0)
        fputs("<p class=\"flaw\">This report is incomplete.</p>\n", out);
    print_paragraphs(out, "<p class=\"warning\">", buf_span(&notices->all));
    print_flawed_sessions(out, sessions);
    if (report_shows(report, TABLE_UNLOGGED))
        print_table(out, report, TABLE_UNLOGGED);
    if (report_total(report) == 0)
        fputs("<p>No requests.</p>\n", out);
    else
        print_totals(out, report);
    if (!report_sessions_print_html(out, sessions, error))
        return false;
    if (report_total(report) > 0) {
        print_timeline(out, &report->timeline);
        if (!print_heat_map(out, report))
            return fail_memory(error);
        // What needs action comes first; the heat map has already shown who called what.
        for (size_t table = TABLE_UNLOGGED; table-- > 0;)
            if (report_shows(report, table))
                print_table(out, report, table);
    }
    fputs("</body></html>\n", out);
    return !period.failed || fail_memory(error);
}
