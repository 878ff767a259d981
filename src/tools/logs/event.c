#include "tools/logs/event.h"

#include "lib/base/clock.h"
#include "lib/formats/event.h"

#define NODES_PATH "/api/v1/nodes/"
#define NAMESPACES_PATH "/api/v1/namespaces/"
#define KUBELET_PORT "10250"
// No gate comes near it, and no sum of such counts overflows in a log that can be read.
#define SUMMARY_COUNT_LIMIT UINT64_C(1000000000000)

const char *const request_result_names[REQUEST_RESULT_COUNT] = {"allowed", "refused", "undecided"};
const char *const attribution_names[ATTRIBUTION_COUNT] = {"direct", "named", "ambiguous", "missing",
                                                          "unknown"};

static struct span text_of(const cJSON *object, const char *name)
{
    return span_of(json_get_string(object, name));
}

// Some log stores make columns of an event's members, and capitalize them.
static const cJSON *column(const cJSON *event, const char *name)
{
    const cJSON *member = json_get_member(event, name);
    return member ? member : cJSON_GetObjectItem(event, name);
}

static struct span column_text(const cJSON *event, const char *name)
{
    return span_of(cJSON_GetStringValue(column(event, name)));
}

static bool has_audit_kind(const cJSON *json, const char *kind)
{
    return json_string_is(json, "kind", kind) &&
           span_starts_with(text_of(json, "apiVersion"), SPAN("audit.k8s.io/"));
}

bool is_audit_event(const cJSON *json)
{
    return has_audit_kind(json, "Event") ||
           (column(json, "requestURI") &&
            (column(json, "auditID") || column(json, "stage") || column(json, "requestReceivedTimestamp")));
}

bool is_audit_event_list(const cJSON *json)
{
    return has_audit_kind(json, "EventList");
}

static void read_user(const cJSON *json, struct log_event *event)
{
    const cJSON *user = column(json, "user"), *impersonated = column(json, "impersonatedUser"), *group;
    if (json_get_string(impersonated, "username")) {
        event->impersonator = text_of(user, "username");
        user = impersonated;
    }
    const cJSON *groups = json_get_array(user, "groups");
    const cJSON *bound =
        json_get_array(json_get_object(user, "extra"), "authentication.kubernetes.io/node-name");
    event->user = text_of(user, "username");
    event->own_node = event->node.len > 0 && cJSON_GetArraySize(bound) == 1 &&
                      span_is(event->node, cJSON_GetStringValue(bound->child));
    cJSON_ArrayForEach (group, groups)
        event->is_superuser |= span_is(span_of(cJSON_GetStringValue(group)), "system:masters");
}

static void read_source(const cJSON *json, struct log_event *event)
{
    const cJSON *addresses = column(json, "sourceIPs");
    int count = cJSON_GetArraySize(addresses);
    event->user_agent = column_text(json, "userAgent");
    event->peer = span_of(cJSON_GetStringValue(cJSON_GetArrayItem(addresses, count - 1)));
    event->client = span_of(count == 2 ? cJSON_GetStringValue(addresses->child) : NULL);
}

// Some log stores turn every value into a string, and others every string of digits into a number.
static bool read_number(const cJSON *json, uint64_t max, uint64_t *number)
{
    if (!cJSON_IsNumber(json))
        return span_to_uint(span_of(cJSON_GetStringValue(json)), max, number);
    bool fits = json->valuedouble >= 0 && json->valuedouble <= (double)max;
    *number = fits ? (uint64_t)json->valuedouble : 0;
    return fits;
}

static bool read_gate_fields(const cJSON *annotations, struct log_event *event)
{
    event->method = text_of(annotations, ANNOTATION_PREFIX "method");
    event->node = text_of(annotations, ANNOTATION_PREFIX "node");
    event->view = text_of(annotations, ANNOTATION_PREFIX "view");
    event->would_refuse = text_of(annotations, ANNOTATION_PREFIX "would-refuse");
    event->claimed_command = text_of(annotations, ANNOTATION_PREFIX "claimed-kubectl-command");
    event->legacy = json_string_is(annotations, ANNOTATION_PREFIX "legacy", "true");
    event->stale = json_string_is(annotations, ANNOTATION_PREFIX "stale", "true");
    event->relayed = json_string_is(annotations, ANNOTATION_PREFIX "relayed", "true");
    if (json_get_string(annotations, ANNOTATION_PREFIX "detail"))
        event->message = text_of(annotations, ANNOTATION_PREFIX "detail");
    const cJSON *count = json_get_member(annotations, ANNOTATION_PREFIX "count");
    return !count || (read_number(count, SUMMARY_COUNT_LIMIT, &event->count) && event->count > 0);
}

// What an API request is about, in the core API group.
struct api_object {
    struct span namespace, resource, name, subresource;
};

static struct api_object read_api_object(const cJSON *json, struct span uri)
{
    const cJSON *reference = column(json, "objectRef");
    struct api_object object = {0};
    if (cJSON_IsObject(reference))
        return text_of(reference, "apiGroup").len > 0
                   ? object
                   : (struct api_object){text_of(reference, "namespace"), text_of(reference, "resource"),
                                         text_of(reference, "name"), text_of(reference, "subresource")};
    struct span path = span_cut(&uri, '?');
    if (span_starts_with(path, SPAN(NAMESPACES_PATH))) {
        path = span_skip(path, strlen(NAMESPACES_PATH));
        object.namespace = span_cut(&path, '/');
    } else if (span_starts_with(path, SPAN(NODES_PATH))) {
        path = span_skip(path, strlen("/api/v1/"));
    } else {
        return object;
    }
    object.resource = span_cut(&path, '/');
    object.name = span_cut(&path, '/');
    object.subresource = span_cut(&path, '/');
    return object;
}

// `name` is NODE, NODE:PORT or SCHEME:NODE:PORT.
static void read_node_proxy(struct span name, struct log_event *event)
{
    struct span port = name;
    event->node = span_cut(&port, ':');
    if (span_has(port, ':') || (port.len > 0 && span_is(event->node, "https")))
        event->node = span_cut(&port, ':');
    event->other_port = port.len > 0 && !span_is(port, KUBELET_PORT);

    struct span rest = span_skip(event->target, strlen(NODES_PATH));
    span_cut(&rest, '/');
    if (span_starts_with(event->target, SPAN(NODES_PATH)) && span_starts_with(rest, SPAN("proxy/")))
        event->target = span_skip(rest, strlen("proxy"));
}

// False unless the API server passes such a call on to a kubelet.
static bool read_api_server_fields(const cJSON *json, struct log_event *event)
{
    static const char *const methods[][2] = {
        {"get", "GET"}, {"create", "POST"}, {"update", "PUT"}, {"patch", "PATCH"}, {"delete", "DELETE"}};
    struct api_object object = read_api_object(json, event->target);
    struct span subresource = object.subresource;
    if (span_is(object.resource, "nodes") && span_is(subresource, "proxy")) {
        read_node_proxy(object.name, event);
    } else if (span_is(object.resource, "pods") &&
               (span_is(subresource, "exec") || span_is(subresource, "attach") ||
                span_is(subresource, "portforward") || span_is(subresource, "log"))) {
        event->pod_call.subresource = subresource;
        event->pod_call.namespace = object.namespace;
        event->pod_call.name = object.name;
    } else {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (span_is(column_text(json, "verb"), methods[i][0]))
            event->method = span_of(methods[i][1]);
    event->lacks_query = cJSON_IsTrue(json_get_member(json, LACKS_QUERY_MEMBER));
    event->at_api_server = true;
    return true;
}

// The first name is the right one. The others are what older formats and log stores leave.
static bool read_time(const cJSON *json, struct log_event *event)
{
    static const char *const names[] = {"requestReceivedTimestamp", "requestReceivedTime", "timestamp",
                                        "@timestamp", "stageTimestamp"};
    struct span text = SPAN("");
    size_t tried = 0;
    while (tried < COUNT_OF(names) && text.len == 0)
        text = column_text(json, names[tried++]);
    // Any other time differs between the events of a request, so it cannot help to tell requests apart.
    event->received = tried <= 2 || event->id.len == 0 ? text : SPAN("");
    bool valid = time_parse_millis(text, &event->millis);
    event->time = event->millis / SECOND;
    return valid;
}

static void read_result(const cJSON *annotations, struct log_event *event)
{
    struct span decision = text_of(annotations, "authorization.k8s.io/decision");
    bool refused = span_is(decision, "forbid") || event->status == 401 || event->status == 403;
    // An export may lack the annotations, but the API server passes on nothing that it has not allowed.
    bool succeeded = event->at_api_server && decision.len == 0 && event->status > 0 && event->status < 300;
    event->result = span_is(decision, "allow") || succeeded ? REQUEST_ALLOWED
                    : refused                               ? REQUEST_REFUSED
                                                            : REQUEST_UNDECIDED;
    if (event->at_api_server && event->result == REQUEST_REFUSED)
        event->outcome =
            span_of(outcomes[event->status == 401 ? OUTCOME_UNAUTHENTICATED : OUTCOME_FORBIDDEN].label);
}

static bool has_gate_annotation(const cJSON *annotations)
{
    return json_get_string(annotations, ANNOTATION_PREFIX "route") ||
           json_get_string(annotations, ANNOTATION_PREFIX "outcome") ||
           json_get_string(annotations, ANNOTATION_PREFIX "method");
}

enum event_kind log_event_read(const cJSON *json, struct log_event *event)
{
    const cJSON *annotations = column(json, "annotations"), *status = column(json, "responseStatus");
    uint64_t code = 0;
    bool has_code = read_number(json_get_member(status, "code"), 999, &code);
    *event = (struct log_event){
        .id = column_text(json, "auditID"),
        .stage = column_text(json, "stage"),
        .sequence = text_of(annotations, ANNOTATION_PREFIX "sequence"),
        .mark = text_of(annotations, ANNOTATION_PREFIX "mark"),
        .stage_time = column_text(json, "stageTimestamp"),
        .count = 1,
        .target = column_text(json, "requestURI"),
        .route = text_of(annotations, ANNOTATION_PREFIX "route"),
        .outcome = text_of(annotations, ANNOTATION_PREFIX "outcome"),
        .message = text_of(status, "message"),
        .status = has_code ? (int)code : 0,
    };
    if (event->stage.len == 0)
        event->stage = has_code ? SPAN("ResponseComplete") : SPAN("RequestReceived");
    // A store that has turned the user into a string would make every caller nobody.
    if (!read_time(json, event) || cJSON_IsString(column(json, "user")))
        return EVENT_DAMAGED;
    if (event->mark.len > 0)
        return EVENT_MARK;
    if (!has_gate_annotation(annotations)) {
        if (!read_api_server_fields(json, event))
            return EVENT_UNRELATED;
    } else if (!read_gate_fields(annotations, event)) {
        return EVENT_DAMAGED;
    }
    read_user(json, event);
    read_source(json, event);
    read_result(annotations, event);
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
