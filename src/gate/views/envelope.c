#include "gate/views/envelope.h"

#define UNEXPECTED_DOCUMENT "not the expected kind of JSON document"
#define NO_NAMESPACE "a pod without a plain namespace"

// How many containers are open around the members of an item, and around those of its owner member.
#define DOCUMENT_DEPTH 1
#define ITEM_DEPTH 3
#define OWNER_DEPTH 4

#define HEADER_LIMIT (4 * KIB) // for what is kept of it, and of the paging member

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

static void start_header(struct envelope *envelope, struct filter *filter, const struct field *field,
                         struct buf *kept)
{
    envelope->place = IN_HEADER;
    envelope->out = capped_over(kept, HEADER_LIMIT);
    allow_start(&envelope->copy, filter, &envelope->json, field, &envelope->out);
}

static void start_document_member(struct envelope *envelope, struct filter *filter)
{
    const struct envelope_input *input = envelope->format->input;
    if (is_deciding_member(envelope, filter, input->header.name, &envelope->seen_header)) {
        start_header(envelope, filter, &input->header, &envelope->header);
    } else if (input->paging.members &&
               is_deciding_member(envelope, filter, input->paging.name, &envelope->seen_paging)) {
        start_header(envelope, filter, &input->paging, &envelope->paging);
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
    if (envelope->out.overflowed || envelope->out.buf->failed)
        filter_fail(filter, envelope->out.buf->failed ? OUT_OF_MEMORY : UNEXPECTED_DOCUMENT);
    else if (envelope->out.buf == &envelope->header)
        envelope->format->input->read_header(filter, &envelope->header);
}

static void start_item(struct envelope *envelope, struct filter *filter)
{
    const struct envelope_format *format = envelope->format;
    if (envelope->json.type != JSON_OBJECT)
        filter_fail(filter, UNEXPECTED_TYPE);
    envelope->place = IN_ITEM;
    envelope->seen_owner = envelope->seen_namespace = envelope->seen_name = false;
    envelope->keys_lacking = filter->options.pod.len > 0 ? 2 : 1;
    envelope->namespace.len = 0;
    envelope->owner_end = 0;
    envelope->out =
        capped_over(&envelope->held, format->convert ? ENVELOPE_CONVERTED_LIMIT : ENVELOPE_HELD_LIMIT);
    allow_start(&envelope->copy, filter, &envelope->json, &format->item, &envelope->out);
}

static bool is_key(struct envelope *envelope, struct filter *filter, struct span name, bool *seen)
{
    return envelope->place == IN_OWNER && envelope->json.depth == OWNER_DEPTH &&
           is_deciding_member(envelope, filter, name, seen) && is_present(envelope, filter, JSON_STRING);
}

static void start_item_value(struct envelope *envelope, struct filter *filter)
{
    struct json_scanner *json = &envelope->json;
    bool is_owner = json->depth == ITEM_DEPTH &&
                    is_deciding_member(envelope, filter, span_of(envelope->format->input->owner),
                                       &envelope->seen_owner) &&
                    is_present(envelope, filter, JSON_OBJECT);
    bool is_namespace = is_key(envelope, filter, SPAN("namespace"), &envelope->seen_namespace);
    bool is_name =
        filter->options.pod.len > 0 && is_key(envelope, filter, SPAN("name"), &envelope->seen_name);
    if (envelope->fate == DROPPED)
        json_pass(json, NULL); // the owner member cannot be among these: it held what dropped the item
    else
        allow_value(&envelope->copy, filter, json);

    if (is_owner) {
        envelope->place = IN_OWNER;
    } else if (is_namespace || is_name) {
        // The allow-list has written the member's name. Its value follows in end_key().
        envelope->place = is_name ? IN_POD_NAME : IN_NAMESPACE;
        envelope->key_sink =
            capped_over(is_name ? &envelope->pod_name : &envelope->namespace, JSON_NAME_LIMIT);
        json_pass(json, &envelope->key_sink);
    }
}

static void keep_item(struct envelope *envelope, struct filter *filter)
{
    if (envelope->format->convert) {
        envelope->fate = CONVERTED;
    } else if (envelope->out.overflowed) {
        filter_fail(filter, "a pod over the size limit before its namespace");
    } else {
        envelope->fate = STREAMED;
        filter_start_item(filter);
        buf_add(filter->out, buf_span(&envelope->held));
        empty_and_shrink(&envelope->held);
        envelope->out = (struct capped_buf){filter->out, SIZE_MAX, false};
    }
}

// The pod's namespace or name has been read. This is where a pod is dropped or kept.
static void end_key(struct envelope *envelope, struct filter *filter)
{
    const struct capped_buf *key = &envelope->key_sink;
    bool is_namespace = envelope->place == IN_NAMESPACE;
    struct span text = key->overflowed ? SPAN("") : json_unquote(buf_span(key->buf));
    struct span wanted = is_namespace ? filter->options.namespace : filter->options.pod;
    envelope->place = IN_OWNER;
    if (envelope->fate == UNDECIDED)
        capped_add(&envelope->out, buf_span(key->buf));

    if (key->buf->failed || envelope->held.failed) {
        filter_fail(filter, OUT_OF_MEMORY);
    } else if (is_namespace && (text.len == 0 || span_has(text, '\\'))) {
        filter_fail(filter, NO_NAMESPACE);
    } else if (wanted.len > 0 && !span_equal(text, wanted)) {
        envelope->fate = DROPPED;
        empty_and_shrink(&envelope->held);
    } else if (--envelope->keys_lacking == 0) {
        keep_item(envelope, filter);
    }
}

static void end_item(struct envelope *envelope, struct filter *filter)
{
    struct buf *held = &envelope->held;
    if (envelope->namespace.len == 0)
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
        if (envelope->format->write_opening)
            envelope->format->write_opening(filter);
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
    if (envelope->place == IN_NAMESPACE || envelope->place == IN_POD_NAME)
        end_key(envelope, filter);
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
    if (envelope->format->write_closing)
        envelope->format->write_closing(filter, buf_span(&envelope->paging));
    buf_add(filter->out, buf_span(&envelope->header));
    buf_add_text(filter->out, envelope->format->input->ending);
}

size_t envelope_memory(const struct envelope *envelope)
{
    return json_scanner_memory(&envelope->json) + envelope->copy.waiting.capacity +
           envelope->header.capacity + envelope->held.capacity + envelope->namespace.capacity +
           envelope->pod_name.capacity + envelope->paging.capacity;
}

void envelope_free(struct envelope *envelope)
{
    json_scanner_free(&envelope->json);
    buf_free(&envelope->copy.waiting);
    buf_free(&envelope->header);
    buf_free(&envelope->held);
    buf_free(&envelope->namespace);
    buf_free(&envelope->pod_name);
    buf_free(&envelope->paging);
}
