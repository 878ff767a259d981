// Counts by key in bounded memory. What does not fit is counted in `left_out`.
// The tally owns its rows, and each row has a copy of its fields.
#pragma once

#include "lib/base/table.h"

#define TALLY_SIZE_LIMIT (8 * MIB)
#define TALLY_FIELD_LIMIT (4 * KIB) // a longer field is cut, but still told apart from others
#define TALLY_COUNTS 3

struct tally_row {
    struct table_entry entry;
    uint64_t counts[TALLY_COUNTS]; // the owner's to keep
    int64_t first, last;
    size_t field_count;
    struct span fields[];
};

// Zeroed memory is an empty one.
struct tally {
    size_t size_limit; // in place of TALLY_SIZE_LIMIT, unless it is 0
    struct table table;
    struct tally_row **rows;
    size_t count, capacity, size;
    uint64_t left_out;
};

// The row whose first `key_count` fields are these, or NULL when there is no room. A row's other fields are
// those that it was first given.
struct tally_row *tally_note(struct tally *tally, const struct span *fields, size_t field_count,
                             size_t key_count, int64_t time);
struct tally_row *tally_find(const struct tally *tally, const struct span *key, size_t key_count);
// The order of two rows of one tally by their fields.
int tally_compare(const struct tally_row *a, const struct tally_row *b);
// By fields, or by time and then by fields.
void tally_sort(struct tally *tally, bool by_time);
// The index of the first sorted row, from `start` on, whose first field is not before `field`.
size_t tally_seek(const struct tally *tally, size_t start, struct span field);
// The index after the last of the sorted rows that share their first `field_count` fields with row `start`.
size_t tally_group_end(const struct tally *tally, size_t start, size_t field_count);
uint64_t tally_row_total(const struct tally_row *row);
void tally_free(struct tally *tally);
