// Reads the bytes of a file, of each file in a folder, or of standard input, and undoes gzip. It knows
// nothing of lines or JSON, and keeps nothing between calls.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

// What it passes to these is valid during the call only.
struct file_sink {
    void (*begin)(void *context, const char *name);
    void (*feed)(void *context, struct span bytes);
    void (*end)(void *context);
    void *context;
    struct buf *notices; // lines for the user
};

// "-" is standard input. A folder is read with its subfolders, in the order of the names.
MUST_USE bool files_read(const char *path, const struct file_sink *sink, struct error *error);
