// What audit report says: the totals, and a table for each question. It counts the requests that the log
// reader passes on, and owns the rows. print.c and page.c show them.
#pragma once

#include "tools/logs/event.h"
#include "tools/output/tally.h"
#include "tools/summary/timeline.h"

enum summary_table {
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
    ROW_DETAIL, // the status, the source address, or what kubectl says it was doing
    ROW_COMMAND,
    ROW_EXAMPLE, // of the first request of the row; in `tunnels`, the audit ID
    ROW_FIELDS,
};

// Zeroed memory with a policy is an empty one.
struct summary {
    const struct policy *policy;
    bool keeps_tunnels;
    uint64_t totals[REQUEST_RESULT_COUNT], legacy_count, stale_count, would_refuse_count;
    bool has_people;                  // some request was made by another than its caller
    struct tally tables[TABLE_COUNT]; // a row has a count for each result
    struct tally tunnels;             // a row for each exec and attach, which a recording may belong to
    struct timeline timeline;
    struct path path;
};

// `context` is the summary.
void summary_take(void *context, const struct log_event *event);
// Sorts the rows.
void summary_finish(struct summary *summary);
uint64_t summary_total(const struct summary *summary);
// The row of TABLE_CALLS, or NULL.
const struct tally_row *summary_find_calls(const struct summary *summary, struct span user,
                                           struct span route);
void summary_free(struct summary *summary);
