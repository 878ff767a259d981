// What audit report says: the totals, and a table for each question. It counts the requests that the log
// reader passes on, and owns the rows. print.c and page.c show them.
#pragma once

#include "tools/logs/event.h"
#include "tools/output/tally.h"
#include "tools/report/timeline.h"

enum report_table {
    TABLE_CALLS,
    TABLE_REFUSALS,
    TABLE_POD_LOGS,
    TABLE_COMMANDS,
    TABLE_LEGACY,
    TABLE_WOULD_REFUSE,
    TABLE_UNLOGGED, // calls with the API server's identity that its log lacks
    TABLE_COUNT,
};

// The fields of a row. Each table fills those that it shows. All but the example tell rows apart.
enum {
    ROW_USER,
    ROW_ROUTE,
    ROW_PERSON,
    ROW_ATTRIBUTION,
    ROW_CANDIDATES,
    ROW_NODE,
    ROW_TARGET,
    ROW_RESULT, // allowed or refused; or the outcome, the way in, the missing grant or the suspicion
    ROW_DETAIL, // the status, or the source address
    ROW_COMMAND,
    ROW_EXAMPLE, // of the first request of the row
    ROW_FIELDS,
};

// Zeroed memory with a policy is an empty one.
struct report {
    const struct policy *policy;
    uint64_t totals[REQUEST_RESULT_COUNT], legacy_count, stale_count, would_refuse_count;
    bool has_people;                  // some request was made by another than its caller
    struct tally tables[TABLE_COUNT]; // a row has a count for each result
    struct timeline timeline;
    struct path path;
};

// `context` is the report.
void report_take(void *context, const struct log_event *event);
// Sorts the rows.
void report_finish(struct report *report);
uint64_t report_total(const struct report *report);
// The row of TABLE_CALLS, or NULL.
const struct tally_row *report_find_calls(const struct report *report, struct span user, struct span route);
void report_free(struct report *report);
