#include "lib/formats/event.h"

#include "lib/base/clock.h"
#include "lib/formats/recording_line.h"

#define USER_AGENT_LIMIT KIB
#define CLAIM_LIMIT 128
#define FOREIGN_ID_LIMIT 64
// A caller who is nobody must not be able to fill the log quickly.
#define UNKNOWN_USER_URI_LIMIT (2 * KIB)

const char *const audit_stage_names[STAGE_COUNT] = {"RequestReceived", "ResponseStarted", "ResponseComplete",
                                                    "Panic"};
const char *const audit_level_names[LEVEL_COUNT] = {"None", "Metadata", "Request", "RequestResponse"};

void audit_id_generate(char id[AUDIT_ID_SIZE])
{
    static const char form[AUDIT_ID_SIZE] = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
    uint64_t bits = 0;
    for (size_t i = 0, used = 0; i < AUDIT_ID_SIZE; i++) {
        id[i] = form[i];
        if (form[i] != 'x' && form[i] != 'y')
            continue;
        bits = used++ % 16 == 0 ? random_bits() : bits >> 4;
        id[i] = "0123456789abcdef"[form[i] == 'y' ? 8 | (bits & 3) : bits & 15];
    }
}

// Marks the cut as the API server does.
static void write_limited(struct buf *out, const char *name, struct span value, size_t limit)
{
    json_write_member(out, name, span_head(value, limit));
    if (value.len > limit && !out->failed) {
        out->len--;
        buf_add_text(out, TRUNCATION_SIGN "\"");
    }
}

static void write_object_ref(struct buf *out, const struct object_ref *object)
{
    if (object->resource.len == 0)
        return;
    buf_add_text(out, ",\"objectRef\":{");
    json_write_member(out, "resource", object->resource);
    json_write_member(out, "namespace", object->namespace);
    json_write_member(out, "name", object->name);
    json_write_member(out, "apiGroup", object->group);
    json_write_member(out, "apiVersion", object->version);
    json_write_member(out, "subresource", object->subresource);
    buf_add_char(out, '}');
}

// The StatusReason that Kubernetes gives each code.
static const char *status_reason(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {400, "BadRequest"},      {401, "Unauthorized"},       {403, "Forbidden"},
        {404, "NotFound"},        {405, "MethodNotAllowed"},   {413, "RequestEntityTooLarge"},
        {429, "TooManyRequests"}, {503, "ServiceUnavailable"}, {504, "Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return NULL;
}

static void write_status(struct buf *out, const struct audit_event *event)
{
    if (event->status == 0)
        return;
    buf_add_text(out, ",\"responseStatus\":{\"metadata\":{}");
    if (event->message.len > 0) {
        json_write_member(out, "status", SPAN("Failure"));
        json_write_member(out, "message", event->message);
        json_write_member(out, "reason", span_of(status_reason(event->status)));
    }
    buf_add_text(out, ",\"code\":");
    buf_add_uint(out, (uint64_t)event->status);
    buf_add_char(out, '}');
}

static void write_flag(struct buf *out, const char *name, bool set)
{
    if (set)
        json_write_member(out, name, SPAN("true"));
}

static void write_number(struct buf *out, const char *name, uint64_t value)
{
    buf_add_text(out, ",\"");
    buf_add_text(out, name);
    buf_add_text(out, "\":\"");
    buf_add_uint(out, value);
    buf_add_char(out, '"');
}

static void write_recording(struct buf *out, const struct audit_event *event)
{
    const struct recording_note *note = &event->recording;
    if (event->is_recorded)
        buf_printf(out, ",\"" ANNOTATION_PREFIX "recording\":\"%.*s" RECORDING_EXTENSION "\"",
                   SPAN_ARG(event->id));
    if (note->exists)
        json_write_member(out, ANNOTATION_PREFIX "recording-state",
                          span_of(note->is_partial ? "partial" : "whole"));
    json_write_member(out, ANNOTATION_PREFIX "recording-sha256", note->sha256);
    json_write_member(out, ANNOTATION_PREFIX "recording-error", note->problem);
    if (note->omitted_bytes > 0)
        write_number(out, ANNOTATION_PREFIX "recording-omitted-bytes", note->omitted_bytes);
}

static void write_annotations(struct buf *out, const struct audit_event *event)
{
    buf_add_text(out, ",\"annotations\":{");
    json_write_member(out, "authorization.k8s.io/decision", event->decision);
    if (event->decision.len > 0 && event->reason.len == 0)
        buf_add_text(out, ",\"authorization.k8s.io/reason\":\"\"");
    json_write_member(out, "authorization.k8s.io/reason", event->reason);
    json_write_member(out, ANNOTATION_PREFIX "node", event->node);
    json_write_member(out, ANNOTATION_PREFIX "route", event->route);
    json_write_member(out, ANNOTATION_PREFIX "method", event->method);
    json_write_member(out, ANNOTATION_PREFIX "grant", event->grant);
    json_write_member(out, ANNOTATION_PREFIX "view", event->view);
    write_flag(out, ANNOTATION_PREFIX "legacy", event->legacy);
    write_flag(out, ANNOTATION_PREFIX "stale", event->stale);
    write_flag(out, ANNOTATION_PREFIX "own-node", event->own_node);
    write_flag(out, ANNOTATION_PREFIX "relayed", event->relayed);
    write_flag(out, ANNOTATION_PREFIX "local", event->local);
    json_write_member(out, ANNOTATION_PREFIX "would-refuse", event->would_refuse);
    write_limited(out, ANNOTATION_PREFIX "claimed-kubectl-command", event->kubectl_command, CLAIM_LIMIT);
    write_limited(out, ANNOTATION_PREFIX "claimed-kubectl-session", event->kubectl_session, CLAIM_LIMIT);
    write_limited(out, ANNOTATION_PREFIX "api-server-audit-id", event->api_server_audit_id, FOREIGN_ID_LIMIT);
    json_write_member(out, ANNOTATION_PREFIX "mark", event->mark);
    json_write_member(out, ANNOTATION_PREFIX "reason", event->mark_reason);
    json_write_member(out, ANNOTATION_PREFIX "person", event->person);
    json_write_member(out, ANNOTATION_PREFIX "naming", event->naming);
    json_write_member(out, ANNOTATION_PREFIX "candidates", event->candidates);
    write_recording(out, event);
    if (event->has_exit_code)
        write_number(out, ANNOTATION_PREFIX "exit-code", event->exit_code);
    if (event->is_final) {
        json_write_member(out, ANNOTATION_PREFIX "outcome", span_of(outcomes[event->outcome].label));
        json_write_member(out, ANNOTATION_PREFIX "phase", event->phase);
        json_write_member(out, ANNOTATION_PREFIX "detail", event->detail);
        if (event->count > 0) {
            write_number(out, ANNOTATION_PREFIX "count", event->count);
        } else {
            write_number(out, ANNOTATION_PREFIX "bytes-sent", event->bytes_sent);
            write_number(out, ANNOTATION_PREFIX "bytes-received", event->bytes_received);
        }
    }
}

static size_t uri_limit(const struct audit_event *event)
{
    if (!event->user)
        return UNKNOWN_USER_URI_LIMIT;
    return event->stage == STAGE_REQUEST_RECEIVED ? SIZE_MAX : REPEATED_URI_LIMIT;
}

void audit_event_begin(struct buf *out, const struct audit_event *event, enum audit_level level)
{
    buf_add_text(out, "{\"kind\":\"Event\",\"apiVersion\":\"audit.k8s.io/v1\"");
    json_write_member(out, "level", span_of(audit_level_names[level]));
    json_write_member(out, "auditID", event->id);
    json_write_member(out, "stage", span_of(audit_stage_names[event->stage]));
    if (event->uri.len == 0)
        buf_add_text(out, ",\"requestURI\":\"\"");
    write_limited(out, "requestURI", event->uri, uri_limit(event));
    buf_add_text(out, ",\"verb\":");
    json_write_string(out, event->verb);

    buf_add_text(out, ",\"user\":{");
    if (event->user) {
        json_write_member(out, "username", span_of(event->user->username));
        buf_add(out, event->user->details);
    }
    buf_add_char(out, '}');
    for (size_t i = 0; i < event->source_ip_count; i++) {
        buf_add_text(out, i == 0 ? ",\"sourceIPs\":[" : ",");
        json_write_string(out, event->source_ips[i]);
        buf_add_text(out, i + 1 == event->source_ip_count ? "]" : "");
    }
    write_limited(out, "userAgent", event->user_agent, USER_AGENT_LIMIT);
    write_object_ref(out, &event->object);
    write_status(out, event);

    buf_add_text(out, ",\"requestReceivedTimestamp\":\"");
    clock_write_timestamp(out, event->received_micros);
    buf_add_text(out, "\",\"stageTimestamp\":\"");
    clock_write_timestamp(out, event->stage_micros);
    buf_add_char(out, '"');
    write_annotations(out, event);
}

void audit_event_end(struct buf *out, const struct sequence *sequence)
{
    if (sequence && !out->failed) {
        buf_add_text(out, out->data[out->len - 1] == '{' ? "\"" : ",\"");
        buf_add_text(out, ANNOTATION_PREFIX "sequence\":\"");
        sequence_write(out, sequence);
        buf_add_char(out, '"');
    }
    buf_add_text(out, "}}\n");
}
