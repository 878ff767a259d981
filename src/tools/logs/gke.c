#include "tools/logs/gke.h"

#include "tools/logs/event.h"

#define CORE_GROUP_PREFIX "core/"

bool is_cloud_audit_entry(const cJSON *json)
{
    return json_get_string(json_get_object(json, "protoPayload"), "methodName") != NULL;
}

// The entry has a gRPC code, which it leaves out for a success.
static int http_status(const cJSON *payload)
{
    static const int statuses[][2] = {{0, 200}, {3, 400}, {5, 404}, {7, 403}, {8, 429}, {16, 401}};
    const cJSON *code = json_get_member(json_get_object(payload, "status"), "code");
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i][0] == (cJSON_IsNumber(code) ? code->valueint : 0))
            return statuses[i][1];
    return 500;
}

static const char *decision(const cJSON *entry, const cJSON *payload)
{
    const char *label = json_get_string(json_get_object(entry, "labels"), "authorization.k8s.io/decision");
    const cJSON *check = cJSON_GetArrayItem(json_get_array(payload, "authorizationInfo"), 0);
    if (label || !check)
        return label;
    return cJSON_IsTrue(json_get_member(check, "granted")) ? "allow" : "forbid";
}

// Not json_write_member, which would replace the bytes that stand for a NUL and so let two names become one.
static void write_member(struct buf *out, const char *name, const char *value)
{
    buf_printf(out, "\"%s\":\"", name);
    for (const char *byte = value; byte && *byte; byte++) {
        if (*byte == '"' || *byte == '\\' || (unsigned char)*byte < ' ')
            buf_printf(out, "\\u%04x", *byte);
        else
            buf_add_char(out, *byte);
    }
    buf_add_char(out, '"');
}

// A long call has two entries, with one operation ID and two times. Any other is whole in one.
static void write_identity(struct buf *out, const cJSON *entry)
{
    const cJSON *operation = json_get_object(entry, "operation");
    bool first = cJSON_IsTrue(json_get_member(operation, "first"));
    bool last = cJSON_IsTrue(json_get_member(operation, "last"));
    const char *id = json_get_string(operation, "id");
    write_member(out, "auditID", id ? id : json_get_string(entry, "insertId"));
    buf_printf(out, ",\"stage\":\"%s\",", first && !last ? "ResponseStarted" : "ResponseComplete");
    write_member(out, first != last ? "stageTimestamp" : "requestReceivedTimestamp",
                 json_get_string(entry, "timestamp"));
}

void cloud_audit_write_event(struct buf *out, const cJSON *entry)
{
    const cJSON *payload = json_get_object(entry, "protoPayload");
    // For example core/v1/nodes/node-1/proxy/metrics, and io.k8s.core.v1.nodes.proxy.get.
    struct span resource = span_of(json_get_string(payload, "resourceName"));
    const char *verb = strrchr(json_get_string(payload, "methodName"), '.');
    AUTO_BUF struct buf uri = {0};
    if (span_starts_with(resource, SPAN(CORE_GROUP_PREFIX)))
        buf_printf(&uri, "/api/%.*s", SPAN_ARG(span_skip(resource, strlen(CORE_GROUP_PREFIX))));

    buf_add_text(out, "{\"" LACKS_QUERY_MEMBER "\":true,");
    write_identity(out, entry);
    buf_add_char(out, ',');
    write_member(out, "requestURI", buf_string(&uri));
    buf_add_char(out, ',');
    write_member(out, "verb", verb ? verb + 1 : NULL);
    buf_add_text(out, ",\"user\":{");
    write_member(out, "username",
                 json_get_string(json_get_object(payload, "authenticationInfo"), "principalEmail"));
    buf_printf(out, "},\"responseStatus\":{\"code\":%d},\"annotations\":{", http_status(payload));
    write_member(out, "authorization.k8s.io/decision", decision(entry, payload));
    buf_add_text(out, "}}");
    out->failed |= uri.failed;
}
