#include "views/envelope.h"

#define UNEXPECTED_DOCUMENT "not the expected kind of JSON document"
#define NO_NAMESPACE "a pod without a plain namespace"

// How many containers are open around the members of an item, and around those of its owner member.
#define DOCUMENT_DEPTH 1
#define ITEM_DEPTH 3
#define OWNER_DEPTH 4

// Whether the member that starts is `wanted`. Fails the filter if it is repeated, or if one reader could
// think so and another not: Go, for one, ignores case, and takes U+017F for an s.
static bool is_deciding_member(struct envelope *envelope, struct filter *filter, struct span wanted,
                               bool *seen)
{
    struct span name = json_name(&envelope->json);
    bool is_wanted = span_equal(name, wanted);
    if (is_wanted ? *seen : !envelope->json.name_is_plain || span_equal_fold(name, wanted))
        filter_fail(filter, AMBIGUOUS_NAME);
    *seen |= is_wanted;
    return is_wanted;
}

// Whether the value that starts has this type. Any other but null fails the filter.
static bool is_present(struct envelope *envelope, struct filter *filter, enum json_type type)
{
    if (envelope->json.type != (char)type && envelope->json.type != JSON_NULL)
        filter_fail(filter, UNEXPECTED_TYPE);
    return envelope->json.type == (char)type;
}

static void start_document_member(struct envelope *envelope, struct filter *filter)
{
    const struct envelope_input *input = envelope->format->input;
    if (is_deciding_member(envelope, filter, input->header.name, &envelope->seen_header)) {
        envelope->place = IN_HEADER;
        envelope->out = sink_over(&envelope->header, JSON_NAME_LIMIT);
        allow_start(&envelope->copy, filter, &envelope->json, &input->header, &envelope->out);
    } else if (is_deciding_member(envelope, filter, span_of(input->list), &envelope->seen_list) &&
               is_present(envelope, filter, JSON_ARRAY)) {
        envelope->place = IN_LIST;
        json_enter(&envelope->json);
    } else {
        json_pass(&envelope->json, NULL);
    }
}

static void end_header(struct envelope *envelope, struct filter *filter)
{
    envelope->place = IN_DOCUMENT;
    if (envelope->out.overflowed || envelope->header.failed)
        filter_fail(filter, envelope->header.failed ? OUT_OF_MEMORY : UNEXPECTED_DOCUMENT);
    else
        envelope->format->input->read_header(filter, &envelope->header);
}

static void start_item(struct envelope *envelope, struct filter *filter)
{
    const struct envelope_format *format = envelope->format;
    if (envelope->json.type != JSON_OBJECT)
        filter_fail(filter, UNEXPECTED_TYPE);
    envelope->place = IN_ITEM;
    envelope->seen_owner = envelope->seen_namespace = false;
    envelope->owner_end = 0;
    envelope->out =
        sink_over(&envelope->held, format->convert ? ENVELOPE_CONVERTED_LIMIT : ENVELOPE_HELD_LIMIT);
    allow_start(&envelope->copy, filter, &envelope->json, &format->item, &envelope->out);
}

static void start_item_value(struct envelope *envelope, struct filter *filter)
{
    struct json_scanner *json = &envelope->json;
    bool is_owner = json->depth == ITEM_DEPTH &&
                    is_deciding_member(envelope, filter, span_of(envelope->format->input->owner),
                                       &envelope->seen_owner) &&
                    is_present(envelope, filter, JSON_OBJECT);
    bool is_namespace = envelope->place == IN_OWNER && json->depth == OWNER_DEPTH &&
                        is_deciding_member(envelope, filter, SPAN("namespace"), &envelope->seen_namespace) &&
                        is_present(envelope, filter, JSON_STRING);
    if (envelope->fate == DROPPED)
        json_pass(json, NULL); // the owner member cannot be among these: it held the namespace
    else
        allow_value(&envelope->copy, filter, json);

    if (is_owner) {
        envelope->place = IN_OWNER;
    } else if (is_namespace) {
        // The allow-list has written its name. Its value follows in decide_fate().
        envelope->place = IN_NAMESPACE;
        envelope->namespace_sink = sink_over(&envelope->namespace, JSON_NAME_LIMIT);
        json_pass(json, &envelope->namespace_sink);
    }
}

static void decide_fate(struct envelope *envelope, struct filter *filter)
{
    struct span namespace = json_unquote(buf_span(&envelope->namespace)), wanted = filter->options.namespace;
    envelope->place = IN_OWNER;
    sink_add(&envelope->out, buf_span(&envelope->namespace));
    if (envelope->namespace.failed || envelope->held.failed) {
        filter_fail(filter, OUT_OF_MEMORY);
    } else if (namespace.len == 0 || envelope->namespace_sink.overflowed || span_has(namespace, '\\')) {
        filter_fail(filter, NO_NAMESPACE);
    } else if (wanted.len > 0 && !span_equal(namespace, wanted)) {
        envelope->fate = DROPPED;
        empty_and_shrink(&envelope->held);
    } else if (envelope->format->convert) {
        envelope->fate = CONVERTED;
    } else if (envelope->out.overflowed) {
        filter_fail(filter, "a pod over the size limit before its namespace");
    } else {
        envelope->fate = STREAMED;
        filter_start_item(filter);
        buf_add(filter->out, buf_span(&envelope->held));
        empty_and_shrink(&envelope->held);
        envelope->out = (struct sink){filter->out, SIZE_MAX, false};
    }
}

static void end_item(struct envelope *envelope, struct filter *filter)
{
    struct buf *held = &envelope->held;
    if (envelope->fate == UNDECIDED)
        filter_fail(filter, NO_NAMESPACE);
    if (envelope->fate == CONVERTED && envelope->out.overflowed) {
        held->len = MAX(envelope->owner_end, strlen("{"));
        buf_add_char(held, '}');
    }
    if (held->failed)
        filter_fail(filter, OUT_OF_MEMORY);
    if (envelope->fate == CONVERTED && !filter->error) {
        struct held_item item = {held, json_unquote(buf_span(&envelope->namespace)),
                                 envelope->out.overflowed};
        envelope->format->convert(filter, &item);
    }
    empty_and_shrink(held);
    envelope->place = IN_LIST;
    envelope->fate = UNDECIDED;
}

static void on_value(struct envelope *envelope, struct filter *filter)
{
    switch (envelope->place) {
    case OUTSIDE:
        if (envelope->json.type != JSON_OBJECT)
            filter_fail(filter, UNEXPECTED_DOCUMENT);
        envelope->place = IN_DOCUMENT;
        buf_add_text(filter->out, envelope->format->opening);
        json_enter(&envelope->json);
        break;
    case IN_DOCUMENT:
        start_document_member(envelope, filter);
        break;
    case IN_HEADER:
        allow_value(&envelope->copy, filter, &envelope->json);
        break;
    case IN_LIST:
        start_item(envelope, filter);
        break;
    default:
        start_item_value(envelope, filter);
    }
}

static void on_passed(struct envelope *envelope, struct filter *filter)
{
    if (envelope->place == IN_NAMESPACE)
        decide_fate(envelope, filter);
    else if (envelope->place == IN_HEADER && envelope->json.depth == DOCUMENT_DEPTH)
        end_header(envelope, filter);
}

static void on_closed(struct envelope *envelope, struct filter *filter)
{
    size_t depth = envelope->json.depth;
    if (envelope->place == IN_DOCUMENT || envelope->place == IN_LIST) {
        envelope->place = envelope->place == IN_LIST ? IN_DOCUMENT : OUTSIDE;
        return;
    }
    if (envelope->fate != DROPPED)
        allow_close(&envelope->copy, filter);
    if (envelope->place == IN_HEADER && depth == DOCUMENT_DEPTH) {
        end_header(envelope, filter);
    } else if (envelope->place == IN_OWNER && depth < OWNER_DEPTH) {
        envelope->place = IN_ITEM;
        envelope->owner_end = envelope->out.overflowed ? 0 : envelope->held.len;
    } else if (envelope->place == IN_ITEM && depth < ITEM_DEPTH) {
        end_item(envelope, filter);
    }
}

size_t envelope_read(struct envelope *envelope, struct filter *filter, struct span input)
{
    if (envelope->fate == STREAMED)
        envelope->out.buf = filter->out; // each call to the view may bring another
    struct span rest = input;
    while (!filter->error) {
        enum json_event event = json_scan(&envelope->json, filter, &rest);
        if (event == JSON_STOPPED)
            break;
        if (event == JSON_VALUE)
            on_value(envelope, filter);
        else if (event == JSON_PASSED)
            on_passed(envelope, filter);
        else
            on_closed(envelope, filter);
    }
    return input.len - rest.len;
}

void envelope_finish(struct envelope *envelope, struct filter *filter)
{
    if (envelope->json.state != AFTER_DOCUMENT)
        filter_fail(filter, TRUNCATED);
    if (!envelope->seen_header || !envelope->seen_list)
        filter_fail(filter, UNEXPECTED_DOCUMENT);
    if (envelope->header.failed)
        filter_fail(filter, OUT_OF_MEMORY);
    if (filter->error)
        return;
    buf_add_text(filter->out, envelope->format->closing);
    buf_add(filter->out, buf_span(&envelope->header));
    buf_add_text(filter->out, envelope->format->input->ending);
}

size_t envelope_memory(const struct envelope *envelope)
{
    return json_scanner_memory(&envelope->json) + envelope->copy.waiting.capacity +
           envelope->header.capacity + envelope->held.capacity + envelope->namespace.capacity;
}

void envelope_free(struct envelope *envelope)
{
    json_scanner_free(&envelope->json);
    buf_free(&envelope->copy.waiting);
    buf_free(&envelope->header);
    buf_free(&envelope->held);
    buf_free(&envelope->namespace);
}
