#include "lib/base/clock.h"

#include <ctype.h>
#include <time.h>

#define END_OF_YEAR_9999 INT64_C(253402300799)

static int64_t read_micros(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_monotonic_micros(void)
{
    return read_micros(CLOCK_MONOTONIC);
}

int64_t clock_monotonic(void)
{
    return clock_monotonic_micros() / 1000;
}

int64_t clock_wall_micros(void)
{
    return read_micros(CLOCK_REALTIME);
}

void clock_write_timestamp(struct buf *out, int64_t wall_micros)
{
    // Thousands of events share each second, and strftime is slow.
    static _Thread_local time_t known_second = -1;
    static _Thread_local char known_text[32];
    time_t second = (time_t)(wall_micros / 1000000);
    if (second != known_second) {
        struct tm parts;
        if (!gmtime_r(&second, &parts) || !strftime(known_text, sizeof known_text, "%FT%T", &parts))
            known_text[0] = '\0';
        known_second = second;
    }

    char fraction[] = ".000000Z";
    int64_t micros = wall_micros % 1000000;
    for (size_t i = 6; micros > 0; i--, micros /= 10)
        fraction[i] = (char)('0' + micros % 10);
    buf_add_text(out, known_text);
    buf_add_text(out, fraction);
}

bool clock_read_timestamp(struct span text, int64_t *wall_micros)
{
    char copy[64];
    struct tm parts = {0};
    const char *rest = span_to_string(text, copy, sizeof copy) ? strptime(copy, "%Y-%m-%d", &parts) : NULL;
    rest = rest && (*rest == 'T' || *rest == ' ') ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    int64_t fraction = 0;
    if (rest && *rest == '.')
        for (int64_t scale = 100000; isdigit((unsigned char)*++rest); scale /= 10)
            fraction += scale * (*rest - '0');
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return false;
    int64_t offset = parts.tm_gmtoff; // timegm clears it
    int64_t seconds = timegm(&parts) - offset;
    *wall_micros = seconds * 1000000 + fraction;
    return seconds >= 0 && seconds <= END_OF_YEAR_9999;
}

static bool take_number(struct span *text, double *number)
{
    double scale = 1;
    bool in_fraction = false;
    size_t digits = 0;
    for (*number = 0; text->len > 0; *text = span_skip(*text, 1)) {
        char c = text->ptr[0];
        if (c == '.' && !in_fraction) {
            in_fraction = true;
        } else if (c >= '0' && c <= '9') {
            *number = *number * 10 + (c - '0');
            scale *= in_fraction ? 10 : 1;
            digits++;
        } else {
            break;
        }
    }
    *number /= scale;
    return digits > 0 && digits <= 18;
}

static bool take_unit(struct span *text, double *nanos)
{
    static const struct {
        const char *name;
        double nanos;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (span_starts_with(*text, span_of(units[i].name))) {
            *text = span_skip(*text, strlen(units[i].name));
            *nanos = units[i].nanos;
            return true;
        }
    }
    return false;
}

bool duration_parse(struct span text, int64_t *duration)
{
    double nanos = 0;
    if (text.len == 0)
        return false;
    if (span_is(text, "0"))
        text.len = 0;
    while (text.len > 0) {
        double number, unit;
        if (!take_number(&text, &number) || !take_unit(&text, &unit))
            return false;
        nanos += number * unit;
    }
    if (nanos > 366 * 24 * 3600e9)
        return false;
    *duration = ((int64_t)nanos + 999999) / 1000000;
    return true;
}
