#include "tools/output/text.h"

#include "lib/base/clock.h"
#include "lib/base/unicode.h"

#include <ctype.h>
#include <openssl/asn1.h>
#include <time.h>

// Appends the escape that starts the text, or what stands for it, and returns its length.
static size_t mend_escape(struct buf *out, struct span text)
{
    uint32_t code;
    size_t len = unicode_read_escape(text, &code);
    if (len > 0 && (code == 0 || unicode_is_surrogate(code)))
        buf_add_text(out, code == 0 ? TEXT_NUL : "\xff");
    else
        buf_add(out, span_head(text, MAX(len, strlen("\\n"))));
    return MAX(len, strlen("\\n"));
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
    if (!span_has(text, '\0') && !span_has(text, '\\'))
        return json_parse(text);

    AUTO_BUF struct buf mended = {0};
    while (text.len > 0) {
        struct span rest = text, plain = span_cut(&rest, '\\');
        text = span_skip(text, plain.len);
        for (; span_has(plain, '\0'); buf_add_text(&mended, TEXT_NUL))
            buf_add(&mended, span_cut(&plain, '\0'));
        buf_add(&mended, plain);
        if (text.len > 0)
            text = span_skip(text, mend_escape(&mended, text));
    }
    return mended.failed ? NULL : json_parse(buf_span(&mended));
}

// Takes one character off the text. A byte that is not UTF-8 gives U+FFFD.
static uint32_t take_character(struct span *text, struct span *bytes)
{
    uint32_t code = 0;
    size_t len = span_starts_with(*text, SPAN(TEXT_NUL)) ? strlen(TEXT_NUL) : utf8_read(*text, &code);
    *bytes = span_head(*text, MAX(len, 1));
    *text = span_skip(*text, bytes->len);
    return code;
}

void utf8_write(struct buf *out, uint32_t code)
{
    unsigned char bytes[sizeof code];
    int len = UTF8_putc(bytes, sizeof bytes, code);
    buf_add(out, len > 0 ? (struct span){(const char *)bytes, (size_t)len} : REPLACEMENT_CHARACTER);
}

bool text_is_exact(struct span text)
{
    for (struct span bytes; text.len > 0;) {
        uint32_t code = take_character(&text, &bytes);
        if (code == 0 || code == REPLACEMENT_CODE)
            return false;
    }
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

enum style {
    STYLE_FIELD,
    STYLE_HTML,
    STYLE_LINE
};

static size_t print_visibly(FILE *out, struct span text, enum style style)
{
    size_t width = print_plain_start(out, &text);
    for (struct span bytes; text.len > 0; width += print_plain_start(out, &text)) {
        uint32_t code = take_character(&text, &bytes);
        bool at_edge = style != STYLE_LINE && (width == 0 || text.len == 0);
        bool is_kept = style == STYLE_LINE && (code == '\t' || span_equal(bytes, REPLACEMENT_CHARACTER));
        // So that "admin " cannot pass for admin, nor the four characters \x00 for a NUL.
        bool escaped = !(is_kept || unicode_is_printable(code)) || (code == ' ' && at_edge) ||
                       (code == '\\' && span_starts_with(text, SPAN("x")));
        if (code == 0)
            bytes = SPAN("\0");
        width += escaped ? 4 * bytes.len : 1;
        for (size_t i = 0; out && i < bytes.len; i++) {
            if (escaped)
                fprintf(out, "\\x%02x", (unsigned char)bytes.ptr[i]);
            else if (style == STYLE_HTML && strchr("<>&\"'", bytes.ptr[i]))
                fprintf(out, "&#%d;", bytes.ptr[i]);
            else
                fputc(bytes.ptr[i], out);
        }
    }
    return width;
}

size_t text_print(FILE *out, struct span text)
{
    return print_visibly(out, text, STYLE_FIELD);
}

void text_print_html(FILE *out, struct span text)
{
    print_visibly(out, text, STYLE_HTML);
}

void text_print_line(FILE *out, struct span text)
{
    print_visibly(out, text, STYLE_LINE);
}

void text_print_markup_as_text(FILE *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (span_has(SPAN("<>&"), text.ptr[i]))
            fprintf(out, "&#%d;", text.ptr[i]);
        else
            fputc(text.ptr[i], out);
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
    int64_t micros = 0;
    bool valid = clock_read_timestamp(text, &micros);
    *millis = micros / 1000;
    return valid;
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
