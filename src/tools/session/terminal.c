#include "tools/session/terminal.h"

#define BEL '\a'
#define ESC '\033'
#define DEL 0x7f
#define STRING_LIMIT (64 * KIB)
// Backspace, tab, the line ends, and the two shifts that switch to line-drawing characters and back.
#define DRAWING_CONTROLS SPAN("\b\t\n\v\f\r\016\017")

static bool is_one_of(struct span word, const char *words)
{
    for (struct span rest = span_of(words); rest.len > 0;)
        if (span_equal(span_cut(&rest, ' '), word))
            return true;
    return false;
}

// Origin mode, wrapping, the cursor's visibility, and the alternate screen.
static bool are_drawing_modes(struct span modes)
{
    while (modes.len > 0)
        if (!is_one_of(span_cut(&modes, ';'), "6 7 25 47 1047 1048 1049"))
            return false;
    return true;
}

// Of ESC [ PARAMETERS FINAL.
static bool sequence_only_draws(struct span parameters, char final)
{
    if (final == 'h' || final == 'l')
        return span_is(parameters, "4") || // inserting
               (span_starts_with(parameters, SPAN("?")) && are_drawing_modes(span_skip(parameters, 1)));
    for (size_t i = 0; i < parameters.len; i++)
        if (parameters.ptr[i] < '0' || parameters.ptr[i] > ';')
            return false;
    if (final == 'J') // 3 would erase the reviewer's scrollback
        return parameters.len == 0 || is_one_of(parameters, "0 1 2");
    if (final == 'T') // with several parameters it tracks the mouse
        return !span_has(parameters, ';') && !span_has(parameters, ':');
    return span_has(SPAN("@ABCDEFGHIKLMPSXZ`abdefmrsu"), final);
}

static void take_sequence_byte(struct terminal_filter *filter, unsigned char byte, token_fn *take,
                               void *context)
{
    bool follows_escape = filter->state == IN_ESCAPE && filter->held_len == 1;
    bool fits = filter->held_len < TOKEN_LIMIT;
    if (fits)
        filter->held[filter->held_len++] = (char)byte;
    struct span token = {filter->held, filter->held_len};
    if (follows_escape && byte == '[') {
        filter->state = IN_SEQUENCE;
    } else if (follows_escape && span_has(SPAN("]PX^_k"), (char)byte)) {
        filter->state = IN_STRING;
    } else if (byte >= (filter->state == IN_SEQUENCE ? '@' : '0')) {
        // After a bare ESC: saving the cursor, moving it by a line, and choosing the line-drawing characters.
        if (fits && (filter->state == IN_SEQUENCE
                         ? sequence_only_draws(span_skip(span_head(token, token.len - 1), 2), (char)byte)
                         : is_one_of(span_skip(token, 1), "7 8 D E M (0 (B )0 )B")))
            take(context, TOKEN_SEQUENCE, token);
        filter->state = IN_TEXT;
        filter->held_len = 0;
    }
}

static void take_non_ascii_byte(struct terminal_filter *filter, unsigned char byte, token_fn *take,
                                void *context)
{
    filter->held[filter->held_len++] = (char)byte;
    unsigned char first = (unsigned char)filter->held[0];
    size_t wanted = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 1;
    if (filter->held_len < wanted)
        return;
    struct span character = {filter->held, filter->held_len};
    // Among the controls beyond ASCII is another way to start a sequence.
    uint32_t code;
    bool is_text = utf8_read(character, &code) > 0 && !unicode_is_control(code);
    take(context, TOKEN_CHARACTER, is_text ? character : REPLACEMENT_CHARACTER);
    filter->held_len = 0;
}

static void take_byte(struct terminal_filter *filter, unsigned char byte, token_fn *take, void *context)
{
    bool continues_character = (byte & 0xc0) == 0x80;
    if (filter->state == IN_TEXT && filter->held_len > 0 && !continues_character) {
        take(context, TOKEN_CHARACTER, REPLACEMENT_CHARACTER);
        filter->held_len = 0;
    }
    if (byte == ESC && !filter->keys) {
        *filter = (struct terminal_filter){.state = IN_ESCAPE, .held = {ESC}, .held_len = 1};
        return;
    }
    if (filter->state == IN_STRING && byte != BEL && byte != '\n' && ++filter->held_len < STRING_LIMIT)
        return;
    if (filter->state != IN_TEXT && filter->state != IN_STRING && byte >= ' ' && byte < DEL) {
        take_sequence_byte(filter, byte, take, context);
        return;
    }
    if (filter->state != IN_TEXT)
        *filter = (struct terminal_filter){0};

    struct span token = {(const char *)&byte, 1};
    if (byte > DEL)
        take_non_ascii_byte(filter, byte, take, context);
    else if (byte >= ' ' && byte < DEL)
        take(context, TOKEN_CHARACTER, token);
    else if (filter->keys || span_has(DRAWING_CONTROLS, (char)byte))
        take(context, TOKEN_CONTROL, token);
}

void terminal_filter_feed(struct terminal_filter *filter, struct span bytes, token_fn *take, void *context)
{
    for (size_t i = 0; i < bytes.len; i++)
        take_byte(filter, (unsigned char)bytes.ptr[i], take, context);
}
