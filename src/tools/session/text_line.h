// A line of a transcript, and where such lines go.
#pragma once

#include "lib/base/span.h"

#define TEXT_LINE_LIMIT (64 * KIB) // a longer one is broken

enum text_mark {
    MARK_LINE = '|',
    MARK_REPLACED = '~', // it stood there, and was then erased or drawn over
    MARK_SCREEN = '+',   // has no text; the rows of a screen follow
    MARK_ROW = ':',
};

struct text_line {
    uint64_t micros; // since the session began
    bool is_input;
    enum text_mark mark;
    struct span text;
};

struct line_sink {
    void (*take)(struct line_sink *sink, const struct text_line *line);
    bool is_done; // the owner wants no more
    bool out_of_memory;
};
