// Prints the sessions of an archive, oldest first, as a table or as JSON.
#pragma once

#include "lib/base/document.h"
#include "tools/session/archive.h"

// An empty list selects all.
struct session_filter {
    struct strings users, namespaces, pods, nodes;
    int64_t since;
};

// Adds to `notices` what is wrong with the sessions that it printed. False if one was altered or is in doubt,
// or if they did not all fit.
bool listing_print(FILE *out, const struct archive *archive, const struct session_filter *filter, bool json,
                   struct buf *notices);
