#include "lib/base/unicode.h"

#include <openssl/asn1.h>
#include <openssl/crypto.h>

#define LAST_CODE 0x10ffff
#define FIRST_LOW_SURROGATE 0xdc00

size_t utf8_read(struct span text, uint32_t *code)
{
    unsigned long value = 0;
    int len = UTF8_getc((const unsigned char *)text.ptr, (int)MIN(text.len, 4), &value);
    bool valid = len > 0 && value <= LAST_CODE && !unicode_is_surrogate((uint32_t)value);
    *code = valid ? (uint32_t)value : REPLACEMENT_CODE;
    return valid ? (size_t)len : 0;
}

static bool read_unit(struct span text, uint32_t *unit)
{
    *unit = 0;
    if (text.len < UNICODE_ESCAPE_LENGTH || !span_starts_with(text, SPAN("\\u")))
        return false;
    for (size_t i = 2; i < UNICODE_ESCAPE_LENGTH; i++) {
        int digit = OPENSSL_hexchar2int((unsigned char)text.ptr[i]);
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    return true;
}

size_t unicode_read_escape(struct span text, uint32_t *code)
{
    uint32_t low;
    if (!read_unit(text, code))
        return 0;
    if (!unicode_is_surrogate(*code) || *code >= FIRST_LOW_SURROGATE ||
        !read_unit(span_skip(text, UNICODE_ESCAPE_LENGTH), &low) || !unicode_is_surrogate(low) ||
        low < FIRST_LOW_SURROGATE)
        return UNICODE_ESCAPE_LENGTH;
    *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return 2 * UNICODE_ESCAPE_LENGTH;
}

bool unicode_is_printable(uint32_t code)
{
    // Unusual spaces, joiners, direction marks, fillers, variation selectors, U+FFFD and tags.
    static const uint32_t hidden[][2] = {
        {0xa0, 0xa0},     {0xad, 0xad},     {0x34f, 0x34f},     {0x61c, 0x61c},   {0x180e, 0x180e},
        {0x2000, 0x200f}, {0x202a, 0x202f}, {0x205f, 0x206f},   {0x3164, 0x3164}, {0xfe00, 0xfe0f},
        {0xfeff, 0xfeff}, {0xfff0, 0xffff}, {0xe0000, 0xe0fff},
    };
    for (size_t i = 0; i < COUNT_OF(hidden) && code >= hidden[i][0]; i++)
        if (code <= hidden[i][1])
            return false;
    return !unicode_is_control(code);
}
