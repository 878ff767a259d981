#include "tools/logs/line.h"

#include "tools/output/text.h"

#include <ctype.h>

// Takes off the bracket and the spaces after it.
static bool take_bracket(struct span *text, char bracket)
{
    if (text->len == 0 || text->ptr[0] != bracket)
        return false;
    do
        *text = span_skip(*text, 1);
    while (span_starts_with(*text, SPAN(" ")));
    return true;
}

bool starts_like_json(struct span text)
{
    if (take_bracket(&text, '[') && span_starts_with(text, SPAN("\"{\\\"")))
        return true;
    return take_bracket(&text, '{') && span_starts_with(text, SPAN("\""));
}

bool names_callers_text(struct span name)
{
    static const char *const endings[] = {"useragent", "user-agent",     "user_agent", "uri",
                                          "url",       "path",           "query",      "referer",
                                          "referrer",  "header",         "headers",    "user",
                                          "username",  "command",        "request",    "requestobject",
                                          "response",  "responseobject", "labels",     "annotations"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct span ending = span_of(endings[i]);
        if (name.len >= ending.len && span_equal_fold(span_skip(name, name.len - ending.len), ending))
            return true;
    }
    return false;
}

// In `shape`, a 9 stands for any digit.
static bool starts_with_shape(struct span text, const char *shape)
{
    size_t i = 0;
    while (shape[i] && i < text.len &&
           (shape[i] == '9' ? isdigit((unsigned char)text.ptr[i]) : text.ptr[i] == shape[i]))
        i++;
    return !shape[i];
}

static bool starts_gate_message(struct span text)
{
    return starts_with_shape(text, "9999-99-99T99:99:99.999999Z info ") ||
           starts_with_shape(text, "9999-99-99T99:99:99.999999Z warning ");
}

static struct span without_punctuation(struct span word)
{
    while (word.len > 0 && span_has(SPAN("[<"), word.ptr[0]))
        word = span_skip(word, 1);
    while (word.len > 0 && span_has(SPAN("]>:=,"), word.ptr[word.len - 1]))
        word.len--;
    return word;
}

static bool is_severity(struct span word)
{
    static const char *const names[] = {"trace", "debug",   "info",  "notice",
                                        "warn",  "warning", "error", "fatal"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (span_equal_fold(without_punctuation(word), span_of(names[i])))
            return true;
    return false;
}

// Whether a prefix is a program's message and not a row of labels. It is one if it has klog's header,
// logfmt's msg=, or words after a severity, or if the JSON is inside quotes or is the value of a request's
// field.
static bool is_message(struct span prefix)
{
    bool in_quotes = false, after_severity = false;
    for (size_t i = 0; i < prefix.len; i++)
        in_quotes ^= prefix.ptr[i] == '"';
    struct span word = SPAN("");
    for (prefix = span_trim(prefix); prefix.len > 0; prefix = span_trim(prefix)) {
        bool is_klog =
            span_has(SPAN("IWEF"), prefix.ptr[0]) && starts_with_shape(span_skip(prefix, 1), "9999 99:99:99");
        word = span_cut(&prefix, ' ');
        if (is_klog || (after_severity && isalpha((unsigned char)word.ptr[0])) ||
            (span_starts_with(word, SPAN("msg=")) && !span_is(word, "msg=")))
            return true;
        after_severity |= is_severity(word);
    }
    bool is_field = span_ends_with(word, SPAN("=")) || span_ends_with(word, SPAN(":"));
    return in_quotes || (is_field && names_callers_text(without_punctuation(word)));
}

static bool read_runtime_header(struct span text, struct log_line *line)
{
    int64_t time;
    struct span stamp = span_cut(&text, ' '), stream = span_cut(&text, ' '), tags = span_cut(&text, ' ');
    struct span tag = span_cut(&tags, ':');
    if (!(span_is(stream, "stdout") || span_is(stream, "stderr")) ||
        !(span_is(tag, "P") || span_is(tag, "F")) || !time_parse(stamp, &time))
        return false;
    line->content = text;
    line->stream = stream;
    line->is_partial = span_is(tag, "P");
    return true;
}

// Only the first thing that starts like JSON counts: a later one may be a caller's object inside it.
static struct log_line find_content(struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        struct log_line line = {.prefix = span_head(text, i), .content = span_skip(text, i)};
        bool may_be_time = starts_with_shape(line.content, "9999-99-99T");
        if (starts_like_json(line.content))
            line.kind = LOG_LINE_JSON;
        else if (may_be_time && starts_gate_message(line.content))
            line.kind = LOG_LINE_GATE_LOG;
        else if (may_be_time && read_runtime_header(line.content, &line))
            line.kind = LOG_LINE_RUNTIME;
        if (line.kind != LOG_LINE_TEXT)
            return line;
    }
    return (struct log_line){.kind = LOG_LINE_TEXT};
}

struct log_line line_classify(struct span text, bool is_wrapped)
{
    struct log_line line = find_content(text);
    struct span prefix = span_trim(line.prefix);
    // This is how the gate says why it cannot start.
    if (span_starts_with(text, SPAN("kubelet-gate: ")) && !span_is(prefix, "kubelet-gate:"))
        line.kind = LOG_LINE_GATE_LOG;
    else if (span_contains(prefix, SPAN("\":")))
        line.kind = LOG_LINE_TORN_JSON;
    else if (is_message(prefix) || (is_wrapped && prefix.len > 0 && isalpha((unsigned char)prefix.ptr[0])))
        line.kind = LOG_LINE_TEXT;
    return line;
}
