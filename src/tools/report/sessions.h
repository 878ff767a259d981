// What a report says of sessions: which of them lack something, and on the page each one with its transcript.
#pragma once

#include "tools/session/listing.h"

// Of a recording, for the page. A transcript is cut sooner, unless the recording is nearly all control.
#define PAGE_RECORDING_LIMIT (16 * MIB)

// Zero it, and set the archive.
struct report_sessions {
    struct archive *archive;
    struct session_list all, flawed;
    struct tally rows;
    struct sheet sheet; // of the flawed ones
};

// After all input. False when out of memory.
MUST_USE bool report_sessions_finish(struct report_sessions *sessions, struct notices *notices);
// By person and day.
MUST_USE bool report_sessions_print_html(FILE *out, const struct report_sessions *sessions,
                                         struct error *error);
void report_sessions_free(struct report_sessions *sessions);
