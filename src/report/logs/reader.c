#include "report/logs/reader.h"

#include <inttypes.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void log_reader_init(struct log_reader *reader, void (*take)(void *context, const struct log_event *event),
                     void *context)
{
    *reader = (struct log_reader){
        .requests = {take, context, REQUESTS_OPEN_SIZE_LIMIT, .taken.limit = REQUESTS_RECENT_LIMIT},
        .name = "standard input",
        .line_number = 1,
    };
}

static void skip(struct log_reader *reader, enum skip_reason reason)
{
    if (reader->skipped[reason].count++ == 0) {
        reader->skipped[reason].name = reader->name;
        reader->skipped[reason].line_number = reader->line_number;
    }
}

// False for a damaged one.
static bool read_event(struct log_reader *reader, const cJSON *json)
{
    struct log_event event;
    enum event_kind kind = log_event_read(json, &event);
    reader->events += kind != EVENT_DAMAGED;
    reader->unrelated_events += kind == EVENT_UNRELATED;
    if (kind == EVENT_REQUEST && !requests_add(&reader->requests, &event, json))
        reader->out_of_memory = true;
    return kind != EVENT_DAMAGED;
}

static void read_line(struct log_reader *reader, struct span line)
{
    // On any line, since files get joined.
    if (span_starts_with(line, SPAN(BYTE_ORDER_MARK)))
        line = span_skip(line, strlen(BYTE_ORDER_MARK));
    if (span_trim(line).len == 0)
        return;
    struct span payload = log_line_payload(line);
    AUTO_JSON cJSON *json = payload.len > 0 ? text_parse_json(payload, LOG_LINE_VALUE_LIMIT) : NULL;
    bool whole = json || payload.len == 0;
    if (is_audit_object(json, "Event")) {
        whole = read_event(reader, json);
    } else if (is_audit_object(json, "EventList")) {
        const cJSON *items = json_get_array(json, "items"), *item;
        cJSON_ArrayForEach (item, items)
            whole &= read_event(reader, item);
    } else if (whole) {
        skip(reader, SKIP_NOT_EVENT);
    }
    if (!whole)
        skip(reader, SKIP_DAMAGED);
}

static void add_to_line(struct log_reader *reader, struct span piece)
{
    reader->line_too_long |= reader->line.len + piece.len > LOG_LINE_LIMIT;
    if (!reader->line_too_long)
        buf_add(&reader->line, piece);
    reader->out_of_memory |= reader->line.failed;
}

static void end_line(struct log_reader *reader)
{
    if (reader->line_too_long)
        skip(reader, SKIP_TOO_LONG);
    else
        read_line(reader, buf_span(&reader->line));
    buf_clear(&reader->line);
    reader->line_too_long = false;
}

void log_reader_feed(struct log_reader *reader, struct span input)
{
    while (input.len > 0) {
        const char *newline = memchr(input.ptr, '\n', input.len);
        struct span rest = span_cut(&input, '\n');
        // JSON holds no raw CR in a string, so one can only end a line.
        for (; span_has(rest, '\r'); end_line(reader))
            add_to_line(reader, span_cut(&rest, '\r'));
        add_to_line(reader, rest);
        if (newline) {
            end_line(reader);
            reader->line_number++;
        }
    }
}

void log_reader_end_file(struct log_reader *reader)
{
    end_line(reader);
    reader->line_number = 1;
}

uint64_t log_reader_skipped(const struct log_reader *reader)
{
    uint64_t count = 0;
    for (size_t i = 0; i < SKIP_REASON_COUNT; i++)
        count += reader->skipped[i].count;
    return count;
}

static void write_notices(struct log_reader *reader)
{
    static const char *const reasons[] = {
        [SKIP_NOT_EVENT] = "with no audit event",
        [SKIP_DAMAGED] = "with a torn or damaged event",
        [SKIP_TOO_LONG] = "of more than 4 MiB",
    };
    for (size_t i = 0; i < SKIP_REASON_COUNT; i++) {
        uint64_t count = reader->skipped[i].count;
        if (count > 0)
            buf_printf(&reader->notices, "skipped %" PRIu64 " line%s %s (%s%s, line %" PRIu64 ")\n", count,
                       count == 1 ? "" : "s", reasons[i], count == 1 ? "" : "first in ",
                       reader->skipped[i].name, reader->skipped[i].line_number);
    }
    if (reader->events == 0)
        buf_add_text(&reader->notices, "the input is empty\n");
    else if (reader->events == reader->unrelated_events)
        buf_add_text(
            &reader->notices,
            "these events are neither a gate's nor about nodes/proxy; does the API server's audit policy record it?\n");
    if (reader->requests.taken_early > 0)
        buf_printf(&reader->notices,
                   "too many requests were open at once, so %" PRIu64 " were counted without their answer\n",
                   reader->requests.taken_early);
    if (reader->requests.taken.forgot)
        buf_printf(
            &reader->notices,
            "if these logs overlap, copies of an event more than %zu requests apart were counted twice\n",
            reader->requests.taken.limit);
}

bool log_reader_finish(struct log_reader *reader, struct error *error)
{
    if (reader->out_of_memory || !requests_finish(&reader->requests))
        return fail_memory(error);
    write_notices(reader);
    if (reader->notices.failed)
        return fail_memory(error);
    return reader->events > 0 || log_reader_skipped(reader) == 0 ||
           fail(error,
                "found no audit event in %" PRIu64 " lines; expected audit.k8s.io/v1 JSON, one event a line "
                "(jq -c makes that of indented JSON, and jq -c '.[]' of an array)",
                log_reader_skipped(reader));
}

void log_reader_free(struct log_reader *reader)
{
    requests_free(&reader->requests);
    buf_free(&reader->line);
    buf_free(&reader->notices);
}
