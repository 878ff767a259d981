// Collects JSON that does not fit one line: indented output of a cloud's command line, or one very long list.
// No I/O.
//
// Such a document can be any size, so its outermost list is handed on in batches. Each batch is a document of
// its own, with the same members in front of the list.
#pragma once

#include "lib/base/buf.h"

// Zeroed memory is a closed one. The owner frees `text`.
struct multiline {
    bool is_open;
    struct buf text; // without the white space between tokens
    size_t depth;
    bool in_string, after_backslash;
    size_t list_depth, list_start; // of the outermost list that is open; 0 outside any
    size_t items_end;              // where that list's last whole item ends
    bool too_long;                 // an item exceeded `size_limit`, and was dropped
};

// `text` is empty for a batch that exceeded the size limit.
typedef void multiline_fn(void *context, struct span text);

// Opens the document if need be, and closes it at its last bracket. Returns what follows that bracket.
struct span multiline_feed(struct multiline *document, struct span input, size_t size_limit,
                           multiline_fn *take, void *context);
// Gives up on a document that was cut short, after handing on the whole items of its list.
void multiline_abandon(struct multiline *document, multiline_fn *take, void *context);
