#include "tools/logs/entries.h"

#include "tools/logs/files.h"
#include "tools/logs/line.h"

#include <inttypes.h>

#define NAMED_FILE_LIMIT 10
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void count_line(struct entry_reader *reader, enum line_result result)
{
    if (reader->results[result].count++ == 0)
        buf_printf(&reader->results[result].first_place, "%s, line %" PRIu64,
                   reader->name ? reader->name : "standard input", reader->lines_ended + 1);
}

static void unwrap(struct entry_reader *reader, struct span text)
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

static struct span without_tab(struct span text)
{
    return span_skip(text, span_starts_with(text, SPAN("\t")));
}

// Goes on through the objects that follow at once, or after a tab. Returns the rest.
static struct span feed_document(struct entry_reader *reader, struct span input)
{
    do
        input = multiline_feed(&reader->document, input, ENTRY_SIZE_LIMIT, take_document, reader);
    while (span_starts_with(input = without_tab(input), SPAN("{")));
    return input;
}

static void abandon_document(struct entry_reader *reader)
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

// A torn entry starts with a brace too, but has more on its line.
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

// Some delivery streams write their objects one after another, and so does aws --output text.
static bool has_objects_in_a_row(struct span line)
{
    while (line.len > 0) {
        span_cut(&line, '}');
        if (span_starts_with(without_tab(line), SPAN("{\"")))
            return true;
    }
    return false;
}

static void read_line(struct entry_reader *reader, struct span line)
{
    if (span_trim(line).len == 0)
        return;
    if (interrupts_document(&reader->document, line))
        abandon_document(reader);
    if (reader->document.is_open || opens_document(span_trim(line))) {
        line = feed_document(reader, line);
    } else if (starts_like_json(line) && has_objects_in_a_row(line)) {
        line = feed_document(reader, line);
        abandon_document(reader);
    }
    if (span_trim(line).len > 0)
        unwrap(reader, line);
}

static void add_to_line(struct entry_reader *reader, struct span piece)
{
    if (reader->line_state == LINE_FITS) {
        size_t room = ENTRY_SIZE_LIMIT - reader->line.len;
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
        (reader->document.is_open || span_starts_with(piece = without_tab(piece), SPAN("{"))))
        piece = feed_document(reader, piece);
    if (span_trim(piece).len > 0)
        reader->line_state = LINE_IS_DROPPED;
}

static void end_line(struct entry_reader *reader)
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

void entry_reader_feed(struct entry_reader *reader, struct span input)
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

static const char *noun_of(const struct entry_reader *reader)
{
    return reader->noun ? reader->noun : "entry";
}

void entry_reader_begin_file(struct entry_reader *reader, const char *name)
{
    buf_clear(&reader->name_text);
    buf_add_text(&reader->name_text, name);
    reader->name = buf_string(&reader->name_text);
    reader->lines_ended = 0;
    reader->skipped_before_file = entry_reader_skipped(reader);
    reader->unwrapper.has_found = false;
}

// The pieces of a split line stay, since a log can be rotated between two of them.
void entry_reader_end_file(struct entry_reader *reader)
{
    end_line(reader);
    abandon_document(reader);
    if (reader->unwrapper.has_found || !reader->name)
        return;
    bool is_unread = entry_reader_skipped(reader) > reader->skipped_before_file;
    reader->file_notices.is_failure |= is_unread;
    if (reader->files_without_entry++ < NAMED_FILE_LIMIT)
        (is_unread ? notices_add_failure : notices_add)(&reader->file_notices, "%s has no %s", reader->name,
                                                        noun_of(reader));
}

bool entry_reader_check(const struct entry_reader *reader, struct error *error)
{
    if (reader->refusal && *reader->refusal)
        return fail(error, "%s", *reader->refusal);
    return !(reader->unwrapper.out_of_memory || reader->document.text.failed) || fail_memory(error);
}

static void on_begin(void *context, const char *name)
{
    entry_reader_begin_file(context, name);
}

static bool on_feed(void *context, struct span bytes, struct error *error)
{
    entry_reader_feed(context, bytes);
    return entry_reader_check(context, error);
}

static bool on_end(void *context, bool is_cut, struct error *error)
{
    struct entry_reader *reader = context;
    if (is_cut)
        notices_add_failure(&reader->notices, "%s: the gzip data is cut short; read as far as it goes",
                            reader->name);
    entry_reader_end_file(reader);
    return entry_reader_check(reader, error);
}

static bool wants(void *context, struct span path, bool is_folder)
{
    const struct entry_reader *reader = context;
    return !reader->wants || reader->wants(reader->context, path, is_folder);
}

bool entry_reader_read(struct entry_reader *reader, const char *path, struct error *error)
{
    return files_read(path, &(struct file_sink){on_begin, on_feed, on_end, reader, wants}, error);
}

uint64_t entry_reader_skipped(const struct entry_reader *reader)
{
    return reader->results[LINE_HAD_NO_ENTRY].count + reader->results[LINE_WAS_DAMAGED].count +
           reader->results[LINE_WAS_TOO_LONG].count;
}

static void write_skipped(struct entry_reader *reader, enum line_result result, const char *reason,
                          const char *noun)
{
    uint64_t count = reader->results[result].count;
    // Other programs' lines may rightly stand between the entries.
    if (count > 0)
        (result == LINE_HAD_NO_ENTRY ? notices_add : notices_add_failure)(
            &reader->notices, "skipped %" PRIu64 " line%s %s%s (%s%s)", count, count == 1 ? "" : "s", reason,
            noun, count == 1 ? "" : "first in ", buf_string(&reader->results[result].first_place));
}

static void write_files_without_entry(struct entry_reader *reader)
{
    struct notices *notices = &reader->notices;
    const struct notices *files = &reader->file_notices;
    buf_add(&notices->all, buf_span(&files->all));
    buf_add(&notices->lacks, buf_span(&files->lacks));
    if (reader->files_without_entry > NAMED_FILE_LIMIT)
        notices_add(notices, "%" PRIu64 " more files have none",
                    reader->files_without_entry - NAMED_FILE_LIMIT);
    if (files->is_failure)
        notices_add_failure(
            notices, "only JSON in UTF-8 is read: export with --output json (aws, az) or --format=json "
                     "(gcloud), or convert CSV with mlr --icsv --ojsonl cat, UTF-16 with iconv -f "
                     "UTF-16 -t UTF-8, and gzip inside gzip with gunzip");
}

bool entry_reader_finish(struct entry_reader *reader, struct error *error)
{
    for (size_t torn = unwrap_drop_pieces(&reader->unwrapper); torn > 0; torn--)
        count_line(reader, LINE_WAS_DAMAGED);
    const char *noun = noun_of(reader), *last_word = strrchr(noun, ' ');
    write_skipped(reader, LINE_HAD_NO_ENTRY, "with no ", noun);
    write_skipped(reader, LINE_WAS_DAMAGED, "with a torn or damaged ", last_word ? last_word + 1 : noun);
    write_skipped(reader, LINE_WAS_TOO_LONG, "of more than 4 MiB", "");
    write_files_without_entry(reader);
    return entry_reader_check(reader, error) && (!reader->file_notices.all.failed || fail_memory(error));
}

void entry_reader_free(struct entry_reader *reader)
{
    unwrap_drop_pieces(&reader->unwrapper);
    for (size_t i = 0; i < LINE_RESULT_COUNT; i++)
        buf_free(&reader->results[i].first_place);
    buf_free(&reader->document.text);
    buf_free(&reader->line);
    buf_free(&reader->name_text);
    notices_free(&reader->notices);
    notices_free(&reader->file_notices);
}
