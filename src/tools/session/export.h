// Writes the sessions of a list in one of four forms.
#pragma once

#include "tools/session/listing.h"
#include "tools/session/transcript.h"

enum export_form {
    FORM_ASCIICAST,
    FORM_TEXT,
    FORM_RAW,
    FORM_REPLAY
};

struct export_options {
    enum export_form form;
    enum input_form input_form;
    enum channel_id channel; // for FORM_RAW
    double speed;            // for FORM_REPLAY, as is the next
    int64_t idle_limit;
    const char *folder; // for a file of each session, in place of standard output; or NULL
};

extern const char *const channel_names[CHANNEL_STDERR + 1];

// Whether the options leave room for only one session.
bool export_takes_one(const struct export_options *options);
// Fails if the list has no recording, or several where one must do. If what it writes lacks something, the
// notices say so, and have failed.
MUST_USE bool export_sessions(const struct export_options *options, struct archive *archive,
                              const struct session_list *list, struct notices *notices, struct error *error);
