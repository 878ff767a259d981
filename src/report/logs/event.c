#include "report/logs/event.h"

#include "audit/event.h"

#define NODES_PATH "/api/v1/nodes/"
#define KUBELET_PORT "10250"

const char *const request_result_names[REQUEST_RESULT_COUNT] = {"allowed", "refused", "undecided"};

// Only these may precede an event. Otherwise a caller's text in a log message could pose as one.
static bool is_prefix_word(struct span word)
{
    int64_t time;
    return (span_starts_with(word, SPAN("[")) && span_ends_with(word, SPAN("]"))) || word.len == 0 ||
           span_is(word, "stdout") || span_is(word, "F") || time_parse(word, &time);
}

struct span log_line_payload(struct span line)
{
    // A file that was truncated under its writer starts with NULs.
    while (line.len > 0 && line.ptr[0] == '\0')
        line = span_skip(line, 1);
    for (line = span_trim(line); line.len > 0 && line.ptr[0] != '{';)
        if (!is_prefix_word(span_cut(&line, ' ')))
            return SPAN("");
    return line;
}

static struct span text_of(const cJSON *object, const char *name)
{
    return span_of(json_get_string(object, name));
}

bool is_audit_object(const cJSON *json, const char *kind)
{
    return json_string_is(json, "kind", kind) &&
           span_starts_with(text_of(json, "apiVersion"), SPAN("audit.k8s.io/"));
}

static void read_user(const cJSON *json, struct log_event *event)
{
    const cJSON *user = json_get_object(json, "impersonatedUser"), *group;
    user = user ? user : json_get_object(json, "user");
    const cJSON *groups = json_get_array(user, "groups");
    const cJSON *bound =
        json_get_array(json_get_object(user, "extra"), "authentication.kubernetes.io/node-name");
    event->user = text_of(user, "username");
    event->own_node = event->node.len > 0 && cJSON_GetArraySize(bound) == 1 &&
                      span_is(event->node, cJSON_GetStringValue(bound->child));
    cJSON_ArrayForEach (group, groups)
        event->is_superuser |= span_is(span_of(cJSON_GetStringValue(group)), "system:masters");
}

static void read_gate_fields(const cJSON *annotations, struct log_event *event)
{
    event->method = text_of(annotations, ANNOTATION_PREFIX "method");
    event->node = text_of(annotations, ANNOTATION_PREFIX "node");
    event->view = text_of(annotations, ANNOTATION_PREFIX "view");
    event->legacy = json_string_is(annotations, ANNOTATION_PREFIX "legacy", "true");
    event->stale = json_string_is(annotations, ANNOTATION_PREFIX "stale", "true");
    event->relayed = json_string_is(annotations, ANNOTATION_PREFIX "relayed", "true");
    if (json_get_string(annotations, ANNOTATION_PREFIX "detail"))
        event->message = text_of(annotations, ANNOTATION_PREFIX "detail");
}

static bool read_api_server_fields(const cJSON *json, struct log_event *event)
{
    static const char *const methods[][2] = {
        {"get", "GET"}, {"create", "POST"}, {"update", "PUT"}, {"patch", "PATCH"}, {"delete", "DELETE"}};
    const cJSON *object = json_get_object(json, "objectRef");
    if (!json_string_is(object, "resource", "nodes") || !json_string_is(object, "subresource", "proxy") ||
        text_of(object, "apiGroup").len > 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (json_string_is(json, "verb", methods[i][0]))
            event->method = span_of(methods[i][1]);

    // The name is NODE, NODE:PORT or SCHEME:NODE:PORT.
    struct span port = text_of(object, "name");
    event->node = span_cut(&port, ':');
    if (span_has(port, ':') || (port.len > 0 && span_is(event->node, "https")))
        event->node = span_cut(&port, ':');
    event->other_port = port.len > 0 && !span_is(port, KUBELET_PORT);

    struct span rest = span_skip(event->target, strlen(NODES_PATH));
    span_cut(&rest, '/');
    if (span_starts_with(event->target, SPAN(NODES_PATH)) && span_starts_with(rest, SPAN("proxy/")))
        event->target = span_skip(rest, strlen("proxy"));
    event->at_api_server = true;
    return true;
}

// Some log stores turn every value into a string.
static int read_code(const cJSON *code)
{
    uint64_t value = 0;
    if (cJSON_IsNumber(code))
        return code->valueint;
    return span_to_uint(span_of(cJSON_GetStringValue(code)), 999, &value) ? (int)value : 0;
}

enum event_kind log_event_read(const cJSON *json, struct log_event *event)
{
    const cJSON *annotations = json_get_object(json, "annotations");
    const cJSON *status = json_get_object(json, "responseStatus");

    *event = (struct log_event){
        .id = text_of(json, "auditID"),
        .stage = text_of(json, "stage"),
        .received = text_of(json, "requestReceivedTimestamp"),
        .target = text_of(json, "requestURI"),
        .route = text_of(annotations, ANNOTATION_PREFIX "route"),
        .outcome = text_of(annotations, ANNOTATION_PREFIX "outcome"),
        .message = text_of(status, "message"),
        .status = read_code(json_get_member(status, "code")),
    };
    if (event->id.len == 0 || event->stage.len == 0 || !time_parse(event->received, &event->time))
        return EVENT_DAMAGED;
    if (event->route.len > 0 || event->outcome.len > 0)
        read_gate_fields(annotations, event);
    else if (!read_api_server_fields(json, event))
        return EVENT_UNRELATED;
    read_user(json, event);

    struct span decision = text_of(annotations, "authorization.k8s.io/decision");
    bool refused = span_is(decision, "forbid") || event->status == 401 || event->status == 403;
    event->result = span_is(decision, "allow") ? REQUEST_ALLOWED
                    : refused                  ? REQUEST_REFUSED
                                               : REQUEST_UNDECIDED;
    if (event->at_api_server && event->result == REQUEST_REFUSED)
        event->outcome =
            span_of(outcomes[event->status == 401 ? OUTCOME_UNAUTHENTICATED : OUTCOME_FORBIDDEN].label);
    return EVENT_REQUEST;
}

struct match log_event_match(const struct log_event *event, const struct policy *policy, struct path *path)
{
    struct span query = event->target;
    struct refusal refusal = {0};
    if (event->other_port || !span_starts_with(query, SPAN("/")) ||
        !path_parse(path, span_cut(&query, '?'), &refusal))
        return (struct match){0};
    return policy_match(policy, event->method, path);
}
