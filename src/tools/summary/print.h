// A finished summary's tables: their titles and columns, for a terminal and as JSON.
#pragma once

#include "tools/logs/reader.h"
#include "tools/output/sheet.h"
#include "tools/summary/summary.h"

// It borrows from the summary.
struct sheet summary_sheet(const struct summary *summary, enum summary_table table);
// A table that only some setups can fill, such as one for --observe-only, is shown only when it has rows.
bool summary_shows(const struct summary *summary, enum summary_table table);
// Adds a line for each table in which some requests found no room. False if there is one.
bool summary_write_notices(const struct summary *summary, struct buf *notices);
void summary_print(FILE *out, const struct summary *summary);
void summary_print_json(FILE *out, const struct summary *summary, const struct log_reader *reader);
