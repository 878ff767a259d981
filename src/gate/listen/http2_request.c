#include "gate/listen/http2_request.h"

// The text may move as it grows, so values wait in it as records, and spans are made once it is whole.
struct record {
    uint16_t kind; // a header_id, or one of the kinds below
    uint16_t len;
};

enum {
    KIND_METHOD = HEADER_ID_COUNT,
    KIND_PATH,
    KIND_AUTHORITY,
};

_Static_assert(MAX(HEAD_SIZE_LIMIT, HTTP2_URL_LIMIT) <= UINT16_MAX,
               "a record must hold the length of any value");

static uint16_t kind_of(struct span name)
{
    if (span_is(name, ":method"))
        return KIND_METHOD;
    if (span_is(name, ":path"))
        return KIND_PATH;
    return span_is(name, ":authority") ? KIND_AUTHORITY : (uint16_t)header_id_of(name);
}

static void add_extension(struct request *request, struct span name, struct span value)
{
    struct buf *lines = &request->extension_lines;
    if (header_holds_control(name) || span_has(name, ':') || header_holds_control(value)) {
        refuse(&request->refusal, OUTCOME_BAD_REQUEST, "a header holds a control character");
        return;
    }
    buf_add(lines, name);
    buf_add_char(lines, ':');
    buf_add(lines, value);
    buf_add_char(lines, '\n');
    if (lines->failed)
        refuse(&request->refusal, OUTCOME_OUT_OF_MEMORY, NULL);
}

void http2_request_add(struct request *request, struct http2_fields *fields, struct span name,
                       struct span value)
{
    struct record record = {kind_of(name), (uint16_t)value.len};
    fields->size += name.len + (record.kind == KIND_PATH ? 0 : value.len) + strlen(": \r\n");
    fields->count += record.kind == KIND_AUTHORITY ||
                     (!span_starts_with(name, SPAN(":")) && header_counts_toward_limit(name));
    if (record.kind == KIND_PATH && value.len > HTTP2_URL_LIMIT)
        request_refuse_url(&request->refusal);
    if (fields->size > HEAD_SIZE_LIMIT || fields->count > HEADER_COUNT_LIMIT)
        request_refuse_headers(&request->refusal);
    if (fields->finished || request->refusal.outcome != OUTCOME_OK)
        return;
    if (record.kind == HEADER_UNKNOWN) {
        if (!span_starts_with(name, SPAN(":")))
            add_extension(request, name, value);
        return;
    }

    if (buf_reserve(&request->text, sizeof record + value.len)) {
        buf_add(&request->text, (struct span){(const char *)&record, sizeof record});
        buf_add(&request->text, value);
    } else {
        refuse(&request->refusal, OUTCOME_OUT_OF_MEMORY, NULL);
    }
}

void http2_request_finish(struct request *request, struct http2_fields *fields)
{
    struct head *head = &request->head;
    struct span authority = {0};
    if (fields->finished)
        return;
    fields->finished = true;
    request->is_http2 = true;
    if (!head_begin(head, &request->text, fields->count))
        refuse(&request->refusal, OUTCOME_OUT_OF_MEMORY, NULL);
    for (struct span rest = buf_span(&request->text); rest.len > 0;) {
        struct record record;
        memcpy(&record, rest.ptr, sizeof record);
        struct span value = span_head(span_skip(rest, sizeof record), record.len);
        rest = span_skip(rest, sizeof record + record.len);

        if (record.kind == KIND_METHOD)
            head->method = value;
        else if (record.kind == KIND_PATH)
            head->target = value;
        else if (record.kind == KIND_AUTHORITY)
            authority = value;
        else
            head_add(head, record.kind, span_trim(value));
    }
    // A Host beside :authority must agree with it; otherwise the validator sees two.
    if (authority.len > 0 && !span_equal(authority, head_get(head, HEADER_HOST)))
        head_add(head, HEADER_HOST, authority);
    if (request->refusal.outcome == OUTCOME_OK && request_validate(request))
        request->upgrade = SPAN("");
}
