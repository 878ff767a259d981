// A finished report as one HTML page that loads nothing and runs no script: first what it lacks, then totals,
// the sessions with their transcripts, a timeline, a heat map of callers by routes, and the tables.
#pragma once

#include "tools/report/report.h"
#include "tools/report/sessions.h"

MUST_USE bool report_print_html(FILE *out, const struct report *report,
                                const struct report_sessions *sessions, const struct notices *notices,
                                struct error *error);
