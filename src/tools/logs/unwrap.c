#include "tools/logs/unwrap.h"

#include "tools/logs/line.h"
#include "tools/output/text.h"

#include <ctype.h>

// Of wrappers, lists and strings inside each other. It also bounds the recursion below.
#define DEPTH_LIMIT 16

// NOLINTBEGIN(misc-no-recursion)
static enum line_result read_line(struct unwrapper *unwrapper, struct span text, unsigned depth);
static enum line_result read_value(struct unwrapper *unwrapper, cJSON *json, unsigned depth);

static enum line_result worse(enum line_result a, enum line_result b)
{
    return MAX(a, b);
}

static bool is_whole_json(struct span text)
{
    bool may_be = starts_like_json(text) && span_ends_with(span_trim(text), SPAN("}"));
    AUTO_JSON cJSON *json = may_be ? text_parse_json(text, ENTRY_VALUE_LIMIT) : NULL;
    return json != NULL;
}

static enum line_result read_piece(struct unwrapper *unwrapper, const struct buf *source, struct span piece,
                                   bool is_last, unsigned depth)
{
    unwrapper->out_of_memory |= source->failed;
    struct split_line *waiting = pieces_find(&unwrapper->pieces, buf_span(source));
    if (!waiting && is_last)
        return read_line(unwrapper, piece, depth);
    bool lost_one = false;
    unwrapper->has_found = true;
    if (!waiting)
        waiting = pieces_begin(&unwrapper->pieces, buf_span(source), &lost_one);
    unwrapper->out_of_memory |= !split_line_add(waiting, piece, ENTRY_SIZE_LIMIT);
    if (!is_last)
        return lost_one ? LINE_WAS_DAMAGED : LINE_WAS_READ;

    // The joined line may hold pieces itself, and they need the place.
    struct split_line joined = *waiting;
    *waiting = (struct split_line){0};
    struct span text = buf_span(&joined.text);
    enum line_result result = joined.too_long ? LINE_WAS_TOO_LONG : read_line(unwrapper, text, depth);
    // The end of an entry has a brace too many to be JSON by itself. So this is an entry of its own, and the
    // earlier one lost its end.
    if (result == LINE_WAS_DAMAGED && starts_like_json(text) && is_whole_json(piece))
        read_line(unwrapper, piece, depth);
    split_line_free(&joined);
    return result;
}

// The prefix may name the container. Its words that start with a digit are times, which differ between
// pieces.
static enum line_result read_runtime_line(struct unwrapper *unwrapper, const struct log_line *line,
                                          unsigned depth)
{
    AUTO_BUF struct buf source = {0};
    buf_add(&source, line->stream);
    for (struct span rest = line->prefix; rest.len > 0;) {
        struct span word = span_cut(&rest, ' ');
        if (word.len > 0 && !isdigit((unsigned char)word.ptr[0]))
            buf_add(&source, word);
    }
    return read_piece(unwrapper, &source, line->content, !line->is_partial, depth);
}

// A shipper may copy the runtime's P or F, and Docker ends a line's last piece with a newline. Others leave
// no mark at all, and then only the text can tell.
static bool ends_its_line(const cJSON *wrapper, const struct split_line *waiting, struct span piece)
{
    const char *tag = json_get_string(wrapper, "logtag");
    tag = tag ? tag : json_get_string(wrapper, "_p");
    if (tag || span_ends_with(piece, SPAN("\n")))
        return !tag || tag[0] != 'P';
    if (!waiting) {
        // Docker's members are log, stream, time, and sometimes attrs.
        bool is_dockers = json_get_string(wrapper, "log") && json_get_string(wrapper, "time") &&
                          cJSON_GetArraySize(wrapper) == 3 + (json_get_object(wrapper, "attrs") != NULL);
        return starts_like_json(piece) ? is_whole_json(piece) : !is_dockers;
    }
    if (!span_ends_with(piece, SPAN("}")))
        return false;
    // A runtime cuts at one size, so a piece of that size is from the middle, however whole it looks.
    if (piece.len != waiting->first_len && is_whole_json(piece))
        return true;
    AUTO_BUF struct buf joined = {0};
    buf_add(&joined, buf_span(&waiting->text));
    buf_add(&joined, piece);
    return is_whole_json(buf_span(&joined));
}

// A wrapper that names a stream holds a container's output, which may be one piece of a line.
static enum line_result read_wrapped_line(struct unwrapper *unwrapper, const cJSON *wrapper, struct span text,
                                          unsigned depth)
{
    if (!json_string_is(wrapper, "stream", "stdout") && !json_string_is(wrapper, "stream", "stderr"))
        return read_line(unwrapper, text, depth);
    AUTO_BUF struct buf source = {0};
    buf_printf(&source, "%u %s ", depth, json_get_string(wrapper, "stream"));
    buf_add_text(&source, json_get_string(wrapper, "pod"));
    buf_add_text(&source, json_get_string(json_get_object(wrapper, "kubernetes"), "pod_name"));
    bool is_last = ends_its_line(wrapper, pieces_find(&unwrapper->pieces, buf_span(&source)), text);
    return read_piece(unwrapper, &source, text, is_last, depth);
}

static bool names_a_line(const char *name)
{
    static const char *const names[] = {"log", "message", "@message", "msg", "line", "textPayload", "_raw"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (span_equal_fold(span_of(name), span_of(names[i])))
            return true;
    return false;
}

// Where a wrapper has a member for the line, its other members describe that line, and are not searched: they
// hold such things as a pod's annotations, or the fields of a program's message.
static enum line_result read_members(struct unwrapper *unwrapper, const cJSON *wrapper, unsigned depth)
{
    enum line_result result = LINE_HAD_NO_ENTRY;
    bool has_line = false;
    cJSON *member;
    cJSON_ArrayForEach (member, wrapper) {
        if (cJSON_IsString(member) && names_a_line(member->string) && result == LINE_HAD_NO_ENTRY) {
            has_line = true;
            result = read_wrapped_line(unwrapper, wrapper, span_of(member->valuestring), depth);
        }
    }
    for (member = wrapper->child; member && !has_line; member = member->next)
        if (!names_callers_text(span_of(member->string)))
            result = worse(result, read_value(unwrapper, member, depth));
    return result;
}

static enum line_result read_value(struct unwrapper *unwrapper, cJSON *json, unsigned depth)
{
    if (cJSON_IsString(json))
        return json->valuestring[0] ? read_line(unwrapper, span_of(json->valuestring), depth)
                                    : LINE_HAD_NO_ENTRY;
    enum entry_kind kind = cJSON_IsObject(json) ? unwrapper->take(unwrapper->context, json) : ENTRY_OTHER;
    unwrapper->has_found |= kind == ENTRY_TAKEN;
    if (kind != ENTRY_OTHER)
        return kind == ENTRY_TAKEN ? LINE_WAS_READ : LINE_WAS_DAMAGED;
    return json->child && depth < DEPTH_LIMIT ? read_members(unwrapper, json, depth + 1) : LINE_HAD_NO_ENTRY;
}

// JSON must reach the end of the line. Otherwise it may be a caller's object in the middle of a torn entry.
static enum line_result read_line(struct unwrapper *unwrapper, struct span text, unsigned depth)
{
    if (span_trim(text).len == 0)
        return LINE_WAS_READ;
    struct log_line line = line_classify(text, depth > 0);
    if (line.kind == LOG_LINE_TEXT || depth >= DEPTH_LIMIT)
        return LINE_HAD_NO_ENTRY;
    if (line.kind == LOG_LINE_GATE_LOG)
        return LINE_WAS_READ;
    if (line.kind == LOG_LINE_RUNTIME)
        return read_runtime_line(unwrapper, &line, depth + 1);
    // No entry holds a raw tab, so one can only start the further columns of a table.
    struct span columns = line.content, first_column = span_cut(&columns, '\t');
    if (span_ends_with(first_column, SPAN("}")) && !span_has(columns, '{') && !span_has(columns, '}'))
        line.content = first_column;
    AUTO_JSON cJSON *json =
        line.kind == LOG_LINE_JSON ? text_parse_json(line.content, ENTRY_VALUE_LIMIT) : NULL;
    return json ? read_value(unwrapper, json, depth) : LINE_WAS_DAMAGED;
}
// NOLINTEND(misc-no-recursion)

enum line_result unwrap_line(struct unwrapper *unwrapper, struct span line)
{
    return read_line(unwrapper, line, 0);
}

size_t unwrap_drop_pieces(struct unwrapper *unwrapper)
{
    size_t count = 0;
    for (size_t i = 0; i < SPLIT_LINE_LIMIT; i++) {
        count += starts_like_json(buf_span(&unwrapper->pieces.lines[i].text));
        split_line_free(&unwrapper->pieces.lines[i]);
    }
    return count;
}
