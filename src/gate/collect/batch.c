#include "gate/collect/batch.h"

#include "gate/collect/row.h"
#include "lib/formats/event.h"
#include "lib/formats/recording_line.h"

#define RECORDING_VALUE_LIMIT 64
// An event is small but for its user's groups, which take at most IDENTITY_SIZE_LIMIT.
#define EVENT_VALUE_LIMIT (IDENTITY_SIZE_LIMIT / 2)

static bool take_line(struct span *lines, struct span *line, struct extent *extent, struct error *error)
{
    if (!span_has(*lines, '\n'))
        return fail(error, "send whole lines");
    *line = span_cut(lines, '\n');
    extent->size += line->len + 1;
    extent->lines++;
    return true;
}

bool batch_read_recording(struct span lines, struct span node, struct span id, struct extent *extent,
                          struct error *error)
{
    for (struct span line; lines.len > 0;) {
        uint64_t number = extent->lines;
        if (extent->is_complete)
            return fail(error, "the recording has ended");
        if (!take_line(&lines, &line, extent, error))
            return false;
        AUTO_JSON cJSON *json = json_parse_bounded(line, RECORDING_VALUE_LIMIT);
        if (!span_equal(span_of(json_get_string(json, "recording")), id) ||
            cJSON_GetNumberValue(json_get_member(json, "line")) != (double)number)
            return fail(error, "line %llu is not the next line of this recording",
                        (unsigned long long)number);
        if (json_string_is(json, "type", line_type_names[LINE_START]) != (number == 0) ||
            (number == 0 && !span_equal(span_of(json_get_string(json, label_names[LABEL_NODE])), node)))
            return fail(error, "a recording has one start, which names the node of the gate's token");
        extent->is_complete = json_string_is(json, "type", line_type_names[LINE_END]);
    }
    return true;
}

bool batch_read_events(struct span lines, struct span node, struct extent *extent, struct buf *rows,
                       struct error *error)
{
    if (lines.len > MIB && span_has(span_head(lines, lines.len - 1), '\n'))
        return fail(error, "send at most 1 MiB of events, or one longer event");
    for (struct span line; lines.len > 0;) {
        if (!take_line(&lines, &line, extent, error))
            return false;
        AUTO_JSON cJSON *event = json_parse_bounded(line, EVENT_VALUE_LIMIT);
        const cJSON *annotations = json_get_object(event, "annotations");
        struct span sequence = span_of(json_get_string(annotations, ANNOTATION_PREFIX "sequence"));
        struct span named = span_of(json_get_string(annotations, ANNOTATION_PREFIX "node"));
        // A mark has only a sequence. Another gate's sequence could fill a gap in that gate's numbers.
        bool has_sequence = sequence.len > 0;
        struct span gate = span_cut(&sequence, '/');
        // Readers take a line with "items" for a list of events, and one with "recording" for a recording's.
        if (!json_string_is(event, "kind", "Event") || json_get_member(event, "items") ||
            json_get_member(event, "recording") || (has_sequence && !span_equal(gate, node)) ||
            !span_equal(named.len > 0 || !json_get_string(annotations, ANNOTATION_PREFIX "mark") ? named
                                                                                                 : gate,
                        node))
            return fail(error, "line %llu is not an audit event of the node of the gate's token",
                        (unsigned long long)extent->lines);
        size_t before = rows->len;
        row_write_from_event(rows, event, node);
        // Only text that no gate writes grows so much by being escaped.
        if (rows->len - before > 2 * line.len)
            return fail(error, "line %llu has control characters, or is not UTF-8",
                        (unsigned long long)extent->lines);
    }
    return true;
}
