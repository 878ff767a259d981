#include "tools/session/grid.h"

#include "tools/output/text.h"

#include <stdlib.h>

// One stroke of drawing may come in several pieces, but not this many microseconds apart.
#define STROKE_MICROS 50000
#define STILL_MICROS 1000000
// An editor's ruler changes with every key. A change this small waits for the next screen.
#define SMALL_CHANGE 4

static bool is_blank(const struct cell *cell)
{
    return cell->codes[0] == 0 && !cell->is_tail;
}

static void write_row(struct buf *out, const struct row *row, int width)
{
    for (int column = 0; column < MAX(row->len, width); column++) {
        const struct cell *cell = column < row->len ? &row->cells[column] : NULL;
        if (!cell || is_blank(cell))
            buf_add_char(out, ' ');
        for (size_t i = 0; cell && i < CELL_CODE_LIMIT && cell->codes[i]; i++)
            utf8_write(out, cell->codes[i]);
    }
}

static void settle(struct row *row)
{
    for (int column = 0; column < MIN(row->new_end, row->len); column++)
        row->cells[column].is_new = false;
    row->new_end = 0;
    row->is_changed = false;
}

static void pass_on(struct grid *grid, uint64_t micros, enum text_mark mark, struct buf *text)
{
    while (text->len > 0 && text->data[text->len - 1] == ' ')
        text->len--;
    grid->sink->out_of_memory |= text->failed;
    grid->sink->take(grid->sink, &(struct text_line){micros, false, mark, buf_span(text)});
    buf_clear(text);
}

// A wide character that did not fit leaves a gap at the end of the row, which is no space.
static int wrapped_width(const struct grid *grid, const struct row *row)
{
    bool wide_follows = row[1].len > 1 && row[1].cells[1].is_tail;
    return grid->column_count - wide_follows;
}

static int start_of_line(const struct grid *grid, int row)
{
    while (row > 0 && grid->rows[row - 1].wraps)
        row--;
    return row;
}

// Passes on the line that starts in this row, if it has changed and has text. Returns the row after it.
static int pass_on_line(struct grid *grid, int start, enum text_mark mark)
{
    AUTO_BUF struct buf own = {0};
    struct buf *text = start == 0 ? &grid->scrolled : &own;
    bool is_changed = text->len > 0, has_text = is_changed;
    uint64_t micros = 0;
    int end = start;
    do {
        is_changed |= grid->rows[end].is_changed;
        has_text |= grid->rows[end].len > 0;
        micros = MAX(micros, grid->rows[end].changed_at);
    } while (grid->rows[end++].wraps && end < grid->row_count);
    for (struct row *row = &grid->rows[start]; is_changed && row < &grid->rows[end]; row++) {
        write_row(text, row, row + 1 < &grid->rows[end] ? wrapped_width(grid, row) : 0);
        settle(row);
    }
    if (is_changed && has_text)
        pass_on(grid, micros, mark, text);
    buf_clear(text);
    return end;
}

// The lines above it come first.
static void pass_on_lines(struct grid *grid, int row, enum text_mark mark)
{
    int start = start_of_line(grid, row);
    for (int above = 0; above < start;)
        above = pass_on_line(grid, above, MARK_LINE);
    pass_on_line(grid, start, mark);
}

static void pass_on_screen(struct grid *grid)
{
    AUTO_BUF struct buf text = {0};
    int end = 0;
    bool is_changed = false;
    for (int row = 0; row < grid->row_count; row++) {
        end = grid->rows[row].len > 0 ? row + 1 : end;
        is_changed |= grid->rows[row].is_changed;
        settle(&grid->rows[row]);
    }
    if (!is_changed || end == 0)
        return;
    pass_on(grid, grid->changed_at, MARK_SCREEN, &text);
    for (int row = 0; row < end; row++) {
        write_row(&text, &grid->rows[row], 0);
        pass_on(grid, grid->changed_at, MARK_ROW, &text);
    }
}

void grid_flush(struct grid *grid)
{
    if (grid->has_changes && grid->is_drawn)
        pass_on_screen(grid);
    else if (grid->has_changes)
        pass_on_lines(grid, grid->row_count - 1, MARK_LINE);
    grid->has_changes = false;
}

void grid_advance(struct grid *grid, uint64_t now)
{
    grid->now = now;
    if (grid->is_drawn && now - grid->changed_at >= STILL_MICROS)
        grid_flush(grid);
}

static bool is_mostly_new(const struct grid *grid)
{
    int used = 0, changed = 0;
    for (int row = 0; row < grid->row_count; row++) {
        used += grid->rows[row].len > 0;
        changed += grid->rows[row].new_end > 0;
    }
    return changed >= 3 && 2 * changed > used;
}

static bool is_small_change(const struct row *row)
{
    int new_count = 0, old_count = 0;
    for (const struct cell *cell = row->cells; cell < row->cells + row->len; cell++) {
        new_count += cell->is_new;
        old_count += !cell->is_new && !is_blank(cell);
    }
    return new_count <= SMALL_CHANGE && old_count > 0;
}

// Before a row loses text, from this column on. A row that is being rewritten from left to right is half old
// and half new, which nobody saw.
static void save(struct grid *grid, int index, int column, bool loses_all)
{
    AUTO_BUF struct buf text = {0};
    struct row *row = &grid->rows[index];
    if (row->new_end == 0 || (column >= row->new_end && grid->now - row->changed_at < STROKE_MICROS))
        return;
    if (!grid->is_drawn) {
        pass_on_lines(grid, index, MARK_REPLACED);
    } else if (is_mostly_new(grid)) {
        pass_on_screen(grid);
    } else if (loses_all || !is_small_change(row)) {
        write_row(&text, row, 0);
        pass_on(grid, row->changed_at, MARK_REPLACED, &text);
        settle(row);
    }
}

static void touch(struct grid *grid, struct row *row)
{
    while (row->len > 0 && is_blank(&row->cells[row->len - 1]))
        row->len--;
    row->is_changed = grid->has_changes = true;
    row->changed_at = grid->changed_at = grid->now;
}

static bool has_row(const struct grid *grid, int row)
{
    return row >= 0 && row < grid->row_count;
}

// Half a wide character cannot stay.
static void blank_cells(struct grid *grid, int index, int from, int to)
{
    struct row *row = &grid->rows[index];
    to = MIN(to, row->len);
    if (from >= to)
        return;
    from -= from > 0 && row->cells[from].is_tail;
    to += to < row->len && row->cells[to].is_tail;
    int first = from;
    while (first < to && is_blank(&row->cells[first]))
        first++;
    if (first == to)
        return;
    save(grid, index, first, false);
    memset(row->cells + from, 0, (size_t)(to - from) * sizeof *row->cells);
    touch(grid, row);
}

void grid_erase(struct grid *grid, int row, int from, int to)
{
    if (!has_row(grid, row))
        return;
    blank_cells(grid, row, MAX(from, 0), to);
    grid->rows[row].wraps &= to < grid->column_count;
}

static size_t code_count(const struct cell *cell)
{
    size_t count = 0;
    while (count < CELL_CODE_LIMIT && cell->codes[count])
        count++;
    return count;
}

void grid_put(struct grid *grid, int index, int column, const uint32_t *codes, int width)
{
    struct cell cell = {.is_new = true};
    if (!has_row(grid, index) || column < 0 || width < 1 || column + width > grid->column_count)
        return;
    struct row *row = &grid->rows[index];
    if (codes[0] == ' ' && codes[1] == 0) {
        grid_erase(grid, index, column, column + width);
        return;
    }
    if (!row->cells && !(row->cells = calloc(GRID_COLUMN_LIMIT, sizeof cell))) {
        grid->sink->out_of_memory = true;
        return;
    }
    for (size_t i = 0; i < CELL_CODE_LIMIT && codes[i]; i++)
        cell.codes[i] = codes[i];
    // A combining mark comes as its character once more, with the mark added.
    size_t kept = code_count(&row->cells[column]);
    bool adds_only = kept > 0 && memcmp(row->cells[column].codes, cell.codes, kept * sizeof *codes) == 0;
    row->wraps &= column + width < grid->column_count;
    if (adds_only && kept == code_count(&cell))
        return;
    if (!adds_only)
        blank_cells(grid, index, column, column + width);
    row->cells[column] = cell;
    for (int i = 1; i < width; i++)
        row->cells[column + i] = (struct cell){.is_tail = true};
    row->len = MAX(row->len, column + width);
    row->new_end = MAX(row->new_end, column + width);
    touch(grid, row);
}

void grid_shift(struct grid *grid, int index, int from, int count)
{
    int width = grid->column_count;
    if (!has_row(grid, index) || from < 0 || from >= grid->rows[index].len)
        return;
    struct row *row = &grid->rows[index];
    int distance = MIN(abs(count), width - from);
    size_t moved = (size_t)(width - from - distance) * sizeof *row->cells;
    struct cell *near = row->cells + from, *far = near + distance;
    blank_cells(grid, index, count > 0 ? from : width - distance, count > 0 ? from + distance : width);
    memmove(count > 0 ? near : far, count > 0 ? far : near, moved);
    memset(count > 0 ? row->cells + width - distance : near, 0, (size_t)distance * sizeof *row->cells);
    if (count < 0 && row->new_end > from)
        row->new_end = MIN(row->new_end + distance, width);
    row->len = width;
    touch(grid, row);
}

static void drop_row(struct grid *grid, int index, bool moves_up)
{
    struct row *row = &grid->rows[index];
    if (grid->is_drawn) {
        save(grid, index, 0, true);
    } else if (index == 0 && moves_up && row->wraps && (row->is_changed || grid->scrolled.len > 0) &&
               grid->scrolled.len < TEXT_LINE_LIMIT) {
        write_row(&grid->scrolled, row, wrapped_width(grid, row));
        row[1].new_end = MAX(row[1].new_end, 1);
        touch(grid, &row[1]);
    } else if (row->is_changed || (index == 0 && grid->scrolled.len > 0)) {
        pass_on_lines(grid, index, MARK_LINE);
    }
    if (row->len > 0)
        memset(row->cells, 0, (size_t)row->len * sizeof *row->cells);
    *row = (struct row){.cells = row->cells};
}

void grid_scroll(struct grid *grid, int from, int to, int count)
{
    from = MAX(from, 0);
    to = MIN(to, grid->row_count);
    for (int left = MIN(abs(count), to - from); left > 0; left--) {
        int leaving = count > 0 ? from : to - 1, entering = count > 0 ? to - 1 : from;
        drop_row(grid, leaving, count > 0);
        struct row emptied = grid->rows[leaving], *top = &grid->rows[from];
        memmove(count > 0 ? top : top + 1, count > 0 ? top + 1 : top, (size_t)(to - from - 1) * sizeof *top);
        grid->rows[entering] = emptied;
    }
}

void grid_resize(struct grid *grid, int row_count, int column_count)
{
    for (int row = 0; row < grid->row_count; row++)
        if (grid->rows[row].len > (row < row_count ? column_count : 0) || grid->rows[row].wraps)
            grid_flush(grid);
    for (int index = 0; index < grid->row_count; index++) {
        struct row *row = &grid->rows[index];
        bool was_changed = row->is_changed;
        blank_cells(grid, index, index < row_count ? column_count : 0, GRID_COLUMN_LIMIT);
        row->is_changed = was_changed;
        row->wraps = false;
    }
    grid->row_count = row_count;
    grid->column_count = column_count;
}

void grid_finish_line(struct grid *grid, int row)
{
    AUTO_BUF struct buf nothing = {0};
    if (grid->is_drawn || !has_row(grid, row))
        return;
    bool is_empty = grid->rows[row].len == 0 && start_of_line(grid, row) == row;
    pass_on_lines(grid, row, MARK_LINE);
    if (is_empty)
        pass_on(grid, grid->now, MARK_LINE, &nothing);
}

bool grid_is_blank(const struct grid *grid)
{
    for (int row = 0; row < grid->row_count; row++)
        if (grid->rows[row].len > 0)
            return false;
    return true;
}

void grid_free(struct grid *grid)
{
    for (int row = 0; row < GRID_ROW_LIMIT; row++)
        free(grid->rows[row].cells);
    buf_free(&grid->scrolled);
}
