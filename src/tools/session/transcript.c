#include "tools/session/transcript.h"

#include "tools/output/text.h"

static void print_line(struct transcript *transcript, struct text_line *line)
{
    if (transcript->with_input)
        fputs(line == &transcript->typed ? "in  | " : "out | ", transcript->out);
    while (line == &transcript->shown && line->len > 0 && line->cells[line->len - 1][0] == ' ')
        line->len--;
    for (size_t i = 0; i < line->len; i++) {
        struct span character = {line->cells[i], MAX(1, strnlen(line->cells[i], sizeof line->cells[i]))};
        bool is_plain = character.ptr[0] == ' ' || span_equal(character, REPLACEMENT_CHARACTER) ||
                        (line == &transcript->shown && character.ptr[0] == '\t');
        if (is_plain)
            fwrite(character.ptr, 1, character.len, transcript->out);
        else
            text_print(transcript->out, character);
    }
    fputc('\n', transcript->out);
    line->len = line->cursor = 0;
}

static void print_unless_empty(struct transcript *transcript, struct text_line *line)
{
    if (line->len > 0)
        print_line(transcript, line);
    line->cursor = 0;
}

static void set_cell(struct text_line *line, size_t index, struct span character)
{
    memset(line->cells[index], 0, sizeof line->cells[index]);
    memcpy(line->cells[index], character.ptr, character.len);
}

static void put(struct transcript *transcript, struct text_line *line, struct span character)
{
    if (line->cursor == TRANSCRIPT_WIDTH)
        print_line(transcript, line);
    while (line->len < line->cursor)
        set_cell(line, line->len++, SPAN(" "));
    set_cell(line, line->cursor++, character);
    line->len = MAX(line->len, line->cursor);
}

// What line editors send to move within a line, and to close or open a gap in it.
static void edit_line(struct text_line *line, char final, size_t parameter)
{
    size_t count = MAX(parameter, 1), after = line->len - MIN(line->cursor, line->len);
    if (final == 'C')
        line->cursor = MIN(line->cursor + count, TRANSCRIPT_WIDTH);
    if (final == 'D')
        line->cursor -= MIN(count, line->cursor);
    if (final == 'G')
        line->cursor = MIN(count - 1, TRANSCRIPT_WIDTH);
    if ((final == 'K' || final == 'J') && parameter == 0)
        line->len -= after;
    if (final == 'P' && after > 0) {
        count = MIN(count, after);
        memmove(line->cells + line->cursor, line->cells + line->cursor + count,
                (after - count) * sizeof *line->cells);
        line->len -= count;
    }
    if (final == '@' && after > 0 && count <= TRANSCRIPT_WIDTH - line->len) {
        memmove(line->cells + line->cursor + count, line->cells + line->cursor, after * sizeof *line->cells);
        for (size_t i = 0; i < count; i++)
            set_cell(line, line->cursor + i, SPAN(" "));
        line->len += count;
    }
}

static void take_sequence(struct transcript *transcript, struct span sequence)
{
    char final = sequence.ptr[sequence.len - 1];
    uint64_t parameter = 0;
    if (sequence.ptr[1] != '[')
        return;
    struct span parameters = span_skip(span_head(sequence, sequence.len - 1), 2);
    if (!span_to_uint(parameters, TRANSCRIPT_WIDTH, &parameter))
        parameter = 0;
    bool leaves_line = span_has(SPAN("ABEFHdef"), final);
    if (leaves_line || (transcript->returned && (final == 'K' || final == 'J')))
        print_unless_empty(transcript, &transcript->shown);
    else
        edit_line(&transcript->shown, final, parameter);
    transcript->returned &= final != 'C' && final != 'G';
}

static void take_shown(void *context, enum token_kind kind, struct span token)
{
    struct transcript *transcript = context;
    struct text_line *line = &transcript->shown;
    if (kind == TOKEN_SEQUENCE) {
        take_sequence(transcript, token);
        return;
    }
    if (kind == TOKEN_CHARACTER || token.ptr[0] == '\t') {
        if (transcript->returned)
            print_unless_empty(transcript, line);
        put(transcript, line, token);
    } else if (span_has(SPAN("\n\v\f"), token.ptr[0])) {
        print_line(transcript, line);
    } else if (token.ptr[0] == '\b') {
        edit_line(line, 'D', 1);
    } else if (token.ptr[0] == '\r') {
        line->cursor = 0;
    }
    transcript->returned = token.ptr[0] == '\r';
}

// Keys are not interpreted, since only the program knows what they meant: a backspace is shown as \x7f.
static void take_typed(void *context, enum token_kind kind, struct span token)
{
    struct transcript *transcript = context;
    bool is_return = kind == TOKEN_CONTROL && token.ptr[0] == '\r';
    bool is_newline = kind == TOKEN_CONTROL && token.ptr[0] == '\n';
    if (is_return || (is_newline && !transcript->typed_return))
        print_line(transcript, &transcript->typed);
    else if (!is_newline)
        put(transcript, &transcript->typed, token);
    transcript->typed_return = is_return;
}

void transcript_take(void *context, const struct moment *moment)
{
    struct transcript *transcript = context;
    transcript->filters[CHANNEL_STDIN].keys = true;
    if (moment->channel == CHANNEL_STDIN && transcript->with_input)
        terminal_filter_feed(&transcript->filters[CHANNEL_STDIN], moment->bytes, take_typed, transcript);
    else if (moment->channel == CHANNEL_STDOUT || moment->channel == CHANNEL_STDERR)
        terminal_filter_feed(&transcript->filters[moment->channel], moment->bytes, take_shown, transcript);
}

void transcript_finish(struct transcript *transcript)
{
    print_unless_empty(transcript, &transcript->typed);
    print_unless_empty(transcript, &transcript->shown);
}
