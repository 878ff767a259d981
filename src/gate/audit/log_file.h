// An audit log on disk or standard output. Its calls block, so once the gate serves, only the thread of the
// log sink that owns it makes them.
//
// Another gate may write to the same path, as the old one does during an upgrade, and anyone may move or
// remove the file. So each write locks the file, and first makes sure that the path still leads to it.
#pragma once

#include "gate/audit/sink.h"

struct log_file {
    struct log_options options;
    int fd;
    bool regular;  // one that we opened, and may rotate
    bool torn;     // it ends in part of a line
    uint64_t size; // as last seen
    size_t dirty;  // bytes written since the kernel was last told to write them out
};

MUST_USE bool log_file_open(struct log_file *file, const struct log_options *options, struct error *error);
// Opens the path again if it leads to another file, or to none. Keeps the old file if that fails.
void log_file_follow_path(struct log_file *file);
struct log_space log_file_measure(const struct log_file *file);
// Returns how many bytes of `lines` were written as whole lines. `durable` waits for the disk.
size_t log_file_write(struct log_file *file, struct span lines, bool durable);
void log_file_close(struct log_file *file);
