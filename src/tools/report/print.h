// A finished report's tables: their titles and columns, for a terminal and as JSON.
#pragma once

#include "tools/logs/reader.h"
#include "tools/output/sheet.h"
#include "tools/report/report.h"
#include "tools/report/sessions.h"

// It borrows from the report.
struct sheet report_sheet(const struct report *report, enum report_table table);
// A table that only some setups can fill, such as one for --observe-only, is shown only when it has rows.
bool report_shows(const struct report *report, enum report_table table);
// For each table in which some requests found no room.
void report_write_notices(const struct report *report, struct notices *notices);
void report_print(FILE *out, const struct report *report, const struct report_sessions *sessions);
// False when out of memory.
MUST_USE bool report_print_json(FILE *out, const struct report *report,
                                const struct report_sessions *sessions, const struct log_reader *reader);
