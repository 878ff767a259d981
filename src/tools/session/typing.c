#include "tools/session/typing.h"

#include <regex.h>

#define ESC '\033'
#define CONTROL(letter) ((letter)&0x1f)
#define TYPO_LIMIT 3

// What a terminal sends by itself: the cursor's place, its attributes, sizes, modes, colours and
// capabilities, a change of focus, and the brackets of a paste. None can hold a command.
#define REPLY_PATTERN                                                                      \
    "^\033(\\[([?>=]?[0-9;]+([Rcnt]|\\$y)|\\?[0-9]+u|[IO]|20[01]~)|"                       \
    "(][0-9;]+rgba?:[0-9a-f/]+|P([01](\\+r[0-9A-F=]*|\\$r[0-9; ]*[mqr]?)|>\\|[[:alnum:]]+" \
    "[ (][0-9.]+\\)?))(\a|\033\\\\))$"

enum key_action {
    ACTION_NONE,
    ACTION_LEFT,
    ACTION_RIGHT,
    ACTION_HOME,
    ACTION_END,
    ACTION_BACKSPACE,
    ACTION_DELETE,
    ACTION_KILL_WORD,
    ACTION_KILL_START,
    ACTION_KILL_END,
};

// A sequence is given without its ESC and the [ or O after that. An action of NONE puts the name in the line.
static const struct known_key {
    const char *sequence, *name;
    char control;
    enum key_action action;
} known_keys[] = {
    {"D", "<Left>", CONTROL('B'), ACTION_LEFT},
    {"C", "<Right>", CONTROL('F'), ACTION_RIGHT},
    {"H", "<Home>", CONTROL('A'), ACTION_HOME},
    {"F", "<End>", CONTROL('E'), ACTION_END},
    {"1~", "<Home>", 0, ACTION_HOME},
    {"4~", "<End>", 0, ACTION_END},
    {"3~", "<Delete>", 0, ACTION_DELETE},
    {NULL, "<Backspace>", 0x7f, ACTION_BACKSPACE},
    {NULL, "<Backspace>", '\b', ACTION_BACKSPACE},
    {NULL, "<Ctrl-W>", CONTROL('W'), ACTION_KILL_WORD},
    {NULL, "<Ctrl-U>", CONTROL('U'), ACTION_KILL_START},
    {NULL, "<Ctrl-K>", CONTROL('K'), ACTION_KILL_END},
    {"A", "<Up>", 0, ACTION_NONE},
    {"B", "<Down>", 0, ACTION_NONE},
    {"5~", "<PageUp>", 0, ACTION_NONE},
    {"6~", "<PageDown>", 0, ACTION_NONE},
    {NULL, "<Tab>", '\t', ACTION_NONE},
};

static void pass_on(struct typing *typing, enum text_mark mark, const struct buf *text)
{
    typing->sink->out_of_memory |= text->failed;
    typing->sink->take(typing->sink, &(struct text_line){typing->now, true, mark, buf_span(text)});
}

static void write_line(struct buf *out, const struct typing *typing)
{
    for (size_t i = 0; i < typing->len; i++)
        buf_add(out, (struct span){typing->keys[i].text, typing->keys[i].len});
}

static void end_line(struct typing *typing)
{
    AUTO_BUF struct buf text = {0};
    write_line(&text, typing);
    pass_on(typing, MARK_LINE, &text);
    typing->len = typing->cursor = typing->deleted = 0;
}

static void insert(struct typing *typing, struct span text)
{
    if (typing->len == TYPED_LINE_LIMIT)
        end_line(typing);
    struct key *key = &typing->keys[typing->cursor];
    memmove(key + 1, key, (typing->len++ - typing->cursor++) * sizeof *key);
    memcpy(key->text, text.ptr, text.len);
    key->len = (uint8_t)text.len;
    typing->deleted = 0;
}

static void take_back(struct typing *typing, size_t from, size_t to)
{
    if (typing->deleted == 0 && from < to) {
        buf_clear(&typing->before_deletion);
        write_line(&typing->before_deletion, typing);
    }
    if (typing->deleted <= TYPO_LIMIT && typing->deleted + (to - from) > TYPO_LIMIT)
        pass_on(typing, MARK_REPLACED, &typing->before_deletion);
    typing->deleted += to - from;
    memmove(&typing->keys[from], &typing->keys[to], (typing->len - to) * sizeof *typing->keys);
    typing->len -= to - from;
    typing->cursor = from;
}

static size_t start_of_word(const struct typing *typing)
{
    size_t start = typing->cursor;
    while (start > 0 && typing->keys[start - 1].text[0] == ' ')
        start--;
    while (start > 0 && typing->keys[start - 1].text[0] != ' ')
        start--;
    return start;
}

// After a key such as <Tab> or <Up>, the line holds text that was never typed, so no edit can be placed.
static bool has_unknown_text(const struct typing *typing)
{
    for (size_t i = 0; i < typing->len; i++)
        if (typing->keys[i].len > 1 && typing->keys[i].text[0] == '<')
            return true;
    return false;
}

static void press(struct typing *typing, const struct known_key *key)
{
    size_t at = typing->cursor, before = at - (at > 0), after = at + (at < typing->len);
    bool follows_character = at > 0 && (typing->keys[before].len == 1 || typing->keys[before].text[0] != '<');
    if (key->action == ACTION_NONE ||
        (has_unknown_text(typing) && !(key->action == ACTION_BACKSPACE && follows_character))) {
        insert(typing, span_of(key->name));
        return;
    }
    const size_t places[][2] = {
        [ACTION_LEFT] = {before, before},
        [ACTION_RIGHT] = {after, after},
        [ACTION_HOME] = {0, 0},
        [ACTION_END] = {typing->len, typing->len},
        [ACTION_BACKSPACE] = {before, at},
        [ACTION_DELETE] = {at, after},
        [ACTION_KILL_START] = {0, at},
        [ACTION_KILL_WORD] = {start_of_word(typing), at},
        [ACTION_KILL_END] = {at, typing->len},
    };
    take_back(typing, places[key->action][0], places[key->action][1]);
}

static void take_control(struct typing *typing, char control)
{
    for (size_t i = 0; i < COUNT_OF(known_keys); i++) {
        if (control && control == known_keys[i].control) {
            press(typing, &known_keys[i]);
            return;
        }
    }
    bool ends_line = control == CONTROL('C') || (control == CONTROL('D') && typing->len == 0);
    typing->cursor = ends_line ? typing->len : typing->cursor;
    insert(typing, control == ESC
                       ? SPAN("<Esc>")
                       : span_of((char[]){'<', 'C', 't', 'r', 'l', '-', (char)(control | '@'), '>', 0}));
    if (ends_line)
        end_line(typing);
}

static bool is_reply(struct typing *typing)
{
    static regex_t pattern;
    static bool is_compiled;
    is_compiled = is_compiled || regcomp(&pattern, REPLY_PATTERN, REG_EXTENDED | REG_NOSUB) == 0;
    typing->escape[typing->escape_len] = '\0';
    return is_compiled && regexec(&pattern, typing->escape, 0, NULL, 0) == 0;
}

// What is neither a key nor a reply was typed letter by letter.
static void end_escape(struct typing *typing)
{
    struct span held = {typing->escape, typing->escape_len};
    bool is_dropped = held.len == 0 || is_reply(typing);
    typing->escape_len = 0;
    for (size_t i = 0;
         !is_dropped && held.len > 2 && span_has(SPAN("[O"), held.ptr[1]) && i < COUNT_OF(known_keys); i++) {
        if (span_is(span_skip(held, 2), known_keys[i].sequence)) {
            press(typing, &known_keys[i]);
            return;
        }
    }
    for (size_t i = 0; !is_dropped && i < held.len; i++) {
        if (held.ptr[i] < ' ')
            take_control(typing, held.ptr[i]);
        else
            insert(typing, (struct span){&held.ptr[i], 1});
    }
}

// False if the token is no part of the sequence, which has then ended.
static bool continue_escape(struct typing *typing, struct span token)
{
    char byte = token.ptr[0], kind = (char)(typing->escape_len > 1 ? typing->escape[1] : byte);
    bool is_string = kind == ']' || kind == 'P', is_plain = token.len == 1 && byte >= ' ' && byte != 0x7f;
    if (!span_has(SPAN("[O]P"), kind) || typing->escape_len + 1 == sizeof typing->escape ||
        !(is_plain || (is_string && (byte == '\a' || byte == ESC)))) {
        end_escape(typing);
        return false;
    }
    bool follows_escape = typing->escape_len > 1 && typing->escape[typing->escape_len - 1] == ESC;
    typing->escape[typing->escape_len++] = byte;
    if (is_string ? byte == '\a' || follows_escape : typing->escape_len > 2 && (kind == 'O' || byte >= '@'))
        end_escape(typing);
    return true;
}

void typing_take(void *context, enum token_kind kind, struct span token)
{
    struct typing *typing = context;
    bool follows_return = typing->after_return;
    typing->after_return = span_is(token, "\r");
    if (typing->escape_len > 0 && continue_escape(typing, token))
        return;
    if (typing->after_return || (span_is(token, "\n") && !follows_return))
        end_line(typing);
    else if (span_is(token, "\n"))
        return;
    else if (kind != TOKEN_CONTROL || !typing->edits)
        insert(typing, token);
    else if (token.ptr[0] == ESC)
        typing->escape[typing->escape_len++] = ESC;
    else
        take_control(typing, token.ptr[0]);
}

void typing_finish(struct typing *typing)
{
    end_escape(typing);
    if (typing->len > 0)
        end_line(typing);
    buf_free(&typing->before_deletion);
}
