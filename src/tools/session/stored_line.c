#include "tools/session/stored_line.h"

#include "lib/formats/event.h"
#include "tools/logs/event.h"

#define NUMBER_LIMIT (UINT64_C(1) << 53) // a JSON reader keeps every whole number up to this

bool is_audit_id(struct span id)
{
    for (size_t i = 0; i < id.len; i++)
        if (!span_has(SPAN("0123456789abcdef-"), id.ptr[i]))
            return false;
    return id.len == AUDIT_ID_SIZE - 1;
}

bool is_recording_line(const cJSON *json)
{
    return json_get_string(json, "recording") && json_get_member(json, "line");
}

bool stored_line_read(const cJSON *json, struct stored_line *line)
{
    struct recording_line *head = &line->head;
    const char *data = json_get_string(json, "data");
    *line =
        (struct stored_line){.head.id = span_of(json_get_string(json, "recording")), .data = span_of(data)};
    while (head->type < LINE_TYPE_COUNT && !json_string_is(json, "type", line_type_names[head->type]))
        head->type++;
    for (enum label label = 0; head->type == LINE_START && label < LABEL_COUNT; label++)
        head->labels[label] = span_of(json_get_string(json, label_names[label]));
    return data && !span_has(line->data, '"') && !span_has(line->data, '\\') && !span_has(line->data, '\n') &&
           is_audit_id(head->id) && head->type < LINE_TYPE_COUNT &&
           event_number(json, "line", NUMBER_LIMIT, &head->number) &&
           event_number(json, "micros", NUMBER_LIMIT, &head->micros) &&
           (head->type == LINE_START) == (head->number == 0) &&
           (head->type != LINE_START || (event_number(json, "version", NUMBER_LIMIT, &head->version) &&
                                         head->version >= 1 && head->version <= RECORDING_VERSION));
}

size_t stored_line_write(struct buf *out, const struct stored_line *line)
{
    line_write_head(out, &line->head);
    size_t head_len = out->len;
    buf_add(out, line->data);
    buf_add_text(out, LINE_TAIL);
    return head_len;
}
