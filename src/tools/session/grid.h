// The characters on a terminal's screen, and the rule by which they become lines: a row is passed on when it
// is finished, and also just before something in it that was never passed on is lost. While a program draws
// on the whole screen, the screen is passed on instead. No I/O.
#pragma once

#include "lib/base/buf.h"
#include "tools/session/text_line.h"

#define GRID_COLUMN_LIMIT 1024
#define GRID_ROW_LIMIT 512
#define CELL_CODE_LIMIT 6 // a character, and the marks that combine with it

struct cell {
    uint32_t codes[CELL_CODE_LIMIT]; // the rest are 0; all are in a blank
    bool is_tail;                    // the right half of a wide character
    bool is_new;                     // since the row was last passed on
};

struct row {
    struct cell *cells; // NULL until the first is written
    int len;            // beyond it, all are blank
    int new_end;        // beyond it, none is new
    uint64_t changed_at;
    bool is_changed; // since it was last passed on
    bool wraps;      // its line goes on in the next row
};

// Zero it, and set the first group.
struct grid {
    struct line_sink *sink;
    int row_count, column_count;
    uint64_t now;
    bool is_drawn; // a program draws on it as a whole; change it only after grid_flush

    struct row rows[GRID_ROW_LIMIT];
    struct buf scrolled; // the start of the top row's line
    uint64_t changed_at;
    bool has_changes;
};

// Positions beyond the grid are passed over. The ends of ranges are left out.
void grid_put(struct grid *grid, int index, int column, const uint32_t *codes, int width);
void grid_erase(struct grid *grid, int row, int from, int to);
// Moves the cells from `from` on to the left by `count`, or to the right if that is negative.
void grid_shift(struct grid *grid, int index, int from, int count);
// Moves the rows up by `count`, or down if that is negative.
void grid_scroll(struct grid *grid, int from, int to, int count);
void grid_resize(struct grid *grid, int row_count, int column_count);
// At a line feed.
void grid_finish_line(struct grid *grid, int row);
// Sets the time. A screen that has stood still for a while is passed on.
void grid_advance(struct grid *grid, uint64_t now);
// Passes on all that has changed.
void grid_flush(struct grid *grid);
bool grid_is_blank(const struct grid *grid);
void grid_free(struct grid *grid);
