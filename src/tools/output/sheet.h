// A tally's rows as a table: for a terminal, as JSON or in HTML.
// A sheet only describes the columns, and borrows the tally.
#pragma once

#include "tools/output/emit.h"
#include "tools/output/tally.h"

#define SHEET_COLUMN_LIMIT 16

enum column_kind {
    COLUMN_TEXT,
    COLUMN_WORD, // short text, which a page keeps on one line
    COLUMN_NOTE, // text that a terminal shows on a line of its own, below the row
    COLUMN_LIST, // text of items that each end in a NUL; an array in JSON
    COLUMN_COUNT,
    COLUMN_TOTAL,
    COLUMN_FIRST,
    COLUMN_LAST,
};

struct sheet_column {
    const char *heading; // NULL: in JSON only
    const char *key;     // NULL: not in JSON
    enum column_kind kind;
    size_t index; // of the field or the count
};

struct sheet {
    const char *title, *key;
    const struct tally *tally;
    struct sheet_column columns[SHEET_COLUMN_LIMIT];
};

void sheet_print(FILE *out, const struct sheet *sheet);
void sheet_emit(struct emitter *emitter, const struct sheet *sheet);
// At most `row_limit` rows, and a line that says how many more there are.
void sheet_print_html(FILE *out, const struct sheet *sheet, size_t row_limit);
