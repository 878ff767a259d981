// Characters: reading one from UTF-8 or from a JSON escape, and whether it may be shown as it is.
#pragma once

#include "lib/base/span.h"

#define REPLACEMENT_CODE 0xfffd
#define REPLACEMENT_CHARACTER SPAN("\xef\xbf\xbd")
#define UNICODE_ESCAPE_LENGTH ((size_t)6) // \uXXXX

// The length of the valid UTF-8 sequence that starts the text, or 0, which leaves U+FFFD in `code`.
size_t utf8_read(struct span text, uint32_t *code);
// The length of the \uXXXX that starts the text, or of two that are a surrogate pair, or 0. Half a pair gives
// its own value.
size_t unicode_read_escape(struct span text, uint32_t *code);

static inline size_t utf8_length(struct span text)
{
    return text.len > 0 && (unsigned char)text.ptr[0] < 0x80 ? 1 : utf8_read(text, &(uint32_t){0});
}

static inline bool unicode_is_surrogate(uint32_t code)
{
    return code >= 0xd800 && code <= 0xdfff;
}

// What a terminal or a line splitter acts on.
static inline bool unicode_is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029;
}

// False for controls, and for what is invisible or reorders text.
bool unicode_is_printable(uint32_t code);
