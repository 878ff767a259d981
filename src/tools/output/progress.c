#include "tools/output/progress.h"

#include "lib/base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define INTERVAL_MICROS 200000
#define LINE_WIDTH 78 // a line that wraps could not be rewritten

static int64_t next_due;
static int shown_width;

void progress_show(const char *format, ...)
{
    int64_t now = clock_monotonic_micros();
    if (now < next_due)
        return;
    bool is_first = next_due == 0;
    next_due = now + INTERVAL_MICROS;
    if (is_first || !isatty(STDERR_FILENO))
        return;

    char line[LINE_WIDTH];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    progress_clear();
    shown_width = fprintf(stderr, "%s", line);
}

void progress_clear(void)
{
    if (shown_width > 0)
        fprintf(stderr, "\r%*s\r", shown_width, "");
    shown_width = 0;
}
