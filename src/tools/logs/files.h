// Reads the bytes of a file, of each file in a folder, or of standard input, and undoes gzip. It knows
// nothing of lines or JSON, and keeps nothing between calls.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

// What it passes to these is valid during the call only. One that fails ends the reading at once.
struct file_sink {
    void (*begin)(void *context, const char *name);
    bool (*feed)(void *context, struct span bytes, struct error *error);
    bool (*end)(void *context, bool is_cut, struct error *error); // `is_cut`: its gzip data breaks off
    void *context;
    bool (*wants)(void *context, struct span path, bool is_folder); // optional, for what a folder holds
};

// "-" is standard input. A folder is read with its subfolders, in the order of the names.
MUST_USE bool files_read(const char *path, const struct file_sink *sink, struct error *error);
