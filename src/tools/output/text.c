#include "tools/output/text.h"

#include "lib/base/clock.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

#define REPLACEMENT 0xfffd
#define UNIT_ESCAPE_LEN strlen("\\u0000")
#define LAST_SECOND INT64_C(253402300799) // of the year 9999

// The code unit of the \uXXXX that starts the text, or -1.
static long escaped_unit(struct span text)
{
    char digits[5];
    bool valid = span_starts_with(text, SPAN("\\u")) &&
                 span_to_string(span_head(span_skip(text, 2), 4), digits, sizeof digits) &&
                 strspn(digits, "0123456789abcdefABCDEF") == 4;
    return valid ? strtol(digits, NULL, 16) : -1;
}

static bool is_high_surrogate(long unit)
{
    return unit >= 0xd800 && unit <= 0xdbff;
}

static bool is_low_surrogate(long unit)
{
    return unit >= 0xdc00 && unit <= 0xdfff;
}

// Appends the escape that starts the text, or what stands for it, and returns its length.
static size_t mend_escape(struct buf *out, struct span text)
{
    long unit = escaped_unit(text);
    bool is_pair =
        is_high_surrogate(unit) && is_low_surrogate(escaped_unit(span_skip(text, UNIT_ESCAPE_LEN)));
    size_t len = is_pair ? 2 * UNIT_ESCAPE_LEN : unit >= 0 ? UNIT_ESCAPE_LEN : strlen("\\n");
    if (unit == 0)
        buf_add_text(out, TEXT_NUL);
    else if (!is_pair && (is_high_surrogate(unit) || is_low_surrogate(unit)))
        buf_add_char(out, '\xff');
    else
        buf_add(out, span_head(text, len));
    return len;
}

static size_t count_values(struct span text)
{
    size_t count = 1;
    bool in_string = false;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        in_string ^= c == '"';
        count += !in_string && (c == ',' || c == '[' || c == '{');
        i += c == '\\';
    }
    return count;
}

cJSON *text_parse_json(struct span text, size_t value_limit)
{
    if (text.len > value_limit && count_values(text) > value_limit)
        return NULL;
    cJSON *json = json_parse(text);
    if (json)
        return json;

    AUTO_BUF struct buf mended = {0};
    while (text.len > 0) {
        size_t len = 1;
        if (text.ptr[0] == '\\')
            len = mend_escape(&mended, text);
        else
            buf_add(&mended, text.ptr[0] ? span_head(text, 1) : SPAN(TEXT_NUL));
        text = span_skip(text, len);
    }
    return mended.failed ? NULL : json_parse(buf_span(&mended));
}

// Takes one character off the text. A byte that is not UTF-8 gives U+FFFD.
static uint32_t take_character(struct span *text, struct span *bytes)
{
    size_t len = span_starts_with(*text, SPAN(TEXT_NUL)) ? 2 : span_utf8_length(*text);
    *bytes = span_head(*text, MAX(len, 1));
    *text = span_skip(*text, bytes->len);
    if (len == 0)
        return REPLACEMENT;
    uint32_t code = (unsigned char)bytes->ptr[0] & (len == 1 ? 0x7fU : 0x7fU >> len);
    for (size_t i = 1; i < len; i++)
        code = code << 6 | ((unsigned char)bytes->ptr[i] & 0x3fU);
    return code;
}

bool text_is_exact(struct span text)
{
    for (struct span bytes; text.len > 0;) {
        uint32_t code = take_character(&text, &bytes);
        if (code == 0 || code == REPLACEMENT)
            return false;
    }
    return true;
}

static bool is_visible(uint32_t code)
{
    // Controls, unusual spaces, joiners, direction marks, fillers, variation selectors and tags.
    static const uint32_t hidden[][2] = {
        {0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},     {0x34f, 0x34f},     {0x61c, 0x61c},
        {0x180e, 0x180e}, {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f},   {0x3164, 0x3164},
        {0xfe00, 0xfe0f}, {0xfeff, 0xfeff}, {0xfff0, 0xffff}, {0xe0000, 0xe0fff},
    };
    for (size_t i = 0; i < COUNT_OF(hidden) && code >= hidden[i][0]; i++)
        if (code <= hidden[i][1])
            return false;
    return true;
}

// Takes off the text, and prints at once, the start that no format escapes. Returns its length.
static size_t print_plain_start(FILE *out, struct span *text)
{
    size_t len = 0;
    while (len < text->len &&
           (isalnum((unsigned char)text->ptr[len]) || span_has(SPAN("-./:"), text->ptr[len])))
        len++;
    if (out && len > 0)
        fwrite(text->ptr, 1, len, out);
    *text = span_skip(*text, len);
    return len;
}

static size_t print_visibly(FILE *out, struct span text, bool html)
{
    size_t width = print_plain_start(out, &text);
    for (struct span bytes; text.len > 0; width += print_plain_start(out, &text)) {
        uint32_t code = take_character(&text, &bytes);
        bool at_edge = width == 0 || text.len == 0;
        // So that "admin " cannot pass for admin, nor the four characters \x00 for a NUL.
        bool escaped = !is_visible(code) || (code == ' ' && at_edge) ||
                       (code == '\\' && span_starts_with(text, SPAN("x")));
        if (code == 0)
            bytes = SPAN("\0");
        width += escaped ? 4 * bytes.len : 1;
        for (size_t i = 0; out && i < bytes.len; i++) {
            if (escaped)
                fprintf(out, "\\x%02x", (unsigned char)bytes.ptr[i]);
            else if (html && strchr("<>&\"'", bytes.ptr[i]))
                fprintf(out, "&#%d;", bytes.ptr[i]);
            else
                fputc(bytes.ptr[i], out);
        }
    }
    return width;
}

size_t text_print(FILE *out, struct span text)
{
    return print_visibly(out, text, false);
}

void text_print_html(FILE *out, struct span text)
{
    print_visibly(out, text, true);
}

void text_print_html_lines(FILE *out, struct span text)
{
    while (text.len > 0) {
        size_t len = 0;
        while (len < text.len && !span_has(SPAN(" \t\n"), text.ptr[len]))
            len++;
        print_visibly(out, span_head(text, len), true);
        if (len < text.len)
            fputc(text.ptr[len], out);
        text = span_skip(text, len + 1);
    }
}

void text_print_quoted(FILE *out, struct span text, bool yaml)
{
    fputc('"', out);
    for (struct span bytes; print_plain_start(out, &text), text.len > 0;) {
        uint32_t code = take_character(&text, &bytes);
        if (code >= ' ' && code < 0x7f)
            fprintf(out, code == '"' || code == '\\' ? "\\%c" : "%c", (char)code);
        else if (code <= 0xffff)
            fprintf(out, "\\u%04x", code);
        else if (yaml)
            fprintf(out, "\\U%08x", code);
        else
            fprintf(out, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
    }
    fputc('"', out);
}

bool time_parse_millis(struct span text, int64_t *millis)
{
    char copy[64];
    struct tm parts = {0};
    const char *rest = span_to_string(text, copy, sizeof copy) ? strptime(copy, "%Y-%m-%d", &parts) : NULL;
    rest = rest && (*rest == 'T' || *rest == ' ') ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    int64_t fraction = 0;
    if (rest && *rest == '.')
        for (int64_t scale = SECOND / 10; isdigit((unsigned char)*++rest); scale /= 10)
            fraction += scale * (*rest - '0');
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return false;
    int64_t offset = parts.tm_gmtoff; // timegm clears it
    int64_t seconds = timegm(&parts) - offset;
    *millis = seconds * SECOND + fraction;
    return seconds >= 0 && seconds <= LAST_SECOND;
}

bool time_parse(struct span text, int64_t *seconds)
{
    int64_t millis = 0;
    bool valid = time_parse_millis(text, &millis);
    *seconds = millis / SECOND;
    return valid;
}

struct span time_format(int64_t seconds, char text[TIME_TEXT_SIZE])
{
    struct tm parts = {0};
    gmtime_r(&(time_t){seconds}, &parts);
    return (struct span){text, strftime(text, TIME_TEXT_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts)};
}
