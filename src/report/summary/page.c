// A summary as one page: totals, a timeline, a heat map of callers by routes, and the tables.
#include "report/summary/summary.h"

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
    "td,th{padding:5px 10px;text-align:left;vertical-align:top;border-bottom:1px solid var(--line)}\n"
    "td,.heat tbody th{unicode-bidi:isolate}td.text{white-space:pre}td.time{white-space:nowrap}\n"
    "td.text:first-child,td.note,.heat tbody th{white-space:pre-wrap;overflow-wrap:anywhere;min-width:16em;\n"
    "max-width:32em}td.note{font:12px/1.6 ui-monospace,monospace}td.text:empty:before{content:'-'}\n"
    ".number{text-align:right;font-variant-numeric:tabular-nums}\n"
    ".heat{width:auto}.heat tbody th{color:inherit;font-weight:400}\n"
    ".heat thead th{text-align:center;vertical-align:bottom;font-size:12px;padding:5px 4px}\n"
    ".heat td{text-align:center;vertical-align:middle;min-width:36px;border:1px solid var(--line);\n"
    "background:color-mix(in srgb,var(--allowed) calc(var(--heat,0)*11%),var(--paper))}\n"
    ".heat td.had-refusal{box-shadow:inset 0 0 0 2px var(--refused)}\n"
    "</style></head><body>\n<h1>kubelet-gate audit report</h1>\n";

static void print_totals(FILE *out, const struct summary *summary)
{
    char first[TIME_TEXT_SIZE], last[TIME_TEXT_SIZE];
    fprintf(out,
            "<p class=\"quiet\">%s to %s</p>\n<div class=\"totals\"><div><b>%" PRIu64 "</b>requests</div>\n",
            time_format(summary->timeline.first, first).ptr, time_format(summary->timeline.last, last).ptr,
            summary_total(summary));
    for (size_t i = 0; i < REQUEST_RESULT_COUNT; i++)
        fprintf(out, "<div><b>%" PRIu64 "</b><i class=\"%s\"></i>%s</div>\n", summary->totals[i],
                request_result_names[i], request_result_names[i]);
    fprintf(out, "<div><b>%" PRIu64 "</b>by nodes/proxy</div><div><b>%" PRIu64 "</b>stale</div></div>\n",
            summary->legacy_count, summary->stale_count);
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
    int64_t unit = width >= 86400 ? 86400 : width >= 3600 ? 3600 : width >= 60 ? 60 : 1;
    fprintf(out,
            "<h2>Timeline</h2>\n<p class=\"quiet\">Each bar is %" PRId64
            " %s%s; the highest stands for %" PRIu64
            ".</p>\n<div class=\"timeline\" role=\"img\" aria-label=\"Requests over time\">\n",
            width / unit,
            unit == 86400  ? "day"
            : unit == 3600 ? "hour"
            : unit == 60   ? "minute"
                           : "second",
            width == unit ? "" : "s", peak);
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

// The busiest of the callers (field 0) or routes (field 1) come first.
static void rank(const struct tally *calls, size_t field, struct tally *ranking)
{
    for (size_t i = 0; i < calls->count; i++) {
        struct tally_row *row = tally_note(ranking, &calls->rows[i]->fields[field], 1, 1, 0);
        if (row)
            row->counts[0] += tally_row_total(calls->rows[i]);
    }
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

static bool print_heat_map(FILE *out, const struct tally *calls)
{
    struct tally callers = {0}, routes = {0};
    uint64_t peak = 0;
    rank(calls, 0, &callers);
    rank(calls, 1, &routes);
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
        for (size_t j = 0; j < route_count; j++) {
            struct span key[] = {callers.rows[i]->fields[0], routes.rows[j]->fields[0]};
            print_heat_cell(out, tally_find(calls, key, 2), peak);
        }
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

bool summary_print_html(FILE *out, const struct summary *summary, struct span notices)
{
    bool complete = true;
    fputs(head, out);
    while (notices.len > 0) {
        fputs("<p class=\"warning\">", out);
        text_print_html(out, span_cut(&notices, '\n'));
        fputs("</p>\n", out);
    }
    if (summary_total(summary) == 0) {
        fputs("<p>No requests.</p>\n", out);
    } else {
        print_totals(out, summary);
        print_timeline(out, &summary->timeline);
        complete = print_heat_map(out, &summary->calls);
        struct sheet sheets[SUMMARY_SHEETS];
        summary_sheets(summary, sheets);
        // What needs action comes first; the heat map has already shown who called what.
        for (size_t i = SUMMARY_SHEETS; i-- > 0;)
            sheet_print_html(out, &sheets[i], ROW_LIMIT);
    }
    fputs("</body></html>\n", out);
    return complete;
}
