#include "lib/base/log.h"

#include "lib/base/clock.h"
#include "lib/base/flag_names.h"
#include "lib/base/unicode.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define QUIET_PERIOD (10 * SECOND)
// Even when every byte is escaped, a line fits the one write that a pipe takes whole.
#define MESSAGE_LIMIT 960

void log_write_printable(struct buf *out, struct span text)
{
    while (text.len > 0) {
        uint32_t code;
        size_t len = utf8_read(text, &code);
        if (unicode_is_printable(code)) {
            buf_add(out, span_head(text, len));
        } else {
            buf_printf(out, "\\x%02x", (unsigned char)text.ptr[0]);
            len = 1;
        }
        text = span_skip(text, len);
    }
}

__attribute__((format(printf, 3, 0))) static void write_line(const char *level, uint64_t skipped,
                                                             const char *format, va_list args)
{
    char message[MESSAGE_LIMIT];
    vsnprintf(message, sizeof message, format, args);
    flag_names_apply(message, sizeof message);

    AUTO_BUF struct buf line = {0};
    clock_write_timestamp(&line, clock_wall_micros());
    buf_printf(&line, " %s ", level);
    log_write_printable(&line, span_of(message));
    if (skipped > 0)
        buf_printf(&line, " (and %llu more like it)", (unsigned long long)skipped);
    buf_add_char(&line, '\n');

    struct pollfd target = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (!line.failed && poll(&target, 1, 0) == 1 && target.revents == POLLOUT)
        (void)!write(STDERR_FILENO, line.data, line.len);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("info", 0, format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("warning", 0, format, args);
    va_end(args);
}

void log_limited(struct log_limit *limit, const char *format, ...)
{
    int64_t now = clock_monotonic();
    if (now < limit->quiet_until) {
        limit->skipped++;
        return;
    }
    va_list args;
    va_start(args, format);
    write_line("warning", limit->skipped, format, args);
    va_end(args);
    *limit = (struct log_limit){.quiet_until = now + QUIET_PERIOD};
}
