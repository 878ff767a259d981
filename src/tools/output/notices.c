#include "tools/output/notices.h"

#include <stdarg.h>

#define NOTICE_LIMIT (4 * KIB)

// A notice may quote the name of a file, which must not start another line.
__attribute__((format(printf, 3, 0))) static void add(struct notices *notices, bool is_failure,
                                                      const char *format, va_list args)
{
    char line[NOTICE_LIMIT];
    vsnprintf(line, sizeof line, format, args);
    for (char *end = line; (end = strchr(end, '\n'));)
        *end = ' ';
    buf_printf(&notices->all, "%s\n", line);
    if (is_failure)
        buf_printf(&notices->lacks, "%s\n", line);
    notices->is_failure |= is_failure;
}

void notices_add(struct notices *notices, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(notices, false, format, args);
    va_end(args);
}

void notices_add_failure(struct notices *notices, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(notices, true, format, args);
    va_end(args);
}

void notices_add_lacks(struct notices *notices, const struct buf *lines)
{
    buf_add(&notices->all, buf_span(lines));
    buf_add(&notices->lacks, buf_span(lines));
    notices->is_failure |= lines->failed;
}

bool notices_failed(const struct notices *notices)
{
    return notices->is_failure || notices->all.failed || notices->lacks.failed;
}

static void print_lines(FILE *out, const char *prefix, struct span lines)
{
    while (lines.len > 0) {
        fputs(prefix, out);
        text_print(out, span_cut(&lines, '\n'));
        fputc('\n', out);
    }
}

void notices_print_lacks(FILE *out, const struct notices *notices)
{
    print_lines(out, "INCOMPLETE: ", buf_span(&notices->lacks));
}

void notices_emit(struct emitter *emitter, const struct notices *notices)
{
    emit_bool(emitter, "complete", notices->lacks.len == 0 && !notices_failed(notices));
    emit_lines(emitter, "notices", buf_span(&notices->all));
}

void notices_free(struct notices *notices)
{
    buf_free(&notices->all);
    buf_free(&notices->lacks);
}

void print_notices(struct span lines)
{
    fflush(stdout); // so that they follow the result, where they are seen
    print_lines(stderr, "kubelet-gate: ", lines);
}
