// Input: the bytes of a caller's HTTP/1.1 request, followed as far as the upstream request and the audit
// event.
#include "gate/proxy/trail.h"
#include "http1_reading.h"
#include "kubelet_model.h"

#define ALWAYS_PASSED "Accept User-Agent X-Prometheus-Scrape-Timeout-Seconds"
#define PASSED_WITHOUT_VIEW                                                                           \
    "Accept-Encoding Accept-Language Content-Encoding Content-Type Range If-Match If-Modified-Since " \
    "If-None-Match If-Range If-Unmodified-Since X-Prometheus-Remote-Write-Version"
#define PASSED_IN_HANDSHAKE                                                                           \
    "Origin Sec-WebSocket-Extensions Sec-WebSocket-Key Sec-WebSocket-Protocol Sec-WebSocket-Version " \
    "X-Stream-Protocol-Version"

static void require_listed_headers(const struct upstream_request *upstream, const struct route *route,
                                   enum view_kind view)
{
    const struct buf headers = upstream->headers;
    bool handshake = upstream->upgrade.len > 0;
    REQUIRE(!handshake || is_among(span_of(route->name), "exec attach port-forward"));
    REQUIRE(headers.len == 0 || span_ends_with(buf_span(&headers), SPAN("\r\n")));
    for (struct span rest = buf_span(&headers); rest.len > 0;) {
        struct span value = cut_at(&rest, SPAN("\r\n"));
        struct span name = cut_at(&value, SPAN(": "));
        REQUIRE(!holds_control(value));
        REQUIRE(is_among(name, ALWAYS_PASSED) || (view == VIEW_NONE && is_among(name, PASSED_WITHOUT_VIEW)) ||
                (handshake && is_among(name, PASSED_IN_HANDSHAKE)));
        if (span_is(name, "Sec-WebSocket-Protocol"))
            REQUIRE(!span_contains(value, SPAN("base64url.bearer.authorization.k8s.io.")));
        if (view != VIEW_NONE && span_is(name, "Accept"))
            REQUIRE(span_is(value, view_types[view].input_media_type));
    }
}

static void require_same_request_for(const struct request *request, const struct match *match,
                                     enum view_kind view)
{
    struct upstream_request upstream = {0};
    REQUIRE(upstream_request_write(&upstream, request, match, view));
    struct span query = buf_span(&upstream.target), original_query = request->head.target;
    REQUIRE(!span_has(query, ' ') && !span_has(query, '\t') && !holds_control(query));
    require_same_meaning(match, span_cut(&query, '?'));
    span_cut(&original_query, '?');
    // Only the form of a POST to the statistics is added.
    bool may_have_form = span_is(request->head.method, "POST") && strcmp(match->route->name, "stats") == 0;
    if (view != VIEW_NONE)
        REQUIRE(query.len == 0 ||
                (span_is(query, "only_cpu_and_memory=true") && span_contains(original_query, query)));
    else
        REQUIRE(may_have_form ? span_starts_with(query, original_query) : span_equal(query, original_query));
    REQUIRE(span_equal(upstream.method, request->head.method) || span_is(upstream.method, "GET"));

    require_listed_headers(&upstream, match->route, view);
    buf_free(&upstream.target);
    buf_free(&upstream.headers);
}

static void require_same_request(const struct request *request, const struct match *match)
{
    require_same_request_for(request, match, match->path->view);
    for (size_t i = 0; i < match->route->grant_count; i++)
        if (match->route->grants[i].view != VIEW_NONE)
            require_same_request_for(request, match, match->route->grants[i].view);
}

static void write_event(struct buf *out, const struct trail *trail)
{
    struct verb_text verb;
    struct audit_event event;
    trail_describe(trail, STAGE_REQUEST_RECEIVED, &verb, &event);
    audit_event_begin(out, &event, LEVEL_METADATA);
    audit_event_end(out, NULL);
}

static void require_sound_event(const struct request *request, const struct match *match)
{
    struct peer peer = {.ip = "192.0.2.1"};
    struct call call = {.peer = &peer, .request = *request};
    struct findings findings = {.match = *match, .facts = {.match = match, .node = SPAN("node-1")}};
    struct reply reply;
    reply_init(&reply, &call, NULL);
    const struct trail trail = {.reply = &reply, .findings = &findings};

    AUTO_BUF struct buf line = {0}, without_credentials = {0};
    write_event(&line, &trail);
    REQUIRE(span_ends_with(buf_span(&line), SPAN("\n")));
    AUTO_JSON cJSON *event = require_json(span_head(buf_span(&line), line.len - 1));
    const cJSON *sources = json_get_array(event, "sourceIPs"), *object = json_get_object(event, "objectRef");
    REQUIRE(
        span_is(span_of(cJSON_GetStringValue(cJSON_GetArrayItem(sources, cJSON_GetArraySize(sources) - 1))),
                peer.ip));
    REQUIRE(member_is(object, "namespace", match_capture(match, SPAN("namespace"))));
    REQUIRE(member_is(json_get_object(event, "annotations"), "kubelet-gate/route",
                      span_of(match->route ? match->route->name : NULL)));

    struct head *head = &call.request.head;
    for (struct header *header = head->headers; header < head->headers + head->count; header++)
        if (header->id == HEADER_AUTHORIZATION || header->id == HEADER_WEBSOCKET_PROTOCOL)
            header->value = SPAN("");
    write_event(&without_credentials, &trail);
    REQUIRE(span_equal(buf_span(&line), buf_span(&without_credentials)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct reading reading;
    struct request *request = &reading.message;
    struct path path = {0};
    struct match match = {0};
    read_in_every_way(&reading, HTTP_REQUEST, false, input);
    if (reading.step == HTTP1_END) {
        require_same_message(&reading, input,
                             head_has(&request->head, HEADER_CONTENT_LENGTH) ||
                                 head_has(&request->head, HEADER_TRANSFER_ENCODING));
        if (path_parse(&path, request->path, &request->refusal))
            match = policy_match(default_policy(), request->head.method, &path);
    }
    if (match.route)
        require_same_request(request, &match);
    require_sound_event(request, &match);
    path_free(&path);
    request_free(request);
    return 0;
}
