#include "gate/collect/row.h"

#include "gate/collect/names.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/formats/event.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define TEXT_LIMIT KIB

#define STATUS ",\"status\":{\"recording\":\""

static void write_text(struct buf *out, const char *name, struct span text)
{
    json_write_member(out, name, span_head(text, TEXT_LIMIT));
    if (text.len > TEXT_LIMIT && !out->failed) {
        out->len--;
        buf_add_text(out, TRUNCATION_SIGN "\"");
    }
}

static void write_time(struct buf *out, const char *name, int64_t micros)
{
    buf_printf(out, ",\"%s\":\"", name);
    clock_write_timestamp(out, micros);
    buf_add_char(out, '"');
}

static void write_command(struct buf *out, const struct opening *opening)
{
    struct span rest = span_head(buf_span(&opening->command), ROW_COMMAND_LIMIT);
    for (const char *before = ",\"command\":["; rest.len > 0; before = ",") {
        buf_add_text(out, before);
        json_write_string(out, span_cut(&rest, '\0'));
        buf_add_text(out, rest.len == 0 ? "]" : "");
    }
    if (opening->is_truncated || opening->command.len > ROW_COMMAND_LIMIT)
        buf_add_text(out, ",\"commandTruncated\":true");
}

void row_write_spec(struct buf *out, const struct opening *opening, const struct row_spec *spec)
{
    buf_add_text(out, "{\"kind\":\"Session\",\"apiVersion\":\"" EVIDENCE_VERSION "\",\"metadata\":{");
    json_write_member(out, "name", spec->id);
    json_write_member(out, "namespace", span_of(opening->namespace));
    write_time(out, "creationTimestamp", spec->started);
    out->len -= out->failed ? 0 : strlen(".000000Z\""); // an object's times have no fraction
    buf_add_text(out, "Z\"},\"spec\":{");
    json_write_member(out, "node", spec->node);
    json_write_member(out, "type", span_of(opening->type));
    write_time(out, "started", spec->started);
    write_text(out, "naming", spec->naming);
    write_text(out, "person", spec->person);
    write_text(out, "candidates", spec->candidates);
    write_text(out, "user", spec->user);
    json_write_member(out, "pod", span_of(opening->pod));
    json_write_member(out, "container", span_of(opening->container));
    buf_add_text(out, opening->has_tty ? ",\"tty\":true" : "");
    buf_add_text(out, opening->has_stdin ? ",\"stdin\":true" : "");
    write_command(out, opening);
    buf_add_char(out, '}');
}

void row_write_notice(struct buf *out, const char *recording, struct span message)
{
    buf_printf(out, STATUS "%s\"", recording);
    write_text(out, "message", message);
    buf_add_text(out, "}}\n");
}

#define ANNOTATION(event, name) \
    span_of(json_get_string(json_get_object(event, "annotations"), ANNOTATION_PREFIX name))

static void write_number(struct buf *out, const char *name, struct span digits)
{
    uint64_t value;
    if (span_to_uint(digits, INT64_MAX, &value))
        buf_printf(out, ",\"%s\":%" PRIu64, name, value);
}

static void write_status(struct buf *out, const cJSON *event)
{
    int64_t ended;
    if (ANNOTATION(event, "outcome").len == 0 ||
        !clock_read_timestamp(span_of(json_get_string(event, "stageTimestamp")), &ended)) {
        row_write_notice(out, "unfinished", SPAN(""));
        return;
    }
    struct span problem = ANNOTATION(event, "recording-error");
    buf_printf(out, STATUS "%s\"",
               ANNOTATION(event, "recording").len == 0                  ? "none"
               : span_is(ANNOTATION(event, "recording-state"), "whole") ? "unfinished"
                                                                        : "partial");
    write_time(out, "ended", ended);
    write_text(out, "outcome", ANNOTATION(event, "outcome"));
    write_number(out, "exitCode", ANNOTATION(event, "exit-code"));
    write_number(out, "bytesSent", ANNOTATION(event, "bytes-sent"));
    write_number(out, "bytesReceived", ANNOTATION(event, "bytes-received"));
    write_text(out, "recordingSHA256", ANNOTATION(event, "recording-sha256"));
    write_text(out, "message",
               problem.len > 0
                   ? problem
                   : span_of(json_get_string(json_get_object(event, "responseStatus"), "message")));
    buf_add_text(out, "}}\n");
}

void row_write_from_event(struct buf *out, const cJSON *event, struct span node)
{
    AUTO_OPENING struct opening opening = {0};
    struct row_spec spec = {
        .id = span_of(json_get_string(event, "auditID")),
        .node = node,
        .user = span_of(json_get_string(json_get_object(event, "user"), "username")),
        .naming = ANNOTATION(event, "naming"),
        .candidates = ANNOTATION(event, "candidates"),
    };
    if (!opening_from_event(&opening, event) || !uuid_parse(spec.id, &(struct uuid){{0}}) ||
        !clock_read_timestamp(span_of(json_get_string(event, "requestReceivedTimestamp")), &spec.started)) {
        out->failed |= opening.command.failed;
        return;
    }
    if (span_is(spec.naming, "named"))
        spec.person = ANNOTATION(event, "person");
    if (spec.naming.len == 0) {
        spec.naming = SPAN("direct");
        spec.person = spec.user;
    }
    row_write_spec(out, &opening, &spec);
    write_status(out, event);
}

// What follows the first `mark`; empty if there is none. Within a string every quote is escaped, so a mark
// that holds a quote and a colon is never found in what a caller chose.
static struct span after(struct span row, struct span mark)
{
    const char *found = row.len > 0 ? memmem(row.ptr, row.len, mark.ptr, mark.len) : NULL;
    return found ? span_skip(row, (size_t)(found - row.ptr) + mark.len) : SPAN("");
}

// Up to the quote that ends a string.
static struct span string_at(struct span rest)
{
    size_t len = 0;
    while (len < rest.len && rest.ptr[len] != '"')
        len += rest.ptr[len] == '\\' ? 2 : 1;
    return span_head(rest, len);
}

struct span row_member(struct span row, const char *name)
{
    char mark[32];
    stpcpy(stpcpy(stpcpy(mark, "\""), name), "\":\"");
    return string_at(after(row, span_of(mark)));
}

bool row_started(struct span row, int64_t *micros)
{
    return clock_read_timestamp(row_member(row, "started"), micros);
}

bool row_awaits_recording(struct span row)
{
    return span_starts_with(after(row, SPAN(STATUS)), SPAN("unfinished\",\"ended\":"));
}

static void write_until_state(struct buf *out, struct span row)
{
    buf_add(out, span_head(row, row.len - after(row, SPAN(STATUS)).len));
}

void row_write_whole(struct buf *out, struct span row)
{
    write_until_state(out, row);
    buf_add_text(out, "whole");
    buf_add(out, after(row, SPAN(STATUS "unfinished")));
}

void row_write_merged(struct buf *out, struct span known, struct span later)
{
    if (row_awaits_recording(known) && span_is(row_member(later, "recording"), "whole")) {
        row_write_whole(out, known);
    } else if (span_starts_with(after(known, SPAN(STATUS)), SPAN("unfinished\"}")) &&
               row_member(later, "ended").len > 0) {
        write_until_state(out, known);
        buf_add(out, after(later, SPAN(STATUS)));
    }
}

// The Table

enum column {
    NAME,
    PERSON,
    POD,
    CONTAINER,
    NODE,
    TTY,
    STARTED,
    DURATION,
    EXIT,
    RECORDING,
    COMMAND,
    MESSAGE, // kubectl shows it only with -o wide
    COLUMN_COUNT,
};

void row_write_table_head(struct buf *out, const struct list_form *form)
{
    static const char *const names[COLUMN_COUNT] = {"Name", "Person",    "Pod",     "Container",
                                                    "Node", "TTY",       "Started", "Duration",
                                                    "Exit", "Recording", "Command", "Message"};
    buf_printf(out, "{\"kind\":\"Table\",\"apiVersion\":\"meta.k8s.io/%s\",\"columnDefinitions\":[",
               form->table_version);
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        buf_printf(out, "%s{\"name\":\"%s\",\"type\":\"string\",\"format\":\"%s\",\"priority\":%d}",
                   column > 0 ? "," : "", names[column], column == NAME ? "name" : "", column == MESSAGE);
    buf_add_text(out, "],\"rows\":[");
}

static void write_duration(struct buf *cell, struct span row)
{
    int64_t started, ended;
    if (!row_started(row, &started) || !clock_read_timestamp(row_member(row, "ended"), &ended))
        return;
    int64_t seconds = MAX(ended - started, 0) / 1000000;
    if (seconds >= 3600)
        buf_printf(cell, "%" PRId64 "h%" PRId64 "m", seconds / 3600, seconds / 60 % 60);
    else if (seconds >= 60)
        buf_printf(cell, "%" PRId64 "m%" PRId64 "s", seconds / 60, seconds % 60);
    else
        buf_printf(cell, "%" PRId64 "s", seconds);
}

// A list has many rows, so only the text that has an escape is parsed.
static void write_unescaped(struct buf *cell, struct span escaped)
{
    if (!span_has(escaped, '\\')) {
        buf_add(cell, escaped);
        return;
    }
    AUTO_JSON cJSON *string = json_parse((struct span){escaped.ptr - 1, escaped.len + 2});
    buf_add_text(cell, cJSON_GetStringValue(string));
    cell->failed |= !string;
}

// The digits of a number; empty if the row has none after that mark.
static struct span digits_after(struct span row, struct span mark)
{
    struct span rest = after(row, mark);
    size_t len = 0;
    while (len < rest.len && isdigit((unsigned char)rest.ptr[len]))
        len++;
    return span_head(rest, len);
}

static void write_action(struct buf *cell, struct span row)
{
    struct span type = row_member(row, "type"), rest = after(row, SPAN("\"command\":["));
    if (span_is(type, "attach"))
        buf_add_text(cell, "(attach)");
    else if (span_is(type, "portforward") && digits_after(row, SPAN("\"bytesSent\":")).len == 0)
        buf_add_text(cell, "(port-forward)");
    else if (span_is(type, "portforward"))
        buf_printf(cell, "(port-forward: %.*s bytes in, %.*s out)",
                   SPAN_ARG(digits_after(row, SPAN("\"bytesReceived\":"))),
                   SPAN_ARG(digits_after(row, SPAN("\"bytesSent\":"))));
    while (span_starts_with(rest, SPAN("\""))) {
        struct span argument = string_at(span_skip(rest, 1));
        buf_add_text(cell, cell->len > 0 ? " " : "");
        write_unescaped(cell, argument);
        rest = span_skip(rest, argument.len + strlen("\"\","));
    }
    buf_add_text(cell, span_starts_with(rest, SPAN(",\"commandTruncated\"")) ? TRUNCATION_SIGN : "");
}

static void write_cell(struct buf *cell, enum column column, struct span row)
{
    // Each column shows the first of its members that the row has.
    static const char *const members[COLUMN_COUNT][2] = {
        [NAME] = {"name"},
        [PERSON] = {"person", "naming"},
        [POD] = {"pod"},
        [CONTAINER] = {"container"},
        [NODE] = {"node"},
        [STARTED] = {"creationTimestamp"},
        [EXIT] = {"outcome"},
        [RECORDING] = {"recording"},
        [MESSAGE] = {"message", "candidates"},
    };
    if (column == TTY)
        buf_add_text(cell, after(row, SPAN("\"tty\":")).len > 0 ? "true" : "false");
    else if (column == DURATION)
        write_duration(cell, row);
    else if (column == EXIT)
        buf_add(cell, digits_after(row, SPAN("\"exitCode\":")));
    else if (column == COMMAND)
        write_action(cell, row);
    for (size_t i = 0; i < COUNT_OF(members[0]) && members[column][i] && cell->len == 0; i++)
        write_unescaped(cell, row_member(row, members[column][i]));
}

void row_write_table_row(struct buf *out, struct span row, const struct list_form *form)
{
    AUTO_BUF struct buf cell = {0}, printable = {0};
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        buf_clear(&cell);
        buf_clear(&printable);
        write_cell(&cell, column, row);
        log_write_printable(&printable, cell.len > 0 ? buf_span(&cell) : SPAN("<none>"));
        buf_add_text(out, column > 0 ? "," : "{\"cells\":[");
        json_write_string(out, buf_span(&printable));
        out->failed |= cell.failed || printable.failed;
    }
    buf_add_text(out, "],\"object\":");
    struct span rest = after(row, SPAN("\"metadata\":")), metadata = span_cut(&rest, '}');
    if (form->row_object == ROW_METADATA)
        buf_printf(
            out, "{\"kind\":\"PartialObjectMetadata\",\"apiVersion\":\"meta.k8s.io/%s\",\"metadata\":%.*s}}",
            form->table_version, SPAN_ARG(metadata));
    else
        buf_add(out, form->row_object == ROW_OBJECT ? row : SPAN("null"));
    buf_add_char(out, '}');
}
