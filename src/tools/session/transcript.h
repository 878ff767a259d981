// A session as plain text: what its terminal showed, and what was typed.
#pragma once

#include "tools/session/archive.h"
#include "tools/session/display.h"
#include "tools/session/typing.h"

enum input_form {
    INPUT_LEFT_OUT,
    INPUT_AS_LINES,
    INPUT_AS_KEYS,
};

// Turns moments into lines. No I/O.
struct transcript {
    enum input_form input_form;
    struct terminal_filter filters[CHANNEL_STDERR + 1];
    struct display display;
    struct typing typing;
};

// NULL when out of memory. A size of 0 is one that the caller never stated.
struct transcript *transcript_new(struct line_sink *sink, enum input_form input_form, bool has_terminal,
                                  unsigned columns, unsigned rows);
moment_fn transcript_take;
// Passes on what is left, and frees it.
void transcript_finish(struct transcript *transcript);
// All three, for a session of the archive.
MUST_USE bool transcript_read(struct archive *archive, const struct session *session,
                              enum input_form input_form, struct line_sink *sink, struct error *error);

// Prints each line after its time and its side, which a session cannot forge, and with no control but tab.
// Zero it, and set the first group.
struct transcript_printer {
    struct line_sink sink; // its `take` is transcript_print_line
    FILE *out;
    int64_t started;   // in microseconds since 1970
    size_t size_limit; // at about which the sink is done; 0 for none

    uint64_t micros;
    size_t size;
};

void transcript_print_line(struct line_sink *sink, const struct text_line *line);
// Who, where, when, the command and the recording's state. False when out of memory.
MUST_USE bool transcript_print_head(FILE *out, const struct session *session);
