#include "tools/output/sheet.h"

#include <ctype.h>
#include <inttypes.h>

// One long name must not push every other row apart.
#define PADDING_LIMIT 64

static bool is_column(const struct sheet_column *column)
{
    return column->heading || column->key;
}

static bool is_number(const struct sheet_column *column)
{
    return column->kind == COLUMN_COUNT || column->kind == COLUMN_TOTAL;
}

static uint64_t cell_number(const struct sheet_column *column, const struct tally_row *row)
{
    return column->kind == COLUMN_TOTAL ? tally_row_total(row) : row->counts[column->index];
}

static struct span cell_text(const struct sheet_column *column, const struct tally_row *row,
                             char scratch[TIME_TEXT_SIZE])
{
    if (column->kind == COLUMN_FIRST || column->kind == COLUMN_LAST)
        return time_format(column->kind == COLUMN_FIRST ? row->first : row->last, scratch);
    if (!is_number(column))
        return row->fields[column->index];
    snprintf(scratch, TIME_TEXT_SIZE, "%" PRIu64, cell_number(column, row));
    return span_of(scratch);
}

static bool is_in_line(const struct sheet_column *column)
{
    return column->heading && column->kind != COLUMN_NOTE;
}

// Prints the headings when `row` is NULL, and only measures when `out` is. Returns the width.
static size_t print_cell(FILE *out, const struct sheet_column *column, const struct tally_row *row)
{
    char scratch[TIME_TEXT_SIZE];
    if (row) {
        struct span text = cell_text(column, row, scratch);
        return text_print(out, text.len > 0 ? text : SPAN("-"));
    }
    for (const char *letter = column->heading; out && *letter; letter++)
        fputc(toupper((unsigned char)*letter), out);
    return strlen(column->heading);
}

static void print_row(FILE *out, const struct sheet *sheet, const size_t *widths, const struct tally_row *row)
{
    size_t gap = 2;
    for (const struct sheet_column *column = sheet->columns; is_column(column); column++) {
        if (!is_in_line(column))
            continue;
        size_t width = widths[column - sheet->columns];
        size_t padding = width - MIN(width, print_cell(NULL, column, row));
        fprintf(out, "%*s", (int)(gap + (is_number(column) ? padding : 0)), "");
        print_cell(out, column, row);
        gap = 2 + (is_number(column) ? 0 : padding);
    }
    fputc('\n', out);
    for (const struct sheet_column *column = sheet->columns; is_column(column); column++) {
        if (row && column->heading && column->kind == COLUMN_NOTE && row->fields[column->index].len > 0) {
            fputs("      ", out);
            print_cell(out, column, row);
            fputc('\n', out);
        }
    }
}

void sheet_print(FILE *out, const struct sheet *sheet)
{
    const struct tally *tally = sheet->tally;
    size_t widths[SHEET_COLUMN_LIMIT] = {0};
    fprintf(out, "%s%s\n", sheet->title, tally->count > 0 ? "" : ": none");
    for (const struct sheet_column *column = sheet->columns; is_column(column); column++) {
        size_t *width = &widths[column - sheet->columns];
        for (size_t i = 0; is_in_line(column) && i <= tally->count; i++) {
            size_t needed = print_cell(NULL, column, i > 0 ? tally->rows[i - 1] : NULL);
            *width = needed <= PADDING_LIMIT ? MAX(*width, needed) : *width;
        }
    }
    for (size_t i = 0; tally->count > 0 && i <= tally->count; i++)
        print_row(out, sheet, widths, i > 0 ? tally->rows[i - 1] : NULL);
}

static void emit_cell(struct emitter *emitter, const struct sheet_column *column, const struct tally_row *row)
{
    char scratch[TIME_TEXT_SIZE];
    if (is_number(column)) {
        emit_number(emitter, column->key, cell_number(column, row));
    } else if (column->kind == COLUMN_LIST) {
        emit_inline_list(emitter, column->key);
        for (struct span rest = row->fields[column->index]; rest.len > 0;)
            emit_string(emitter, NULL, span_cut(&rest, '\0'));
        emit_end(emitter);
    } else {
        emit_string(emitter, column->key, cell_text(column, row, scratch));
    }
}

void sheet_emit(struct emitter *emitter, const struct sheet *sheet)
{
    emit_list(emitter, sheet->key);
    for (size_t i = 0; i < sheet->tally->count; i++) {
        emit_map(emitter, NULL);
        for (const struct sheet_column *column = sheet->columns; is_column(column); column++)
            if (column->key)
                emit_cell(emitter, column, sheet->tally->rows[i]);
        emit_end(emitter);
    }
    emit_end(emitter);
}

static void print_html_row(FILE *out, const struct sheet *sheet, const struct tally_row *row)
{
    static const char *const classes[] = {
        [COLUMN_TEXT] = "text",  [COLUMN_WORD] = "word",    [COLUMN_NOTE] = "note",
        [COLUMN_LIST] = "text",  [COLUMN_COUNT] = "number", [COLUMN_TOTAL] = "number",
        [COLUMN_FIRST] = "time", [COLUMN_LAST] = "time"};
    char scratch[TIME_TEXT_SIZE];
    fputs("<tr>", out);
    for (const struct sheet_column *column = sheet->columns; is_column(column); column++) {
        if (!column->heading)
            continue;
        fprintf(out, "<%s class=\"%s\" data-label=\"%s\">", row ? "td" : "th", classes[column->kind],
                column->heading);
        text_print_html(out, row ? cell_text(column, row, scratch) : span_of(column->heading));
        fputs(row ? "</td>" : "</th>", out);
    }
    fputs("</tr>\n", out);
}

void sheet_print_html(FILE *out, const struct sheet *sheet, size_t row_limit)
{
    size_t count = sheet->tally->count;
    fprintf(out, "<h2 id=\"%s\">%s</h2>\n", sheet->key, sheet->title);
    if (count == 0) {
        fputs("<p class=\"quiet\">None.</p>\n", out);
        return;
    }
    fputs("<div class=\"scroll\"><table class=\"sheet\">\n", out);
    for (size_t i = 0; i <= MIN(count, row_limit); i++)
        print_html_row(out, sheet, i > 0 ? sheet->tally->rows[i - 1] : NULL);
    fputs("</table></div>\n", out);
    if (count > row_limit)
        fprintf(out,
                "<p class=\"warning\">%zu more rows are in the table and JSON forms of this report.</p>\n",
                count - row_limit);
}
