// Reads what kubectl asks of any list in an aggregated API. A query is still encoded, and starts with its "?"
// if there is one. No I/O.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

// The first parameter of this name, still encoded. Its `ptr` is NULL if there is none.
struct span query_find(struct span query, const char *name);
// Appends that parameter, decoded.
MUST_USE bool query_decode(struct span query, const char *name, struct buf *out, struct error *error);

// What each row of a Table carries.
enum row_object {
    ROW_METADATA,
    ROW_OBJECT,
    ROW_NONE,
};

// Zeroed memory is a plain list.
struct list_form {
    const char *table_version; // of meta.k8s.io, if the answer is to be a Table
    enum row_object row_object;
};

bool query_asks_to_watch(struct span query);
// Unless `resource` is NULL, it also refuses a watch, and names that.
MUST_USE bool list_query_read_form(struct list_form *form, const char *resource, struct span query,
                                   struct span accept, struct error *error);

struct field_term {
    struct span field;
    struct span value; // a backslash still stands before each backslash, comma and equals sign
    bool is_equal;
};

// These two walk a decoded field selector.
bool field_selector_has_more(struct span *selector);
MUST_USE bool field_term_take(struct span *selector, struct field_term *term, struct error *error);
