#include "lib/base/percent.h"

#include <ctype.h>

static int hex_value(char c)
{
    if (!isxdigit((unsigned char)c))
        return -1;
    return c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10;
}

bool percent_decode(struct buf *out, struct span text)
{
    while (span_has(text, '%')) {
        buf_add(out, span_cut(&text, '%'));
        if (text.len < 2 || hex_value(text.ptr[0]) < 0 || hex_value(text.ptr[1]) < 0)
            return false;
        buf_add_char(out, (char)(hex_value(text.ptr[0]) * 16 + hex_value(text.ptr[1])));
        text = span_skip(text, 2);
    }
    buf_add(out, text);
    return true;
}

void percent_encode(struct buf *out, struct span text)
{
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        if (isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~')
            buf_add_char(out, (char)c);
        else
            buf_add(out, (struct span){(char[]){'%', digits[c >> 4], digits[c & 15]}, 3});
    }
}
