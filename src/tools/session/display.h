// What a session's output showed on a terminal. libvterm moves the cursor, and a grid keeps the characters.
// A recording is hostile input, so libvterm gets only whole sequences that draw, with few and small numbers.
#pragma once

#include "tools/session/grid.h"
#include "tools/session/terminal.h"

// Zero it. It must not move after display_begin.
struct display {
    struct VTerm *terminal;
    struct grid grids[2], *grid; // the usual screen and the alternate one, and the one that shows
    bool adds_returns;           // without a terminal in the pod, the user's own does that
    int writing_row;             // of the cursor, while a character is written; otherwise -1
    uint32_t lone_mark;          // a combining mark that waits for a character
    bool is_cell_full;
    bool is_past_margin; // the last character filled its row, and the cursor has not moved
    char last_character[sizeof(uint32_t)];
    size_t last_len;
};

// A size of 0 is one that the caller never stated.
void display_begin(struct display *display, struct line_sink *sink, bool has_terminal, unsigned columns,
                   unsigned rows);
void display_advance(struct display *display, uint64_t micros);
void display_resize(struct display *display, unsigned columns, unsigned rows);
// The context is the display.
token_fn display_take;
// Passes on what is left, and frees it.
void display_finish(struct display *display);
