// Reads small files whole, and remembers which were read so that a change to any of them can be noticed.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

#define FILE_SIZE_LIMIT (4 * MIB)
#define FILE_SET_LIMIT 16

// Changes whenever a path's contents do: by a rewrite, a rename or a swapped symlink.
struct file_version {
    int64_t device, inode, size, modified_nanos, changed_nanos;
};

struct file_set {
    struct {
        char *path;
        struct file_version version;
    } files[FILE_SET_LIMIT];
    size_t count;
};

// Replaces the contents of `out` with the file's, less a UTF-8 byte order mark. The path is noted in
// `noted`, unless that is NULL, even when reading fails. An error names the path.
MUST_USE bool file_read(const char *path, struct file_set *noted, struct buf *out, struct error *error);

// All zero for a missing file, and for a pipe, which cannot be read twice.
struct file_version file_version_of(const char *path);
MUST_USE bool file_set_note(struct file_set *set, const char *path);
void file_set_free(struct file_set *set);

// The part of a path before its last component: "." if there is none.
struct span file_folder(const char *path);
