#include "tools/logs/records.h"

#include "tools/logs/files.h"
#include "tools/logs/line.h"

#include <inttypes.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void count_line(struct record_reader *reader, enum line_result result)
{
    if (reader->results[result].count++ == 0)
        buf_printf(&reader->results[result].first_place, "%s, line %" PRIu64,
                   reader->name ? reader->name : "standard input", reader->lines_ended + 1);
}

static void unwrap(struct record_reader *reader, struct span text)
{
    reader->unwrapper.take = reader->take;
    reader->unwrapper.context = reader->context;
    count_line(reader, unwrap_line(&reader->unwrapper, text));
}

static void take_document(void *context, struct span text)
{
    if (text.len == 0)
        count_line(context, LINE_WAS_TOO_LONG);
    else if (!span_is(text, "[]"))
        unwrap(context, text);
}

// Goes on through the objects that follow without a separator. Returns the rest.
static struct span feed_document(struct record_reader *reader, struct span input)
{
    do
        input = multiline_feed(&reader->document, input, RECORD_SIZE_LIMIT, take_document, reader);
    while (span_starts_with(input, SPAN("{")));
    return input;
}

static void abandon_document(struct record_reader *reader)
{
    if (!reader->document.is_open)
        return;
    multiline_abandon(&reader->document, take_document, reader);
    count_line(reader, LINE_WAS_DAMAGED);
}

// A byte order mark can start any line, since files get joined. NULs start a file that was truncated under
// its writer.
static struct span without_padding(struct span line)
{
    if (span_starts_with(line, SPAN(BYTE_ORDER_MARK)))
        line = span_skip(line, strlen(BYTE_ORDER_MARK));
    while (line.len > 0 && line.ptr[0] == '\0')
        line = span_skip(line, 1);
    return line;
}

// A torn record starts with a brace too, but has more on its line.
static bool opens_document(struct span line)
{
    return span_is(line, "{") || span_is(line, "[") || span_is(line, "[{") || span_is(line, "[ {") ||
           span_is(line, "[]") || (starts_like_json(line) && span_ends_with(line, SPAN("[")));
}

// In a document, only the items of a list can start at the margin with a brace.
static bool interrupts_document(const struct multiline *document, struct span line)
{
    bool between_items = document->list_depth > 0 && document->depth == document->list_depth;
    return document->in_string || (span_starts_with(line, SPAN("{")) && !between_items);
}

static void read_line(struct record_reader *reader, struct span line)
{
    if (span_trim(line).len == 0)
        return;
    if (interrupts_document(&reader->document, line))
        abandon_document(reader);
    if (reader->document.is_open || opens_document(span_trim(line))) {
        line = feed_document(reader, line);
    } else if (starts_like_json(line) && span_contains(line, SPAN("}{\""))) {
        // Some delivery streams write their objects one after another.
        line = feed_document(reader, line);
        abandon_document(reader);
    }
    if (span_trim(line).len > 0)
        unwrap(reader, line);
}

static void add_to_line(struct record_reader *reader, struct span piece)
{
    if (reader->line_state == LINE_FITS) {
        size_t room = RECORD_SIZE_LIMIT - reader->line.len;
        buf_add(&reader->line, span_head(piece, room));
        reader->unwrapper.out_of_memory |= reader->line.failed;
        if (piece.len <= room)
            return;
        struct span start = without_padding(buf_span(&reader->line));
        abandon_document(reader);
        bool streams = starts_like_json(start) && feed_document(reader, start).len == 0;
        reader->line_state = streams ? LINE_STREAMS : LINE_IS_DROPPED;
        piece = span_skip(piece, room);
    }
    if (reader->line_state == LINE_STREAMS &&
        (reader->document.is_open || span_starts_with(piece, SPAN("{"))))
        piece = feed_document(reader, piece);
    if (span_trim(piece).len > 0)
        reader->line_state = LINE_IS_DROPPED;
}

static void end_line(struct record_reader *reader)
{
    if (reader->line_state == LINE_FITS)
        read_line(reader, without_padding(buf_span(&reader->line)));
    else if (reader->line_state == LINE_STREAMS)
        abandon_document(reader);
    else
        count_line(reader, LINE_WAS_TOO_LONG);
    buf_clear(&reader->line);
    reader->line_state = LINE_FITS;
}

void record_reader_feed(struct record_reader *reader, struct span input)
{
    while (input.len > 0) {
        bool has_newline = span_has(input, '\n');
        struct span rest = span_cut(&input, '\n');
        // JSON holds no raw CR in a string, so one can only end a line.
        for (; span_has(rest, '\r'); end_line(reader))
            add_to_line(reader, span_cut(&rest, '\r'));
        add_to_line(reader, rest);
        if (has_newline) {
            end_line(reader);
            reader->lines_ended++;
        }
    }
}

// The pieces of a split line stay, since a log can be rotated between two of them.
void record_reader_end_file(struct record_reader *reader)
{
    end_line(reader);
    abandon_document(reader);
}

static void on_begin(void *context, const char *name)
{
    struct record_reader *reader = context;
    buf_clear(&reader->name_text);
    buf_add_text(&reader->name_text, name);
    reader->name = buf_string(&reader->name_text);
    reader->lines_ended = 0;
}

static bool on_feed(void *context, struct span bytes, struct error *error)
{
    struct record_reader *reader = context;
    record_reader_feed(reader, bytes);
    return !reader->unwrapper.out_of_memory || fail_memory(error);
}

static bool on_end(void *context, bool is_cut, struct error *error)
{
    (void)error;
    struct record_reader *reader = context;
    if (is_cut)
        buf_printf(&reader->notices, "%s: the gzip data is cut short; read as far as it goes\n",
                   reader->name);
    record_reader_end_file(reader);
    return true;
}

bool record_reader_read(struct record_reader *reader, const char *path, struct error *error)
{
    return files_read(path, &(struct file_sink){on_begin, on_feed, on_end, .context = reader}, error);
}

uint64_t record_reader_skipped(const struct record_reader *reader)
{
    return reader->results[LINE_HAD_NO_RECORD].count + reader->results[LINE_WAS_DAMAGED].count +
           reader->results[LINE_WAS_TOO_LONG].count;
}

static void write_skipped(struct record_reader *reader, enum line_result result, const char *reason,
                          const char *noun)
{
    uint64_t count = reader->results[result].count;
    if (count > 0)
        buf_printf(&reader->notices, "skipped %" PRIu64 " line%s %s%s (%s%s)\n", count, count == 1 ? "" : "s",
                   reason, noun, count == 1 ? "" : "first in ",
                   buf_string(&reader->results[result].first_place));
}

bool record_reader_finish(struct record_reader *reader, struct error *error)
{
    for (size_t torn = unwrap_drop_pieces(&reader->unwrapper); torn > 0; torn--)
        count_line(reader, LINE_WAS_DAMAGED);
    const char *noun = reader->noun ? reader->noun : "record";
    const char *last_word = strrchr(noun, ' ');
    write_skipped(reader, LINE_HAD_NO_RECORD, "with no ", noun);
    write_skipped(reader, LINE_WAS_DAMAGED, "with a torn or damaged ", last_word ? last_word + 1 : noun);
    write_skipped(reader, LINE_WAS_TOO_LONG, "of more than 4 MiB", "");
    return !(reader->unwrapper.out_of_memory || reader->document.text.failed || reader->notices.failed) ||
           fail_memory(error);
}

void record_reader_free(struct record_reader *reader)
{
    unwrap_drop_pieces(&reader->unwrapper);
    for (size_t i = 0; i < LINE_RESULT_COUNT; i++)
        buf_free(&reader->results[i].first_place);
    buf_free(&reader->document.text);
    buf_free(&reader->line);
    buf_free(&reader->name_text);
    buf_free(&reader->notices);
}
