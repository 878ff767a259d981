// The program's own log, on standard error. A line is dropped rather than waited for.
#pragma once

#include "lib/base/buf.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);

struct log_limit {
    int64_t quiet_until;
    uint64_t skipped;
};

// At most one line in 10 s for each `limit`; the next line says how many were skipped.
void log_limited(struct log_limit *limit, const char *format, ...) PRINTF_LIKE(2);

// For anything that a peer can cause: limited for each place in the source.
#define log_often(...)                     \
    do {                                   \
        static struct log_limit limit_;    \
        log_limited(&limit_, __VA_ARGS__); \
    } while (0)

// Appends text with control characters, direction overrides and invalid UTF-8 written as \xNN, so that it
// cannot forge a line or drive a terminal.
void log_write_printable(struct buf *out, struct span text);
