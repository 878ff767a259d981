#include "gate/views/json_scanner.h"

#include "gate/views/text.h"

#include <limits.h>

#define LONGEST_CHARACTER (2 * UNICODE_ESCAPE_LENGTH) // an escaped surrogate pair

// One call of json_scan().
struct run {
    struct json_scanner *scanner;
    struct filter *filter;
    const char *at, *end;
    const char *uncopied; // the bytes from here to `at` have yet to go to the scanner's `copy`
};

static enum json_event refuse(struct run *run)
{
    filter_fail(run->filter, "malformed JSON");
    return JSON_STOPPED;
}

static inline enum json_event move_to(struct run *run, enum json_state state)
{
    run->scanner->state = state;
    return JSON_GO_ON;
}

// Sends what has been read to the present copy, and what follows to `next`.
static inline void switch_copy(struct run *run, struct capped_buf *next)
{
    if (run->scanner->copy)
        capped_add(run->scanner->copy, span_between(run->uncopied, run->at));
    run->uncopied = run->at;
    run->scanner->copy = next;
}

// False if nothing follows the white space.
static inline bool skip_space(struct run *run)
{
    for (; run->at < run->end; run->at++)
        if (*run->at > ' ' || (*run->at != ' ' && *run->at != '\n' && *run->at != '\t' && *run->at != '\r'))
            return true;
    return false;
}

static inline enum json_event end_value(struct run *run)
{
    struct json_scanner *scanner = run->scanner;
    scanner->state = scanner->depth > 0 ? BEFORE_SEPARATOR : AFTER_DOCUMENT;
    if (!scanner->passing)
        return JSON_CLOSED;
    if (scanner->depth > scanner->passing_depth)
        return JSON_GO_ON;
    switch_copy(run, NULL);
    scanner->passing = false;
    return JSON_PASSED;
}

static inline enum json_event open_container(struct run *run, bool is_object)
{
    struct json_scanner *scanner = run->scanner;
    size_t byte = scanner->depth / CHAR_BIT, bit = scanner->depth % CHAR_BIT;
    if (byte == scanner->is_object.len)
        buf_add_char(&scanner->is_object, 0);
    if (scanner->is_object.failed || scanner->depth == JSON_DEPTH_LIMIT) {
        filter_fail(run->filter,
                    scanner->is_object.failed ? OUT_OF_MEMORY : "JSON that is nested too deeply");
        return JSON_STOPPED;
    }
    unsigned char *bits = (unsigned char *)scanner->is_object.data + byte;
    *bits = (unsigned char)((*bits & ~(1U << bit)) | (unsigned)is_object << bit);
    if (scanner->depth == JSON_COPIED_DEPTH && scanner->copy) {
        scanner->cut_copy = scanner->copy;
        switch_copy(run, NULL);
        capped_add(scanner->cut_copy, SPAN(JSON_TOO_DEEP));
    }
    scanner->depth++;
    scanner->closer = is_object ? '}' : ']';
    run->at++;
    return move_to(run, is_object ? BEFORE_FIRST_NAME : BEFORE_FIRST_ELEMENT);
}

static inline enum json_event close_container(struct run *run)
{
    struct json_scanner *scanner = run->scanner;
    run->at++;
    if (--scanner->depth == JSON_COPIED_DEPTH && scanner->cut_copy) {
        switch_copy(run, scanner->cut_copy);
        scanner->cut_copy = NULL;
    }
    if (scanner->depth > 0) {
        size_t level = scanner->depth - 1;
        unsigned char bits = (unsigned char)scanner->is_object.data[level / CHAR_BIT];
        scanner->closer = bits >> level % CHAR_BIT & 1 ? '}' : ']';
    }
    return end_value(run);
}

// The length of the escape or UTF-8 sequence that starts `text`, or 0 if it is no whole Unicode character.
static size_t character_length(struct span text)
{
    if (text.ptr[0] != '\\')
        return (unsigned char)text.ptr[0] < ' ' ? 0 : utf8_length(text);
    if (text.len >= 2 && (text.ptr[1] == '"' || span_has(SPAN("\\/bfnrt"), text.ptr[1])))
        return 2;
    uint32_t code;
    size_t len = unicode_read_escape(text, &code);
    return unicode_is_surrogate(code) ? 0 : len;
}

// Reads one character of a string that skip_plain_text() stopped at. False if the scan must stop.
static bool read_special_character(struct run *run)
{
    struct span rest = span_between(run->at, run->end);
    size_t len = character_length(rest);
    if (len > 0) {
        run->at += len;
        return true;
    }
    if (rest.len < LONGEST_CHARACTER && !span_has(rest, '"'))
        return false; // more input may complete it

    // The API server stores both stray bytes and halves of surrogate pairs, in a pod's managedFields.
    len = (unsigned char)rest.ptr[0] >= 0x80 ? 1 : unicode_read_escape(rest, &(uint32_t){0});
    if (len == 0) {
        refuse(run);
        return false;
    }
    struct capped_buf *copy = run->scanner->copy;
    switch_copy(run, copy);
    if (copy)
        capped_add(copy, REPLACEMENT_CHARACTER);
    run->uncopied = run->at += len;
    return true;
}

// Reads the inside of a string. True once its closing quote has been read.
static inline bool read_text(struct run *run)
{
    while ((run->at = skip_plain_text(run->at, run->end)) < run->end) {
        if (*run->at == '"') {
            run->at++;
            return true;
        }
        run->scanner->name_is_plain = false;
        if (!read_special_character(run))
            break;
    }
    return false;
}

static inline enum json_event read_string(struct run *run)
{
    return read_text(run) ? end_value(run) : JSON_STOPPED;
}

// What a number has ended in so far, and what each kind of byte makes of that.
enum number_part {
    NO_NUMBER,
    START,
    MINUS,
    ZERO,
    WHOLE,
    POINT,
    FRACTION,
    E,
    E_SIGN,
    EXPONENT,
    PART_COUNT
};

static const struct number_moves {
    unsigned char zero, digit, minus, plus, point, e;
    bool may_end;
} number_moves[PART_COUNT] = {
    [START] = {ZERO, WHOLE, .minus = MINUS},
    [MINUS] = {ZERO, WHOLE, .may_end = false},
    [ZERO] = {.point = POINT, .e = E, .may_end = true},
    [WHOLE] = {WHOLE, WHOLE, .point = POINT, .e = E, .may_end = true},
    [POINT] = {FRACTION, FRACTION, .may_end = false},
    [FRACTION] = {FRACTION, FRACTION, .e = E, .may_end = true},
    [E] = {EXPONENT, EXPONENT, .minus = E_SIGN, .plus = E_SIGN},
    [E_SIGN] = {EXPONENT, EXPONENT, .may_end = false},
    [EXPONENT] = {EXPONENT, EXPONENT, .may_end = true},
};

static enum json_event read_number(struct run *run)
{
    for (; run->at < run->end; run->at++) {
        const struct number_moves *moves = &number_moves[run->scanner->number_part];
        char byte = *run->at;
        unsigned char next = byte > '0' && byte <= '9'    ? moves->digit
                             : byte == '0'                ? moves->zero
                             : byte == '-'                ? moves->minus
                             : byte == '+'                ? moves->plus
                             : byte == '.'                ? moves->point
                             : byte == 'e' || byte == 'E' ? moves->e
                                                          : NO_NUMBER;
        if (next == NO_NUMBER)
            return moves->may_end ? end_value(run) : refuse(run);
        run->scanner->number_part = next;
    }
    return JSON_STOPPED;
}

static enum json_event read_word(struct run *run, struct span word)
{
    struct span text = span_head(span_between(run->at, run->end), word.len);
    if (!span_starts_with(word, text))
        return refuse(run);
    if (text.len < word.len)
        return JSON_STOPPED;
    run->at += word.len;
    return end_value(run);
}

static inline enum json_event start_value(struct run *run)
{
    switch (*run->at) {
    case '"':
        run->at++;
        run->scanner->state = IN_STRING;
        return read_string(run);
    case '{':
    case '[':
        return open_container(run, *run->at == '{');
    case 't':
        return read_word(run, SPAN("true"));
    case 'f':
        return read_word(run, SPAN("false"));
    case 'n':
        return read_word(run, SPAN("null"));
    default:
        run->scanner->number_part = START;
        return move_to(run, IN_NUMBER);
    }
}

static inline enum json_event find_value(struct run *run)
{
    struct json_scanner *scanner = run->scanner;
    if (!skip_space(run))
        return JSON_STOPPED;
    scanner->state = AT_VALUE;
    if (scanner->passing)
        return start_value(run);
    scanner->type = *run->at;
    return scanner->type == '"' || span_has(SPAN("{[tfn-0123456789"), scanner->type) ? JSON_VALUE
                                                                                     : refuse(run);
}

static inline enum json_event read_colon(struct run *run)
{
    if (!skip_space(run))
        return JSON_STOPPED;
    if (*run->at != ':')
        return refuse(run);
    run->at++;
    run->scanner->state = BEFORE_VALUE;
    return find_value(run);
}

static inline enum json_event read_name(struct run *run)
{
    struct json_scanner *scanner = run->scanner;
    if (!read_text(run))
        return JSON_STOPPED;
    if (!scanner->passing) {
        switch_copy(run, NULL);
        scanner->name_is_plain &= !scanner->name_sink.overflowed;
        if (scanner->name.failed) {
            filter_fail(run->filter, OUT_OF_MEMORY);
            return JSON_STOPPED;
        }
    }
    scanner->state = BEFORE_COLON;
    return read_colon(run);
}

static inline enum json_event find_name(struct run *run)
{
    struct json_scanner *scanner = run->scanner;
    if (!skip_space(run))
        return JSON_STOPPED;
    if (*run->at != '"')
        return refuse(run);
    if (!scanner->passing) {
        scanner->name_sink = capped_over(&scanner->name, JSON_NAME_LIMIT);
        scanner->name_is_plain = true;
        switch_copy(run, &scanner->name_sink);
    }
    run->at++;
    scanner->state = IN_NAME;
    return read_name(run);
}

// What follows an opening bracket or a value.
static inline enum json_event find_next(struct run *run, bool needs_comma)
{
    if (!skip_space(run))
        return JSON_STOPPED;
    if (*run->at == run->scanner->closer)
        return close_container(run);
    if (needs_comma && *run->at != ',')
        return refuse(run);
    run->at += needs_comma;
    if (run->scanner->closer == ']')
        return move_to(run, BEFORE_VALUE);
    run->scanner->state = BEFORE_NAME;
    return find_name(run);
}

// Each state's function goes straight on to the next one's where it can, which spares most turns through
// here.
static inline enum json_event step(struct run *run)
{
    switch (run->scanner->state) {
    case BEFORE_VALUE:
        return find_value(run);
    case AT_VALUE:
        return start_value(run);
    case BEFORE_FIRST_ELEMENT:
    case BEFORE_FIRST_NAME:
    case BEFORE_SEPARATOR:
        return find_next(run, run->scanner->state == BEFORE_SEPARATOR);
    case BEFORE_NAME:
        return find_name(run);
    case IN_NAME:
        return read_name(run);
    case BEFORE_COLON:
        return read_colon(run);
    case IN_STRING:
        return read_string(run);
    case IN_NUMBER:
        return read_number(run);
    case AFTER_DOCUMENT:
        break;
    }
    return skip_space(run) ? refuse(run) : JSON_STOPPED;
}

enum json_event json_scan(struct json_scanner *scanner, struct filter *filter, struct span *input)
{
    struct run run = {scanner, filter, input->ptr, input->ptr + input->len, input->ptr};
    enum json_event event;
    do
        event = run.at < run.end ? step(&run) : JSON_STOPPED;
    while (event == JSON_GO_ON);
    switch_copy(&run, scanner->copy);
    *input = span_between(run.at, run.end);
    return event;
}

size_t json_scanner_memory(const struct json_scanner *scanner)
{
    return scanner->name.capacity + scanner->is_object.capacity;
}

void json_scanner_free(struct json_scanner *scanner)
{
    buf_free(&scanner->name);
    buf_free(&scanner->is_object);
}
