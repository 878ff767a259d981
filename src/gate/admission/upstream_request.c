#include "gate/admission/upstream_request.h"

#include "lib/base/percent.h"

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
    unsigned passing = view == VIEW_NONE ? PASS_UP_ALWAYS | PASS_UP : PASS_UP_ALWAYS;
    if (view != VIEW_NONE)
        header_write(out, HEADER_ACCEPT, span_of(view_types[view].input_media_type));
    if (upstream->upgrade.len > 0)
        passing |= PASS_UP_UPGRADE;
    // No caller may shape an answer that others get too.
    if (upstream->max_age != NOT_SHARED)
        return;

    for (size_t i = 0; i < request->head.count; i++) {
        const struct header *header = &request->head.headers[i];
        if (!(header_types[header->id].passage & passing) || (request->hop_by_hop & HEADER_BIT(header->id)))
            continue;
        // An extension, such as compression, would change the frames that a recording is decoded from.
        if (header->id == HEADER_WEBSOCKET_EXTENSIONS && upstream->recorded)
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

// Each query has a snapshot of its own. So that a tenant cannot force fetches by inventing queries, a view
// passes on only the one parameter that the kubelet reads in the answers that views filter.
static void write_query_of_shared_view(struct buf *target, struct span query, enum view_kind view)
{
    const struct span lighter = SPAN("?only_cpu_and_memory=true");
    for (struct span rest = span_skip(query, 1); view == VIEW_TENANT_STATS && rest.len > 0;) {
        if (span_equal(span_cut(&rest, '&'), span_skip(lighter, 1))) {
            buf_add(target, lighter);
            return;
        }
    }
}

// Without a maxAge, views still share a fetch that starts after they arrived, which no caller can tell.
static int64_t max_age_of(const struct match *match, struct span method, enum view_kind view)
{
    if (!span_is(method, "GET") || match->route->sensitive || match->route->stream ||
        match->route->writes_own_query)
        return NOT_SHARED;
    return view == VIEW_NONE ? match->path->max_age : MAX(match->path->max_age, 0);
}

static bool only_reads(const struct upstream_request *upstream)
{
    return span_is(upstream->method, "GET") || span_is(upstream->method, "HEAD");
}

// A server that reads no body on a GET could take one for the next request.
void upstream_request_set_body(struct upstream_request *upstream, const struct request *request)
{
    upstream->body = only_reads(upstream) ? SPAN("") : buf_span(&request->body);
}

bool upstream_request_write(struct upstream_request *upstream, const struct request *request,
                            const struct match *match, enum view_kind view)
{
    const struct route *route = match->route;
    upstream->method = route->forwards_as_get ? SPAN("GET") : request->head.method;
    upstream_request_set_body(upstream, request);
    upstream->upgrade = route->upgrade ? request->upgrade : SPAN("");
    upstream->recorded &=
        upstream->upgrade.len > 0 && !span_is(span_of(route->pod_subresource), "portforward");
    upstream->repeatable = only_reads(upstream) && !route->sensitive && !route->upgrade;

    match_write_upstream_path(&upstream->target, match);
    upstream->max_age = max_age_of(match, upstream->method, view);
    if (view != VIEW_NONE && upstream->max_age != NOT_SHARED && route->upstream_right.scope == SCOPE_NODE)
        write_query_of_shared_view(&upstream->target, request->query, view);
    else if (!route->writes_own_query)
        buf_add(&upstream->target, request->query);
    if (route->forwards_as_get)
        add_form_to_query(&upstream->target, request);
    write_headers(upstream, request, view);
    return !upstream->target.failed && !upstream->headers.failed;
}
