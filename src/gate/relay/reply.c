#include "gate/relay/reply.h"

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/log.h"

void reply_init(struct reply *reply, struct call *call, struct route_stats *stats)
{
    *reply = (struct reply){
        .call = call,
        .stats = stats,
        .received_micros = clock_wall_micros(),
        .started_micros = clock_monotonic_micros(),
    };
    audit_id_generate(reply->id);
}

void reply_start(struct reply *reply, struct head *response)
{
    head_add(response, HEADER_AUDIT_ID, span_of(reply->id));
    histogram_observe(&reply->stats->latency, clock_monotonic_micros() - reply->started_micros);
    reply->status = call_respond(reply->call, response);
    reply->drops_body = reply->status != response->status || request_is_head(&reply->call->request);
}

void reply_write(struct reply *reply, struct span bytes)
{
    if (reply->drops_body)
        return;
    reply->bytes_sent += bytes.len;
    reply->stats->bytes_sent += bytes.len;
    call_write(reply->call, bytes);
}

// `value` holds the header's text until the head is sent.
static void add_advice(struct head *response, struct advice advice, struct buf *value)
{
    double rate = advice.requests_per_second;
    if (response->status == 405) {
        methods_write(value, advice.methods);
        head_add(response, HEADER_ALLOW, buf_span(value));
    } else if (response->status == 429 && rate > 0 && rate < 1) {
        buf_add_uint(value, (uint64_t)(1 / rate + 0.999)); // whole seconds, rounded up
        head_add(response, HEADER_RETRY_AFTER, buf_span(value));
    } else if (response->status == 429 || response->status == 503) {
        head_add(response, HEADER_RETRY_AFTER, SPAN("1"));
    }
}

// kubectl tries to read a refusal as YAML, and shows nothing at all if "a: b" lets it succeed.
static void write_without_mapping(struct buf *out, struct span text)
{
    while (text.len > 0) {
        bool has_colon = span_has(text, ':');
        log_write_printable(out, span_cut(&text, ':'));
        if (has_colon)
            buf_add_text(out, text.len == 0 || text.ptr[0] == ' ' ? " -" : ":");
    }
}

static void write_status(struct buf *out, int status, struct span message)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {{400, "BadRequest"},    {401, "Unauthorized"},       {403, "Forbidden"},
                   {404, "NotFound"},      {405, "MethodNotAllowed"},   {429, "TooManyRequests"},
                   {502, "InternalError"}, {503, "ServiceUnavailable"}, {504, "Timeout"}};
    buf_add_text(out, "{\"kind\":\"Status\",\"apiVersion\":\"v1\",\"metadata\":{},\"status\":\"Failure\"");
    json_write_member(out, "message", message);
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            json_write_member(out, "reason", span_of(reasons[i].reason));
    buf_printf(out, ",\"code\":%d}", status);
}

void reply_document(struct reply *reply, struct span json)
{
    struct head response = ANSWER_HEAD(200, (int64_t)json.len);
    head_add(&response, HEADER_CONTENT_TYPE, SPAN("application/json"));
    reply_start(reply, &response);
    reply_write(reply, json);
}

void reply_refusal(struct reply *reply, enum outcome outcome, struct span message, struct advice advice)
{
    AUTO_BUF struct buf line = {0};
    AUTO_BUF struct buf advice_text = {0};
    if (advice.as_status) {
        write_status(&line, outcomes[outcome].status, message);
    } else {
        buf_printf(&line, "%s - ", outcomes[outcome].title);
        write_without_mapping(&line, message);
    }
    buf_add_char(&line, '\n');
    struct span body = line.failed ? SPAN("The gate is out of memory; try again\n") : buf_span(&line);

    struct head response = ANSWER_HEAD(outcomes[outcome].status, (int64_t)body.len);
    head_add(&response, HEADER_CONTENT_TYPE,
             advice.as_status ? SPAN("application/json") : SPAN("text/plain; charset=utf-8"));
    head_add(&response, HEADER_CONTENT_TYPE_OPTIONS, SPAN("nosniff"));
    add_advice(&response, advice, &advice_text);
    reply_start(reply, &response);
    reply_write(reply, body);
}
