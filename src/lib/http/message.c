#include "lib/http/message.h"

#include <stdalign.h>

_Static_assert(HEADER_ID_COUNT <= 64, "header ids are bits of one word");

#define NAME(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }

const struct header_type header_types[HEADER_ID_COUNT] = {
    [HEADER_ACCEPT] = {NAME("Accept"), PASS_UP},
    [HEADER_ACCEPT_ENCODING] = {NAME("Accept-Encoding"), PASS_UP},
    [HEADER_ACCEPT_LANGUAGE] = {NAME("Accept-Language"), PASS_UP},
    [HEADER_ACCEPT_RANGES] = {NAME("Accept-Ranges"), PASS_DOWN},
    [HEADER_AGE] = {NAME("Age"), 0},
    [HEADER_ALLOW] = {NAME("Allow"), PASS_DOWN},
    [HEADER_AUDIT_ID] = {NAME("Audit-Id"), 0},
    [HEADER_AUTHORIZATION] = {NAME("Authorization"), 0},
    [HEADER_CACHE_CONTROL] = {NAME("Cache-Control"), PASS_DOWN},
    [HEADER_CONNECTION] = {NAME("Connection"), 0},
    [HEADER_CONTENT_DISPOSITION] = {NAME("Content-Disposition"), PASS_DOWN},
    [HEADER_CONTENT_ENCODING] = {NAME("Content-Encoding"), PASS_UP | PASS_DOWN},
    [HEADER_CONTENT_LENGTH] = {NAME("Content-Length"), 0},
    [HEADER_CONTENT_RANGE] = {NAME("Content-Range"), PASS_DOWN},
    [HEADER_CONTENT_TYPE] = {NAME("Content-Type"), PASS_UP | PASS_DOWN},
    [HEADER_DATE] = {NAME("Date"), PASS_DOWN},
    [HEADER_ETAG] = {NAME("ETag"), PASS_DOWN},
    [HEADER_EXPECT] = {NAME("Expect"), 0},
    [HEADER_HOST] = {NAME("Host"), 0},
    [HEADER_IF_MATCH] = {NAME("If-Match"), PASS_UP},
    [HEADER_IF_MODIFIED_SINCE] = {NAME("If-Modified-Since"), PASS_UP},
    [HEADER_IF_NONE_MATCH] = {NAME("If-None-Match"), PASS_UP},
    [HEADER_IF_RANGE] = {NAME("If-Range"), PASS_UP},
    [HEADER_IF_UNMODIFIED_SINCE] = {NAME("If-Unmodified-Since"), PASS_UP},
    [HEADER_KUBECTL_COMMAND] = {NAME("Kubectl-Command"), 0},
    [HEADER_KUBECTL_SESSION] = {NAME("Kubectl-Session"), 0},
    [HEADER_LAST_MODIFIED] = {NAME("Last-Modified"), PASS_DOWN},
    [HEADER_LOCATION] = {NAME("Location"), PASS_DOWN},
    [HEADER_PROCESS_START_TIME] = {NAME("Process-Start-Time-Unix"), PASS_DOWN},
    [HEADER_RANGE] = {NAME("Range"), PASS_UP},
    [HEADER_RETRY_AFTER] = {NAME("Retry-After"), PASS_DOWN},
    [HEADER_TRANSFER_ENCODING] = {NAME("Transfer-Encoding"), 0},
    [HEADER_UPGRADE] = {NAME("Upgrade"), 0},
    [HEADER_USER_AGENT] = {NAME("User-Agent"), PASS_UP_ALWAYS},
    [HEADER_VARY] = {NAME("Vary"), PASS_DOWN},
    [HEADER_WEBSOCKET_ACCEPT] = {NAME("Sec-WebSocket-Accept"), PASS_DOWN},
    [HEADER_WEBSOCKET_EXTENSIONS] = {NAME("Sec-WebSocket-Extensions"), PASS_UP_UPGRADE | PASS_DOWN},
    [HEADER_WEBSOCKET_KEY] = {NAME("Sec-WebSocket-Key"), PASS_UP_UPGRADE},
    [HEADER_WEBSOCKET_PROTOCOL] = {NAME("Sec-WebSocket-Protocol"), PASS_UP_UPGRADE | PASS_DOWN},
    [HEADER_WEBSOCKET_VERSION] = {NAME("Sec-WebSocket-Version"), PASS_UP_UPGRADE | PASS_DOWN},
    [HEADER_ORIGIN] = {NAME("Origin"), PASS_UP_UPGRADE},
    [HEADER_ACCEPTED_STREAM_PROTOCOLS] = {NAME("X-Accepted-Stream-Protocol-Versions"), PASS_DOWN},
    [HEADER_CONTENT_TYPE_OPTIONS] = {NAME("X-Content-Type-Options"), PASS_DOWN},
    [HEADER_FORWARDED_FOR] = {NAME("X-Forwarded-For"), 0},
    [HEADER_FORWARDED_URI] = {NAME("X-Forwarded-Uri"), 0},
    [HEADER_GO_PPROF] = {NAME("X-Go-Pprof"), PASS_DOWN},
    [HEADER_REAL_IP] = {NAME("X-Real-Ip"), 0},
    [HEADER_REMOTE_WRITE_VERSION] = {NAME("X-Prometheus-Remote-Write-Version"), PASS_UP},
    [HEADER_SAMPLES_WRITTEN] = {NAME("X-Prometheus-Remote-Write-Samples-Written"), PASS_DOWN},
    [HEADER_HISTOGRAMS_WRITTEN] = {NAME("X-Prometheus-Remote-Write-Histograms-Written"), PASS_DOWN},
    [HEADER_EXEMPLARS_WRITTEN] = {NAME("X-Prometheus-Remote-Write-Exemplars-Written"), PASS_DOWN},
    [HEADER_SCRAPE_TIMEOUT] = {NAME("X-Prometheus-Scrape-Timeout-Seconds"), PASS_UP_ALWAYS},
    [HEADER_STREAM_PROTOCOL] = {NAME("X-Stream-Protocol-Version"), PASS_UP_UPGRADE | PASS_DOWN},
};

enum header_id header_id_of(struct span name)
{
    for (int id = HEADER_UNKNOWN + 1; id < HEADER_ID_COUNT; id++)
        if (header_types[id].name.len == name.len && span_equal_fold(header_types[id].name, name))
            return id;
    return HEADER_UNKNOWN;
}

void head_reset(struct head *head)
{
    *head = (struct head){.length = LENGTH_UNKNOWN};
}

bool head_begin(struct head *head, struct buf *text, size_t count)
{
    size_t padding = -text->len % alignof(struct header), room = MIN(count, HEAD_ROOM);
    head_reset(head);
    if (!buf_reserve(text, padding + room * sizeof(struct header)))
        return false;
    head->headers = (void *)(text->data + text->len + padding);
    head->room = room;
    return true;
}

void head_add(struct head *head, enum header_id id, struct span value)
{
    if (id == HEADER_UNKNOWN || head->count == head->room)
        return;
    head->repeated |= head->present & HEADER_BIT(id);
    head->present |= HEADER_BIT(id);
    head->headers[head->count++] = (struct header){id, value};
}

struct span head_get(const struct head *head, enum header_id id)
{
    for (size_t i = 0; head_has(head, id) && i < head->count; i++)
        if (head->headers[i].id == id)
            return head->headers[i].value;
    return SPAN("");
}

bool entries_next(struct entries *entries, struct span *entry)
{
    const struct head *head = entries->head;
    for (;;) {
        while (entries->rest.len > 0) {
            *entry = span_trim(span_cut(&entries->rest, ','));
            if (entry->len > 0)
                return true;
        }
        if (!head_has(head, entries->id) || entries->next_header == head->count)
            return false;
        const struct header *header = &head->headers[entries->next_header++];
        if (header->id == entries->id)
            entries->rest = header->value;
    }
}

bool head_lists(const struct head *head, enum header_id id, struct span wanted)
{
    struct entries entries = {.head = head, .id = id};
    for (struct span entry; entries_next(&entries, &entry);)
        if (span_equal_fold(entry, wanted))
            return true;
    return false;
}

bool header_holds_control(struct span value)
{
    // No early exit, so that the compiler checks many bytes at a time.
    unsigned char found = 0;
    for (size_t i = 0; i < value.len; i++) {
        unsigned char c = (unsigned char)value.ptr[i];
        found |= (unsigned char)((c < ' ') & (c != '\t')) | (unsigned char)(c == 0x7f);
    }
    return found != 0;
}

bool head_validate(struct head *head, struct refusal *refusal)
{
    for (size_t i = 0; i < head->count; i++)
        if (header_holds_control(head->headers[i].value))
            return refuse(refusal, OUTCOME_BAD_REQUEST, "a header value holds a control character");

    // RFC 9112, section 6.3: each of these is a way to smuggle a message.
    if (head_has(head, HEADER_CONTENT_LENGTH) && head_has(head, HEADER_TRANSFER_ENCODING))
        return refuse(refusal, OUTCOME_BAD_REQUEST, "send Content-Length or Transfer-Encoding, not both");
    if (head->repeated & (HEADER_BIT(HEADER_CONTENT_LENGTH) | HEADER_BIT(HEADER_TRANSFER_ENCODING)))
        return refuse(refusal, OUTCOME_BAD_REQUEST, "send Content-Length or Transfer-Encoding only once");
    if (head_has(head, HEADER_TRANSFER_ENCODING) &&
        !span_equal_fold(head_get(head, HEADER_TRANSFER_ENCODING), SPAN("chunked")))
        return refuse(refusal, OUTCOME_BAD_REQUEST, "the only supported Transfer-Encoding is chunked");
    if (!head_has(head, HEADER_CONTENT_LENGTH))
        return true;

    uint64_t length;
    if (!span_to_uint(head_get(head, HEADER_CONTENT_LENGTH), INT64_MAX, &length))
        return refuse(refusal, OUTCOME_BAD_REQUEST, "Content-Length must be one decimal number");
    head->length = (int64_t)length;
    return true;
}

void header_write(struct buf *out, enum header_id id, struct span value)
{
    buf_add(out, header_types[id].name);
    buf_add(out, SPAN(": "));
    buf_add(out, value);
    buf_add(out, SPAN("\r\n"));
}

bool status_has_body(int status)
{
    return status >= 200 && status != 204 && status != 304;
}
