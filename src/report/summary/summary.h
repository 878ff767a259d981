// What audit report says: who called what, refusals, commands, and who still leans on nodes/proxy.
#pragma once

#include "report/logs/reader.h"
#include "report/output/sheet.h"
#include "report/summary/timeline.h"

#define SUMMARY_SHEETS 4

// Zeroed memory with a policy is an empty one.
struct summary {
    const struct policy *policy;
    uint64_t totals[REQUEST_RESULT_COUNT], legacy_count, stale_count;
    struct tally calls; // by caller and route, with a count for each result
    struct tally refusals, commands, legacy;
    struct timeline timeline;
    struct path path;
};

// `context` is the summary.
void summary_take(void *context, const struct log_event *event);
// Sorts the rows. False, with a line in `notices`, if some requests found no room in a table.
bool summary_finish(struct summary *summary, struct buf *notices);
void summary_free(struct summary *summary);

void summary_sheets(const struct summary *summary, struct sheet sheets[SUMMARY_SHEETS]);
uint64_t summary_total(const struct summary *summary);
void summary_print(FILE *out, const struct summary *summary);
void summary_print_json(FILE *out, const struct summary *summary, const struct log_reader *reader);
// One page that loads nothing and runs no script.
MUST_USE bool summary_print_html(FILE *out, const struct summary *summary, struct span notices);
