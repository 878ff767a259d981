#include "admission/upstream_request.h"

static void write_subprotocols(struct buf *out, struct span entries)
{
    bool any = false;
    while (entries.len > 0) {
        struct span entry = span_trim(span_cut(&entries, ','));
        if (entry.len == 0 || span_contains_fold(entry, WEBSOCKET_TOKEN_PREFIX))
            continue;
        buf_add(out, any ? SPAN("") : header_types[HEADER_WEBSOCKET_PROTOCOL].name);
        buf_add_text(out, any ? ", " : ": ");
        buf_add(out, entry);
        any = true;
    }
    buf_add_text(out, any ? "\r\n" : "");
}

static void write_headers(struct upstream_request *upstream, const struct request *request,
                          enum view_kind view)
{
    struct buf *out = &upstream->headers;
    unsigned passing = PASS_UP_ALWAYS;
    if (view == VIEW_NONE)
        passing |= PASS_UP;
    else
        header_write(out, HEADER_ACCEPT, span_of(view_types[view].input_media_type));
    if (upstream->upgrade.len > 0)
        passing |= PASS_UP_UPGRADE;

    for (size_t i = 0; i < request->head.count; i++) {
        const struct header *header = &request->head.headers[i];
        if (!(header_types[header->id].passage & passing) || (request->hop_by_hop & HEADER_BIT(header->id)))
            continue;
        if (header->id == HEADER_WEBSOCKET_PROTOCOL)
            write_subprotocols(out, header->value);
        else
            header_write(out, header->id, header->value);
    }
}

// The kubelet reads the parameters of a POST from its form as well as from its query, so a POST that becomes
// a GET must carry both in the query.
static void add_form_to_query(struct buf *target, const struct request *request)
{
    struct span content_type = head_get(&request->head, HEADER_CONTENT_TYPE);
    struct span form = buf_span(&request->body);
    if (!span_is(request->head.method, "POST") || form.len == 0 ||
        !span_equal_fold(span_trim(span_cut(&content_type, ';')), SPAN("application/x-www-form-urlencoded")))
        return;
    buf_add_char(target, request->query.len > 0 ? '&' : '?');
    for (size_t i = 0; i < form.len; i++) {
        struct span byte = {form.ptr + i, 1};
        (span_has(SPAN("&=%+"), form.ptr[i]) ? buf_add : percent_encode)(target, byte);
    }
}

bool upstream_request_write(struct upstream_request *upstream, const struct request *request,
                            const struct match *match, enum view_kind view)
{
    const struct route *route = match->route;
    upstream->method = route->forwards_as_get ? SPAN("GET") : request->head.method;
    bool only_reads = span_is(upstream->method, "GET") || span_is(upstream->method, "HEAD");
    // A server that reads no body on a GET could take one for the next request.
    upstream->body = only_reads ? SPAN("") : buf_span(&request->body);
    upstream->upgrade = route->upgrade ? request->upgrade : SPAN("");
    upstream->repeatable = only_reads && !route->sensitive && !route->upgrade;

    match_write_upstream_path(&upstream->target, match);
    buf_add(&upstream->target, request->query);
    if (route->forwards_as_get)
        add_form_to_query(&upstream->target, request);
    write_headers(upstream, request, view);
    return !upstream->target.failed && !upstream->headers.failed;
}
