#include "gate/views/exposition.h"

#include "gate/views/text.h"

struct cursor {
    const char *at, *end;
    bool saw_stray_bytes;
};

// Always inlined, so that the length of a literal is known when it is compiled.
__attribute__((always_inline)) static inline bool take(struct cursor *cursor, struct span text)
{
    bool found = span_starts_with(span_between(cursor->at, cursor->end), text);
    cursor->at += found ? text.len : 0;
    return found;
}

static bool take_blanks(struct cursor *cursor)
{
    const char *start = cursor->at;
    while (cursor->at < cursor->end && (*cursor->at == ' ' || *cursor->at == '\t'))
        cursor->at++;
    return cursor->at > start;
}

static bool take_digits(struct cursor *cursor)
{
    const char *start = cursor->at;
    cursor->at = skip_digits(start, cursor->end);
    return cursor->at > start;
}

// Stops at the end of the line or at a bare quote.
static bool take_text(struct cursor *cursor)
{
    while ((cursor->at = skip_plain_text(cursor->at, cursor->end)) < cursor->end && *cursor->at != '"') {
        if (take(cursor, SPAN("\\"))) {
            if (!take(cursor, SPAN("\\")) && !take(cursor, SPAN("\"")) && !take(cursor, SPAN("n")))
                return false;
            continue;
        }
        size_t len = utf8_length(span_between(cursor->at, cursor->end));
        cursor->saw_stray_bytes |= len == 0;
        cursor->at += MAX(len, 1);
    }
    return true;
}

static bool take_quoted(struct cursor *cursor, struct span *text)
{
    if (!take(cursor, SPAN("\"")))
        return false;
    const char *start = cursor->at;
    if (!take_text(cursor))
        return false;
    *text = span_between(start, cursor->at);
    return take(cursor, SPAN("\""));
}

static bool is_name_byte(char byte, bool allow_colon)
{
    static const bool is_in_names[UINT8_MAX + 1] = {
        ['a' ... 'z'] = true, ['A' ... 'Z'] = true, ['0' ... '9'] = true, ['_'] = true};
    return is_in_names[(unsigned char)byte] || (allow_colon && byte == ':');
}

static bool take_bare_name(struct cursor *cursor, bool allow_colon, struct span *name)
{
    const char *at = cursor->at;
    while (at < cursor->end && is_name_byte(*at, allow_colon))
        at++;
    *name = span_between(cursor->at, at);
    cursor->at = at;
    return name->len > 0 && (name->ptr[0] < '0' || name->ptr[0] > '9');
}

static bool take_name(struct cursor *cursor, bool allow_colon, struct span *name)
{
    if (cursor->at < cursor->end && *cursor->at == '"')
        return take_quoted(cursor, name) && name->len > 0;
    return take_bare_name(cursor, allow_colon, name);
}

static bool take_label(struct cursor *cursor, struct exposition_line *line)
{
    struct span name, value;
    if (!take_name(cursor, false, &name) || span_is(name, "__name__"))
        return false;
    take_blanks(cursor);
    if (!take(cursor, SPAN("=")))
        return false;
    take_blanks(cursor);
    if (!take_quoted(cursor, &value))
        return false;

    struct span *slot = span_is(name, "namespace")               ? &line->labels[LABEL_NAMESPACE]
                        : span_is(name, "pod")                   ? &line->labels[LABEL_POD]
                        : span_is(name, "persistentvolumeclaim") ? &line->labels[LABEL_VOLUME_CLAIM]
                                                                 : NULL;
    if (slot && slot->ptr)
        return false;
    if (slot)
        *slot = value;
    return true;
}

// What follows the opening brace. A metric name that needs quotes comes first in it.
static bool take_labels(struct cursor *cursor, struct exposition_line *line)
{
    do {
        take_blanks(cursor);
        if (line->name.len == 0) {
            if (!take_quoted(cursor, &line->name) || line->name.len == 0)
                return false;
        } else if (take(cursor, SPAN("}"))) {
            return true;
        } else if (!take_label(cursor, line)) {
            return false;
        }
        take_blanks(cursor);
    } while (take(cursor, SPAN(",")));
    return take(cursor, SPAN("}"));
}

static void take_sign(struct cursor *cursor)
{
    if (!take(cursor, SPAN("+")))
        take(cursor, SPAN("-"));
}

static bool take_float(struct cursor *cursor)
{
    if (take(cursor, SPAN("NaN")))
        return true;
    take_sign(cursor);
    if (take(cursor, SPAN("Inf")))
        return true;
    if (!take_digits(cursor) || (take(cursor, SPAN(".")) && !take_digits(cursor)))
        return false;
    if (!take(cursor, SPAN("e")) && !take(cursor, SPAN("E")))
        return true;
    take_sign(cursor);
    return take_digits(cursor);
}

static bool take_sample(struct cursor *cursor, struct exposition_line *line)
{
    line->kind = LINE_SAMPLE;
    if (*cursor->at != '{' && !take_bare_name(cursor, true, &line->name))
        return false;
    if (take(cursor, SPAN("{")) && !take_labels(cursor, line))
        return false;
    if (!take_blanks(cursor) || !take_float(cursor))
        return false;
    if (!take_blanks(cursor))
        return true;
    take(cursor, SPAN("-"));
    return take_digits(cursor); // the timestamp
}

static bool take_help(struct cursor *cursor, struct exposition_line *line)
{
    line->kind = LINE_HELP;
    if (!take_name(cursor, true, &line->name) || (cursor->at < cursor->end && !take_blanks(cursor)))
        return false;
    while (take_text(cursor))
        if (!take(cursor, SPAN("\"")))
            return true;
    return false;
}

static bool take_type(struct cursor *cursor, struct exposition_line *line)
{
    static const char *const types[] = {"counter", "gauge", "histogram", "summary", "untyped"};
    line->kind = LINE_TYPE;
    if (!take_name(cursor, true, &line->name) || !take_blanks(cursor) ||
        !take_bare_name(cursor, false, &line->type))
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_is(line->type, types[i]))
            return true;
    return false;
}

static bool take_comment(struct cursor *cursor, struct exposition_line *line)
{
    struct span keyword;
    take_blanks(cursor);
    if (take_bare_name(cursor, false, &keyword) && take_blanks(cursor)) {
        if (span_is(keyword, "HELP"))
            return take_help(cursor, line);
        if (span_is(keyword, "TYPE"))
            return take_type(cursor, line);
    }
    cursor->at = cursor->end;
    return true;
}

bool exposition_parse(struct span text, struct exposition_line *line)
{
    *line = (struct exposition_line){.kind = LINE_IGNORED};
    if (text.len == 0)
        return true;
    struct cursor cursor = {text.ptr, text.ptr + text.len, false};
    bool valid = take(&cursor, SPAN("#")) ? take_comment(&cursor, line) : take_sample(&cursor, line);
    line->has_stray_bytes = cursor.saw_stray_bytes;
    return valid && cursor.at == cursor.end;
}
