#include "gate/views/allow.h"

#define WAITING_LIMIT (4 * KIB) // guarded members are a few numbers

const struct field scalar_map[] = {{.matches = is_any_name}, END};

bool is_any_name(const struct filter *filter, struct span name)
{
    (void)filter;
    (void)name;
    return true;
}

// Names are compared as written, so one that is disguised with escapes matches nothing and is left out.
static const struct field *find_field(struct filter *filter, struct allow_level *level, struct span name)
{
    const struct field *fields = level->field->members;
    for (const struct field *field = fields; field->name.ptr || field->matches; field++) {
        if (field->matches && field->matches(filter, name))
            return field;
        if (field->matches || !span_equal(field->name, name))
            continue;
        uint64_t bit = UINT64_C(1) << (field - fields);
        if (level->seen & bit)
            filter_fail(filter, AMBIGUOUS_NAME);
        level->seen |= bit;
        return field;
    }
    return NULL;
}

static void write_value(struct allow_copy *copy, struct filter *filter, struct json_scanner *json,
                        const struct field *field)
{
    bool is_array = json->type == JSON_ARRAY, is_object = json->type == JSON_OBJECT;
    bool in_array = copy->depth > 0 && copy->levels[copy->depth - 1].is_array;
    if (field->rule == RULE_WHOLE || json->type == JSON_NULL ||
        (!is_array && !is_object && !field->members)) {
        json_pass(json, copy->out);
        return;
    }
    // No field is a list of lists.
    bool fits = is_array ? !in_array && field->rule == RULE_PLAIN : is_object && field->members;
    if (!fits || copy->depth == ALLOW_DEPTH_LIMIT) {
        filter_fail(filter, UNEXPECTED_TYPE);
        return;
    }
    copy->levels[copy->depth++] = (struct allow_level){.field = field, .is_array = is_array};
    capped_add(copy->out, (struct span){&json->type, 1});
    json_enter(json);
}

static void write_separator(struct allow_copy *copy, struct allow_level *level)
{
    if (level->wrote_any)
        capped_add(copy->out, SPAN(","));
    level->wrote_any = true;
}

static void write_name(struct capped_buf *out, const struct json_scanner *json)
{
    capped_add(out, json_quoted_name(json));
    capped_add(out, SPAN(":"));
}

static void wait_for_guard(struct allow_copy *copy, struct filter *filter, struct json_scanner *json,
                           struct allow_level *level)
{
    if (json->type == JSON_OBJECT || json->type == JSON_ARRAY)
        filter_fail(filter, UNEXPECTED_TYPE);
    if (!level->has_waiting)
        copy->waiting_sink = capped_over(&copy->waiting, WAITING_LIMIT);
    level->has_waiting = true;
    capped_add(&copy->waiting_sink, SPAN(","));
    write_name(&copy->waiting_sink, json);
    json_pass(json, &copy->waiting_sink);
}

static void meet_guard(struct allow_copy *copy, struct filter *filter, struct allow_level *level)
{
    level->has_guard = true;
    if (!level->has_waiting)
        return;
    if (copy->waiting_sink.overflowed)
        filter_fail(filter, "a figure over the size limit");
    write_separator(copy, level);
    capped_add(copy->out, span_skip(buf_span(&copy->waiting), 1));
}

void allow_start(struct allow_copy *copy, struct filter *filter, struct json_scanner *json,
                 const struct field *field, struct capped_buf *out)
{
    copy->out = out;
    copy->depth = 0;
    write_value(copy, filter, json, field);
}

void allow_value(struct allow_copy *copy, struct filter *filter, struct json_scanner *json)
{
    struct allow_level *level = &copy->levels[copy->depth - 1];
    if (level->is_array) {
        write_separator(copy, level);
        write_value(copy, filter, json, level->field);
        return;
    }
    bool name_fits = json_quoted_name(json).len > 0;
    const struct field *field = name_fits ? find_field(filter, level, json_name(json)) : NULL;
    if (!field) {
        json_pass(json, NULL);
    } else if (field->rule == RULE_GUARDED && !level->has_guard) {
        wait_for_guard(copy, filter, json, level);
    } else {
        if (field->rule == RULE_GUARD && json->type == JSON_OBJECT)
            meet_guard(copy, filter, level);
        write_separator(copy, level);
        write_name(copy->out, json);
        write_value(copy, filter, json, field);
    }
}

void allow_close(struct allow_copy *copy, struct filter *filter)
{
    if (copy->waiting.failed)
        filter_fail(filter, OUT_OF_MEMORY);
    capped_add(copy->out, copy->levels[--copy->depth].is_array ? SPAN("]") : SPAN("}"));
}
