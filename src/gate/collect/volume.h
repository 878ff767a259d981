// The folder that holds the evidence. It may be a bucket behind a file system, so a file is written once from
// start to end, and never renamed. Every call blocks, and any thread may make it.
//
//   DAY/NODE/recordings/ID/  the pieces of a recording; see pieces.h
//   DAY/NODE/events/ID/      the pieces of one file of audit events
//   DAY/_collector/events/   the collector's own events
//   DAY/_index/              see catalog.h
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

#include <stdatomic.h>

// No node can have this name.
#define OWN_FOLDER "_collector"

struct volume {
    int root;
    int64_t retention_days;    // 0 keeps everything
    _Atomic uint64_t removals; // of days
};

// Relative to the root, and long enough for any of the above.
struct volume_path {
    char text[448];
};

struct volume_path volume_path(const char *format, ...) PRINTF_LIKE(1);

// Also checks that it can be written.
MUST_USE bool volume_open(struct volume *volume, const char *folder, struct error *error);

// Appends each name in the folder, and a NUL. A folder that does not exist is empty.
MUST_USE bool volume_list(const struct volume *volume, const char *folder, struct buf *names,
                          struct error *error);
// Appends an int64_t for each day that has a folder, the oldest first.
MUST_USE bool volume_list_days(const struct volume *volume, struct buf *days, struct error *error);
MUST_USE bool volume_file_size(const struct volume *volume, const char *path, uint64_t *size,
                               struct error *error);
// Appends exactly `len` bytes.
MUST_USE bool volume_read(const struct volume *volume, const char *path, uint64_t offset, size_t len,
                          struct buf *out, struct error *error);
// Makes a new file and its folders, and returns once they would outlast a crash. A failure leaves no file,
// but a crash may leave a short one. That is why each name gives its file's size.
MUST_USE bool volume_write(const struct volume *volume, const char *path, struct span bytes,
                           struct error *error);
void volume_remove_file(const struct volume *volume, const char *path);

// Whether evidence of that day is taken: it has begun by some clock, and would not be removed at once.
bool volume_takes_day(const struct volume *volume, int64_t day);
MUST_USE bool volume_remove_old_days(struct volume *volume, struct error *error);

struct amount {
    uint64_t bytes, files;
};

MUST_USE bool volume_measure(const struct volume *volume, struct amount *used, struct amount *left,
                             struct error *error);

// What one node has stored. Zeroed memory has not been measured.
struct node_share {
    bool is_measured;
    uint64_t removals;
    struct amount used;
};

// Counts a file that is about to be written. A node may hold twice as much as is still free, so one that
// fills its share leaves about a third of the volume to the others, and the nodes that hold least are served
// longest.
MUST_USE bool volume_claim(const struct volume *volume, const char *node, struct node_share *share,
                           size_t bytes, struct error *error);
