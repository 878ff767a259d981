#include "tools/session/display.h"

#include <stdio.h>
#include <vterm.h>

#define SMALLEST_SIZE 2 // a wide character must fit, and a line must be able to wrap

static void send(struct display *display, struct span bytes)
{
    vterm_input_write(display->terminal, bytes.ptr, bytes.len);
}

static void send_sequence(struct display *display, int first, int second, char final)
{
    char text[sizeof "\033[-2147483648;-2147483648H"];
    if (second > 0)
        snprintf(text, sizeof text, "\033[%d;%d%c", first, second, final);
    else
        snprintf(text, sizeof text, "\033[%d%c", first, final);
    send(display, span_of(text));
}

static VTermPos cursor_of(const struct display *display)
{
    VTermPos cursor;
    vterm_state_get_cursorpos(vterm_obtain_state(display->terminal), &cursor);
    return cursor;
}

// Only a wrap moves to another row, or scrolls, while a character is written.
static void note_wrap(struct display *display)
{
    if (display->writing_row >= 0 && display->writing_row < display->grid->row_count)
        display->grid->rows[display->writing_row].wraps = true;
    display->writing_row = -1;
}

static int on_glyph(VTermGlyphInfo *glyph, VTermPos at, void *context)
{
    struct display *display = context;
    uint32_t codes[CELL_CODE_LIMIT + 1] = {0};
    size_t count = 0;
    if (at.row > display->writing_row)
        note_wrap(display);
    if (display->lone_mark && glyph->width > 0)
        codes[count++] = display->lone_mark;
    for (const uint32_t *code = glyph->chars; *code && count < CELL_CODE_LIMIT; code++)
        codes[count++] = *code;
    display->is_cell_full = count == CELL_CODE_LIMIT;
    display->is_past_margin = at.col + glyph->width == display->grid->column_count;
    display->lone_mark = glyph->width > 0 ? 0 : codes[0];
    grid_put(display->grid, at.row, at.col, codes, glyph->width);
    return 1;
}

// A program that draws on the usual screen is over when that scrolls.
static void stop_drawing(struct display *display)
{
    if (display->grid == display->grids && display->grid->is_drawn) {
        grid_flush(display->grid);
        display->grid->is_drawn = false;
    }
}

static int on_scroll(VTermRect area, int downward, int rightward, void *context)
{
    struct display *display = context;
    if (downward > 0 && area.start_row == 0 && area.end_row == display->grid->row_count)
        stop_drawing(display);
    if (downward != 0) {
        note_wrap(display);
        grid_scroll(display->grid, area.start_row, area.end_row, downward);
    }
    for (int row = area.start_row; rightward != 0 && row < area.end_row; row++)
        grid_shift(display->grid, row, area.start_col, rightward);
    return 1;
}

// Terminals differ on whether erasing from a full row's end takes its last character. Keeping it loses
// nothing.
static int on_erase(VTermRect area, int selective, void *context)
{
    (void)selective;
    struct display *display = context;
    for (int row = area.start_row; row < area.end_row && !(display->is_past_margin && area.start_col > 0);
         row++)
        grid_erase(display->grid, row, area.start_col, area.end_col);
    return 1;
}

static int bound(unsigned size, int limit)
{
    return MAX((int)MIN(size, (unsigned)limit), SMALLEST_SIZE);
}

// libvterm keeps margins and a saved cursor across a change of size, even if they then lie outside. So each
// size gets a new one.
void display_resize(struct display *display, unsigned columns, unsigned rows)
{
    static const VTermStateCallbacks callbacks = {
        .putglyph = on_glyph, .scrollrect = on_scroll, .erase = on_erase};
    struct grid *grid = display->grid;
    int row_count = bound(rows, GRID_ROW_LIMIT), column_count = bound(columns, GRID_COLUMN_LIMIT);
    VTermPos cursor = {0};
    if (row_count == grid->row_count && column_count == grid->column_count)
        return;
    if (display->terminal) {
        cursor = cursor_of(display);
        vterm_free(display->terminal);
    }
    grid_scroll(grid, 0, grid->row_count, MAX(cursor.row + 1 - row_count, 0));
    for (size_t i = 0; i < COUNT_OF(display->grids); i++)
        grid_resize(&display->grids[i], row_count, column_count);
    if (!(display->terminal = vterm_new(row_count, column_count))) {
        grid->sink->out_of_memory = true;
        return;
    }
    vterm_set_utf8(display->terminal, true);
    VTermState *state = vterm_obtain_state(display->terminal);
    vterm_state_reset(state, true);
    vterm_state_set_callbacks(state, &callbacks, display);
    send_sequence(display, MIN(cursor.row + 1, row_count), MIN(cursor.col + 1, column_count), 'H');
    send(display, SPAN("\0337"));
}

void display_begin(struct display *display, struct line_sink *sink, bool has_terminal, unsigned columns,
                   unsigned rows)
{
    display->grid = display->grids;
    display->grids[0].sink = display->grids[1].sink = sink;
    display->grids[1].is_drawn = true;
    display->adds_returns = !has_terminal;
    display->writing_row = -1;
    display_resize(display,
                   columns > 0    ? columns
                   : has_terminal ? USUAL_COLUMNS
                                  : GRID_COLUMN_LIMIT,
                   rows > 0 ? rows : USUAL_ROWS);
}

void display_advance(struct display *display, uint64_t micros)
{
    grid_advance(display->grid, micros);
}

static void take_character(struct display *display, struct span character)
{
    display->writing_row = cursor_of(display).row;
    send(display, character);
    // libvterm would collect combining marks without end.
    if (display->is_cell_full)
        send(display, REPLACEMENT_CHARACTER);
    display->writing_row = -1;
}

static void finish_line(struct display *display)
{
    grid_finish_line(display->grid, cursor_of(display).row);
}

static void switch_screen(struct display *display, bool to_alternate, bool saves_cursor)
{
    struct grid *from = display->grid, *to = &display->grids[to_alternate];
    if (from == to)
        return;
    grid_flush(from);
    to->now = from->now;
    display->grid = to;
    if (saves_cursor)
        send(display, to_alternate ? SPAN("\0337") : SPAN("\0338"));
    for (int row = 0; to_alternate && row < to->row_count; row++)
        grid_erase(to, row, 0, to->column_count);
}

static void take_modes(struct display *display, struct span modes, char final)
{
    if (span_is(modes, "4"))
        send_sequence(display, 4, 0, final);
    for (modes = span_skip(modes, 1); modes.len > 0;) {
        struct span mode = span_cut(&modes, ';');
        if (span_ends_with(mode, SPAN("47")) || span_is(mode, "1049"))
            switch_screen(display, final == 'h', span_is(mode, "1049"));
        else if (span_is(mode, "1048"))
            send(display, final == 'h' ? SPAN("\0337") : SPAN("\0338"));
        else if (span_is(mode, "6") || span_is(mode, "7"))
            send(display, (struct span){(const char[]){'\033', '[', '?', mode.ptr[0], final}, 5});
    }
}

static int take_number(struct span *parameters)
{
    struct span digits = span_cut(parameters, ';');
    uint64_t number = 0;
    return digits.len == 0 || span_to_uint(digits, GRID_COLUMN_LIMIT, &number) ? (int)number
                                                                               : GRID_COLUMN_LIMIT;
}

// A program that jumps up into text is taken to draw on the whole screen, even if that is the usual one.
static void move_cursor(struct display *display, int row, int column)
{
    struct grid *grid = display->grid;
    int before = cursor_of(display).row;
    send_sequence(display, MAX(row, 1), MAX(column, 1), 'H');
    if (!grid->is_drawn && cursor_of(display).row < before && !grid_is_blank(grid)) {
        grid_flush(grid);
        grid->is_drawn = true;
    }
}

static void erase_screen(struct display *display, int part)
{
    VTermPos cursor = cursor_of(display);
    if (part == 2 || (part == 0 && cursor.row == 0 && cursor.col == 0)) {
        grid_flush(display->grid);
        stop_drawing(display);
    }
    send_sequence(display, part, 0, 'J');
}

static void take_sequence(struct display *display, struct span parameters, char final)
{
    const struct grid *grid = display->grid;
    if (final == 'h' || final == 'l') {
        take_modes(display, parameters, final);
        return;
    }
    int first = take_number(&parameters), second = take_number(&parameters);
    if (final == 'H' || final == 'f') {
        move_cursor(display, first, second);
    } else if (final == 'J') {
        erase_screen(display, first);
    } else if (final == 's' || final == 'u') { // libvterm knows only their other form
        send(display, final == 's' ? SPAN("\0337") : SPAN("\0338"));
    } else if (final == 'b') { // libvterm never ends repeating a character that has no width
        for (int i = 0; i < MAX(first, 1) && display->last_len > 0; i++)
            take_character(display, (struct span){display->last_character, display->last_len});
    } else if (final == 'r') {
        second = second > 0 ? MIN(second, grid->row_count) : grid->row_count;
        if (MAX(first, 1) < second) {
            send_sequence(display, MAX(first, 1), second, 'r');
            send(display, SPAN("\033[H"));
        }
    } else if (final != 'm') {
        send_sequence(display, final == 'K' ? first : MAX(first, 1), 0, final);
    }
}

void display_take(void *context, enum token_kind kind, struct span token)
{
    struct display *display = context;
    if (!display->terminal || display->grid->sink->is_done)
        return;
    bool chooses_characters = kind == TOKEN_SEQUENCE && span_has(SPAN("()"), token.ptr[1]);
    display->is_past_margin &=
        chooses_characters || (kind == TOKEN_SEQUENCE && span_has(SPAN("mKJ"), token.ptr[token.len - 1]));
    if (kind == TOKEN_CHARACTER) {
        memcpy(display->last_character, token.ptr, token.len);
        display->last_len = token.len;
        take_character(display, token);
    } else if (kind == TOKEN_SEQUENCE && token.ptr[1] == '[') {
        take_sequence(display, span_skip(span_head(token, token.len - 1), 2), token.ptr[token.len - 1]);
    } else {
        if (span_has(SPAN("\n\v\f"), token.ptr[0]) || span_is(token, "\033D") || span_is(token, "\033E"))
            finish_line(display);
        send(display, display->adds_returns && token.ptr[0] == '\n' ? SPAN("\r\n") : token);
    }
}

void display_finish(struct display *display)
{
    grid_flush(display->grid);
    if (display->terminal)
        vterm_free(display->terminal);
    for (size_t i = 0; i < COUNT_OF(display->grids); i++)
        grid_free(&display->grids[i]);
}
