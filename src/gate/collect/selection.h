// Which sessions a request asks for, by its namespace, its field selector and its page. No I/O.
#pragma once

#include "gate/collect/catalog.h"
#include "gate/views/list_query.h"

#define TERM_LIMIT 16

// Its owner frees `text`, whatever the result.
struct selection {
    struct list_form form;
    uint64_t limit;       // rows in one answer, or 0 for all
    struct row_key after; // from the continue token, or zeroed
    int64_t since, until; // of the start, in microseconds since 1970; `until` itself is too late
    char namespace[64], id_prefix[37];
    struct {
        const char *member;
        size_t offset, len; // of the value in `text`, escaped as a row has it
        bool is_equal;
    } terms[TERM_LIMIT];
    size_t term_count;
    struct buf text;
};

// `namespace` is empty for all. `name` is empty for a list; otherwise the parameters day and node narrow the
// search.
MUST_USE bool selection_read(struct selection *selection, struct span namespace, struct span name,
                             struct span query, struct span accept, struct error *error);
bool selection_has_day(const struct selection *selection, int64_t day);
bool selection_has_row(const struct selection *selection, struct span row, int64_t started);
// The continue token for the rows after `key`.
void selection_write_token(struct buf *out, const struct row_key *key);
