// An audit log on disk or standard output. Its calls block, so once the gate serves, only the thread of the
// log sink that owns it makes them.
#pragma once

#include "gate/audit/sink.h"

struct log_file {
    struct log_options options;
    int fd;
    bool regular; // one that we opened, and may rotate
    bool torn;    // it ends in part of a line
    uint64_t size;
    size_t dirty; // bytes written since the kernel was last told to write them out
};

MUST_USE bool log_file_open(struct log_file *file, const struct log_options *options, struct error *error);
// Keeps the old file if the path cannot be opened.
void log_file_reopen(struct log_file *file);
// Returns how many bytes of `lines` were written as whole lines. `durable` waits for the disk.
size_t log_file_write(struct log_file *file, struct span lines, bool durable);
void log_file_close(struct log_file *file);
