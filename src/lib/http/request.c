#include "lib/http/request.h"

#include "lib/net/address.h"

// An idle connection keeps a buffer that fits an ordinary request, and no more.
#define KEPT_TEXT_SIZE (4 * KIB)

void request_reset(struct request *request)
{
    if (request->text.capacity > KEPT_TEXT_SIZE)
        buf_free(&request->text);
    buf_clear(&request->text);
    request->text.secret = true;
    buf_free(&request->body);
    buf_free(&request->extension_lines);
    request->extension_lines.secret = true;
    request->refusal = (struct refusal){0};
    request->path = request->query = request->host = request->upgrade = SPAN("");
    request->hop_by_hop = 0;
    request->lacks_body = false;
    head_reset(&request->head);
}

void request_free(struct request *request)
{
    buf_free(&request->text);
    request_reset(request);
}

bool request_refuse_headers(struct refusal *refusal)
{
    return refuse(refusal, OUTCOME_HEADERS_TOO_LARGE, "send at most 100 headers, of 32 KiB in all");
}

bool request_refuse_url(struct refusal *refusal)
{
    return refuse(refusal, OUTCOME_URL_TOO_LONG,
                  "send a URL of at most 16 KiB, or for a command in a pod, 400 KiB (63 KiB over HTTP/2)");
}

static size_t body_limit = REQUEST_BODY_LIMIT;
static const char *body_advice = "send a body of at most 64 KiB";

void request_set_body_limit(size_t limit, const char *advice)
{
    body_limit = limit;
    body_advice = advice;
}

static bool refuse_body(struct request *request)
{
    return refuse(&request->refusal, OUTCOME_BODY_TOO_LARGE, body_advice);
}

static bool malformed(struct request *request, const char *detail)
{
    return refuse(&request->refusal, OUTCOME_BAD_REQUEST, detail);
}

static bool validate_target(struct request *request)
{
    struct span target = request->head.target;
    struct span rest = target, path = span_cut(&rest, '?');
    if (target.len > URL_SIZE_LIMIT || path.len > SHORT_URL_LIMIT)
        return request_refuse_url(&request->refusal);
    if (!span_starts_with(target, SPAN("/")))
        return malformed(request, "the request target must be a path that starts with /");
    for (size_t i = 0; i < target.len; i++) {
        unsigned char c = (unsigned char)target.ptr[i];
        if (c <= ' ' || c >= 0x7f || c == '#')
            return malformed(request, "percent-encode spaces, #, control and non-ASCII bytes in the URL");
    }
    request->path = path;
    request->query = span_skip(target, request->path.len);
    return true;
}

static bool is_port(struct span text)
{
    uint64_t number;
    return span_to_uint(text, UINT16_MAX, &number);
}

// Go's server takes an IPv6 address without its brackets, so some clients send one, with or without a port.
static struct span unbracketed_ipv6(struct span value)
{
    struct span host =
        span_head(value, (size_t)((const char *)memrchr(value.ptr, ':', value.len) - value.ptr));
    return is_port(span_skip(value, host.len + 1)) && span_has(host, ':') && host_is_valid(host) ? host
                                                                                                 : value;
}

static bool validate_host(struct request *request)
{
    const struct head *head = &request->head;
    struct span value = head_get(head, HEADER_HOST), host, port;
    if (head->is_http10 && !head_has(head, HEADER_HOST))
        return true;
    if (!head_has(head, HEADER_HOST) || (head->repeated & HEADER_BIT(HEADER_HOST)))
        return malformed(request, "send exactly one Host header");
    bool well_formed = host_port_split(value, &host, &port);
    if (!well_formed && !span_starts_with(value, SPAN("[")))
        host = unbracketed_ipv6(value);
    else if (!well_formed || (port.len > 0 && !is_port(port)))
        host = SPAN("");
    if (!host_is_valid(host))
        return malformed(request, "the Host header must be a host name or IP address, with an optional port");
    request->host = host;
    return true;
}

static bool read_connection(struct request *request)
{
    const uint64_t essential = HEADER_BIT(HEADER_HOST) | HEADER_BIT(HEADER_CONTENT_LENGTH) |
                               HEADER_BIT(HEADER_TRANSFER_ENCODING) | HEADER_BIT(HEADER_AUTHORIZATION) |
                               HEADER_BIT(HEADER_FORWARDED_URI);
    struct entries entries = {.head = &request->head, .id = HEADER_CONNECTION};
    for (struct span entry; entries_next(&entries, &entry);)
        request->hop_by_hop |= HEADER_BIT(header_id_of(entry));
    if (request->hop_by_hop & essential)
        return malformed(request, "Connection names a header that the request cannot do without");

    if (request->head.is_http10)
        return true; // it has no upgrades
    // Any other protocol is ignored: h2c, say, would carry requests that the gate never sees.
    const struct span known[] = {SPAN("websocket"), SPAN("SPDY/3.1")};
    for (size_t i = 0; i < COUNT_OF(known) && (request->hop_by_hop & HEADER_BIT(HEADER_UPGRADE)); i++)
        if (span_equal_fold(head_get(&request->head, HEADER_UPGRADE), known[i]))
            request->upgrade = known[i];
    return true;
}

bool request_validate(struct request *request)
{
    if (!validate_target(request) || !head_validate(&request->head, &request->refusal) ||
        !validate_host(request))
        return false;
    if (request->head.repeated & (HEADER_BIT(HEADER_AUTHORIZATION) | HEADER_BIT(HEADER_UPGRADE)))
        return malformed(request, "send Authorization and Upgrade at most once each");
    if (request->head.is_http10 && head_has(&request->head, HEADER_TRANSFER_ENCODING))
        return malformed(request, "HTTP/1.0 has no Transfer-Encoding; send Content-Length, or use HTTP/1.1");
    if (request->head.length > (int64_t)body_limit)
        return refuse_body(request);
    return read_connection(request);
}

bool request_add_body(struct request *request, struct span bytes)
{
    if (request->body.len + bytes.len > body_limit)
        return refuse_body(request);
    buf_add(&request->body, bytes);
    return !request->body.failed || refuse(&request->refusal, OUTCOME_OUT_OF_MEMORY, NULL);
}

static bool starts_with_fold(struct span text, struct span start)
{
    return span_equal_fold(span_head(text, start.len), start);
}

bool header_is_extension(struct span name)
{
    return starts_with_fold(name, SPAN("X-")) && header_id_of(name) == HEADER_UNKNOWN;
}

bool header_counts_toward_limit(struct span name)
{
    return !starts_with_fold(name, SPAN("X-Remote-"));
}

// HTTP/1's request line comes out too, with a space in its name, which no header has.
static bool next_line(const struct request *request, size_t *cursor, struct span *name, struct span *value)
{
    struct span lines = buf_span(request->is_http2 ? &request->extension_lines : &request->text);
    struct span rest = span_skip(lines, *cursor);
    if (rest.len == 0)
        return false;
    struct span line = span_cut(&rest, '\n');
    *cursor = lines.len - rest.len;
    *name = span_cut(&line, ':');
    *value = span_trim(line);
    return true;
}

bool request_next_extension(const struct request *request, size_t *cursor, struct span *name,
                            struct span *value)
{
    // The request line cannot pass for an extension, since llhttp knows no method that starts with X-.
    while (next_line(request, cursor, name, value))
        if (header_is_extension(*name))
            return true;
    return false;
}

bool request_next_value(const struct request *request, struct span name, size_t *cursor, struct span *value)
{
    for (struct span found; name.len > 0 && next_line(request, cursor, &found, value);)
        if (span_equal_fold(found, name))
            return true;
    return false;
}

bool request_is_head(const struct request *request)
{
    return span_is(request->head.method, "HEAD");
}

static bool is_zero_weight(struct span parameter)
{
    if (!starts_with_fold(parameter, SPAN("q=0")))
        return false;
    for (size_t i = 3; i < parameter.len; i++)
        if (parameter.ptr[i] != '.' && parameter.ptr[i] != '0')
            return false;
    return true;
}

bool request_accepts_gzip(const struct request *request)
{
    struct entries entries = {.head = &request->head, .id = HEADER_ACCEPT_ENCODING};
    for (struct span entry; entries_next(&entries, &entry);)
        if (span_equal_fold(span_trim(span_cut(&entry, ';')), SPAN("gzip")))
            return !is_zero_weight(span_trim(entry));
    return false;
}
