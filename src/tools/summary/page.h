// A finished summary as one HTML page that loads nothing and runs no script: totals, the tables, transcripts,
// a timeline, and a heat map of callers by routes.
#pragma once

#include "tools/summary/summary.h"

// Where the page gets the recordings of tunnels. It does not decode them itself.
struct transcript_source {
    // False if there is no recording with this audit ID. The lines of `remark` say what a reader should know
    // about the text, such as that it is cut, sealed or altered.
    bool (*find)(void *context, struct span id, struct buf *text, struct buf *remark);
    void *context;
};

// `transcripts` may be NULL. False when out of memory.
MUST_USE bool summary_print_html(FILE *out, const struct summary *summary, struct span notices,
                                 const struct transcript_source *transcripts);
