#include "tools/output/emit.h"

#include <ctype.h>
#include <inttypes.h>

// Prints what precedes a value.
static void begin(struct emitter *emitter, const char *key, bool is_block)
{
    if (emitter->depth == 0)
        return;
    size_t depth = emitter->depth;
    bool first = !emitter->levels[depth].has_items;
    emitter->levels[depth].has_items = true;
    if (emitter->levels[depth].is_inline) {
        fputs(first ? "" : ", ", emitter->out);
    } else if (!emitter->yaml) {
        fprintf(emitter->out, "%s\n%*s", first ? "" : ",", (int)depth * 2, "");
        if (key)
            fprintf(emitter->out, "\"%s\": ", key);
    } else {
        // A map's first key shares the line of its list's dash.
        if (!first || (depth > 1 && !emitter->levels[depth - 1].is_list))
            fprintf(emitter->out, "\n%*s", (int)(depth - 1) * 2, "");
        fprintf(emitter->out, "%s%s", key ? key : "- ", !key ? "" : is_block ? ":" : ": ");
    }
}

static void open_level(struct emitter *emitter, const char *key, bool is_list, bool is_inline)
{
    begin(emitter, key, !is_inline);
    if (is_inline || !emitter->yaml)
        fputc(is_list ? '[' : '{', emitter->out);
    emitter->depth++;
    emitter->levels[emitter->depth].is_list = is_list;
    emitter->levels[emitter->depth].is_inline = is_inline;
    emitter->levels[emitter->depth].has_items = false;
}

void emit_map(struct emitter *emitter, const char *key)
{
    open_level(emitter, key, false, false);
}

void emit_list(struct emitter *emitter, const char *key)
{
    open_level(emitter, key, true, false);
}

void emit_inline_list(struct emitter *emitter, const char *key)
{
    open_level(emitter, key, true, true);
}

void emit_end(struct emitter *emitter)
{
    size_t depth = emitter->depth--;
    bool is_inline = emitter->levels[depth].is_inline;
    if (!emitter->yaml && !is_inline && emitter->levels[depth].has_items)
        fprintf(emitter->out, "\n%*s", (int)emitter->depth * 2, "");
    if (!emitter->yaml || is_inline)
        fputc(emitter->levels[depth].is_list ? ']' : '}', emitter->out);
    if (emitter->depth == 0)
        fputc('\n', emitter->out);
}

// Whether every YAML reader takes it for a string without quotes.
static bool is_plain(struct span text)
{
    static const char *const keywords[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (span_equal_fold(text, span_of(keywords[i])))
            return false;
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((unsigned char)text.ptr[i]) && !span_has(SPAN("-./"), text.ptr[i]))
            return false;
    return text.len > 0 && isalpha((unsigned char)text.ptr[0]);
}

void emit_string(struct emitter *emitter, const char *key, struct span value)
{
    begin(emitter, key, false);
    if (emitter->yaml && is_plain(value))
        fwrite(value.ptr, 1, value.len, emitter->out);
    else
        text_print_quoted(emitter->out, value, emitter->yaml);
}

void emit_number(struct emitter *emitter, const char *key, uint64_t value)
{
    begin(emitter, key, false);
    fprintf(emitter->out, "%" PRIu64, value);
}

void emit_bool(struct emitter *emitter, const char *key, bool value)
{
    begin(emitter, key, false);
    fputs(value ? "true" : "false", emitter->out);
}

void emit_single(struct emitter *emitter, const char *key, struct span value)
{
    emit_inline_list(emitter, key);
    emit_string(emitter, NULL, value);
    emit_end(emitter);
}

void emit_lines(struct emitter *emitter, const char *key, struct span text)
{
    emit_list(emitter, key);
    while (text.len > 0)
        emit_string(emitter, NULL, span_cut(&text, '\n'));
    emit_end(emitter);
}
