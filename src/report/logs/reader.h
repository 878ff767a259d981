// Reads audit logs as people have them, in bounded memory, and accounts for every line that it skips.
#pragma once

#include "report/logs/requests.h"

#define LOG_LINE_LIMIT (4 * MIB)
#define LOG_LINE_VALUE_LIMIT 100000

enum skip_reason {
    SKIP_NOT_EVENT, // such as the program's own log
    SKIP_DAMAGED,
    SKIP_TOO_LONG,
    SKIP_REASON_COUNT,
};

struct log_reader {
    struct requests requests;
    const char *name; // of the present file
    uint64_t line_number;
    struct buf line; // the part of a line that came with earlier input
    bool line_too_long, out_of_memory;
    uint64_t bytes_read, events, unrelated_events;
    struct {
        uint64_t count;
        const char *name; // where the first was
        uint64_t line_number;
    } skipped[SKIP_REASON_COUNT];
    struct buf notices; // lines for the user; complete after log_reader_finish
};

void log_reader_init(struct log_reader *reader, void (*take)(void *context, const struct log_event *event),
                     void *context);
// Plain or gzip; "-" is standard input. `path` must outlive the reader.
MUST_USE bool log_reader_read_file(struct log_reader *reader, const char *path, struct error *error);
// For input that is at hand: any piece of a file, and its end.
void log_reader_feed(struct log_reader *reader, struct span input);
void log_reader_end_file(struct log_reader *reader);
// Fails if there were lines, but no event among them.
MUST_USE bool log_reader_finish(struct log_reader *reader, struct error *error);
uint64_t log_reader_skipped(const struct log_reader *reader);
void log_reader_free(struct log_reader *reader);
