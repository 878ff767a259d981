// A session as plain text, with no control character but tab and newline. Edits within a line are applied as
// a terminal would, so a command reads as it was entered. A line that is written anew after a carriage return
// is kept beside the new one. With input, each line starts with "in  | " or "out | ", which output cannot
// forge.
#pragma once

#include "tools/session/decoder.h"
#include "tools/session/terminal.h"

#include <stdio.h>

#define TRANSCRIPT_WIDTH 4096 // characters, after which a line is broken

struct text_line {
    char cells[TRANSCRIPT_WIDTH][4]; // one character each, padded with NULs
    size_t len, cursor;
};

// Zero it, and set the first two.
struct transcript {
    FILE *out;
    bool with_input;

    struct terminal_filter filters[CHANNEL_STDERR + 1];
    struct text_line shown, typed;
    bool returned;     // the last thing shown was a carriage return
    bool typed_return; // and the same for what was typed
};

moment_fn transcript_take;
void transcript_finish(struct transcript *transcript);
