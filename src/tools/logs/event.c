#include "tools/logs/event.h"

#include "lib/base/clock.h"
#include "lib/formats/event.h"
#include "tools/logs/unwrap.h"

#include <ctype.h>

#define NODES_PATH "/api/v1/nodes/"
#define NAMESPACES_PATH "/api/v1/namespaces/"
#define DECISION "authorization.k8s.io/decision"
#define KUBELET_PORT "10250"
// No gate comes near it, and no sum of such counts overflows in a log that can be read.
#define SUMMARY_COUNT_LIMIT UINT64_C(1000000000000)

const char *const request_result_names[REQUEST_RESULT_COUNT] = {"allowed", "refused", "undecided"};
const char *const attribution_names[ATTRIBUTION_COUNT] = {"direct", "named", "ambiguous", "missing",
                                                          "unknown"};

// From the end, since the names of annotations start alike.
static bool is_like(const char *name, const char *wanted, size_t len)
{
    while (len-- > 0) {
        int ours = (unsigned char)wanted[len], theirs = (unsigned char)name[len];
        if (tolower(theirs) != tolower(ours) && !(theirs == '_' && ispunct(ours)))
            return false;
    }
    return true;
}

const cJSON *event_member(const cJSON *object, const char *name)
{
    const cJSON *like = NULL;
    size_t len = strlen(name);
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member; member = member->next) {
        if ((member->string[0] | 0x20) != (name[0] | 0x20) || strlen(member->string) != len)
            continue;
        if (memcmp(member->string, name, len) == 0)
            return member;
        like = !like && is_like(member->string, name, len) ? member : like;
    }
    return like;
}

struct span event_text(const cJSON *object, const char *name)
{
    return span_of(cJSON_GetStringValue(event_member(object, name)));
}

bool event_number(const cJSON *object, const char *name, uint64_t max, uint64_t *number)
{
    const cJSON *json = event_member(object, name);
    if (!cJSON_IsNumber(json))
        return span_to_uint(span_of(cJSON_GetStringValue(json)), max, number);
    bool fits = json->valuedouble >= 0 && json->valuedouble <= (double)max;
    *number = fits ? (uint64_t)json->valuedouble : 0;
    return fits && (double)*number == json->valuedouble;
}

// What a log store writes for a yes.
static bool is_true(const cJSON *annotations, const char *name)
{
    const cJSON *value = event_member(annotations, name);
    return cJSON_IsTrue(value) || span_is(span_of(cJSON_GetStringValue(value)), "true");
}

void event_restore_objects(cJSON *json)
{
    static const char *const names[] = {"user",      "impersonatedUser", "sourceIPs",
                                        "objectRef", "responseStatus",   "annotations"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        cJSON *member = (cJSON *)event_member(json, names[i]);
        cJSON *object =
            cJSON_IsString(member) ? text_parse_json(span_of(member->valuestring), ENTRY_VALUE_LIMIT) : NULL;
        if (object && cJSON_AddItemToObject(json, names[i], object))
            cJSON_Delete(cJSON_DetachItemViaPointer(json, member));
        else
            cJSON_Delete(object);
    }
}

static bool has_audit_kind(const cJSON *json, const char *kind)
{
    return json_string_is(json, "kind", kind) &&
           span_starts_with(event_text(json, "apiVersion"), SPAN("audit.k8s.io/"));
}

static bool has_gate_annotation(const cJSON *annotations)
{
    return event_member(annotations, ANNOTATION_PREFIX "node") ||
           event_member(annotations, ANNOTATION_PREFIX "mark") ||
           event_member(annotations, ANNOTATION_PREFIX "route") ||
           event_member(annotations, ANNOTATION_PREFIX "outcome") ||
           event_member(annotations, ANNOTATION_PREFIX "method");
}

// What a gate could send to the collector is never taken for a wrapper, which could hold another's events.
bool is_audit_event(const cJSON *json)
{
    return (json_string_is(json, "kind", "Event") &&
            has_gate_annotation(json_get_object(json, "annotations"))) ||
           has_audit_kind(json, "Event") ||
           (event_member(json, "requestURI") &&
            (event_member(json, "auditID") || event_member(json, "stage") ||
             event_member(json, "requestReceivedTimestamp")));
}

bool is_audit_event_list(const cJSON *json)
{
    return has_audit_kind(json, "EventList");
}

static void read_user(const cJSON *json, struct log_event *event)
{
    const cJSON *user = event_member(json, "user"), *impersonated = event_member(json, "impersonatedUser"),
                *group;
    if (json_get_string(impersonated, "username")) {
        event->impersonator = event_text(user, "username");
        user = impersonated;
    }
    const cJSON *groups = json_get_array(user, "groups");
    const cJSON *bound =
        event_member(json_get_object(user, "extra"), "authentication.kubernetes.io/node-name");
    event->user = event_text(user, "username");
    event->own_node = event->node.len > 0 && cJSON_GetArraySize(bound) == 1 &&
                      span_is(event->node, cJSON_GetStringValue(bound->child));
    cJSON_ArrayForEach (group, groups)
        event->is_superuser |= span_is(span_of(cJSON_GetStringValue(group)), "system:masters");
}

static void read_source(const cJSON *json, struct log_event *event)
{
    const cJSON *addresses = event_member(json, "sourceIPs");
    int count = cJSON_GetArraySize(addresses);
    event->user_agent = event_text(json, "userAgent");
    event->peer = span_of(cJSON_GetStringValue(cJSON_GetArrayItem(addresses, count - 1)));
    event->client = span_of(count == 2 ? cJSON_GetStringValue(addresses->child) : NULL);
}

static bool read_gate_fields(const cJSON *annotations, struct log_event *event)
{
    event->method = event_text(annotations, ANNOTATION_PREFIX "method");
    event->node = event_text(annotations, ANNOTATION_PREFIX "node");
    event->view = event_text(annotations, ANNOTATION_PREFIX "view");
    event->would_refuse = event_text(annotations, ANNOTATION_PREFIX "would-refuse");
    event->claimed_command = event_text(annotations, ANNOTATION_PREFIX "claimed-kubectl-command");
    event->legacy = is_true(annotations, ANNOTATION_PREFIX "legacy");
    event->stale = is_true(annotations, ANNOTATION_PREFIX "stale");
    event->relayed = is_true(annotations, ANNOTATION_PREFIX "relayed");
    if (event_member(annotations, ANNOTATION_PREFIX "detail"))
        event->message = event_text(annotations, ANNOTATION_PREFIX "detail");
    event->naming = event_text(annotations, ANNOTATION_PREFIX "naming");
    event->witnessed =
        event_text(annotations, span_is(event->naming, "named") ? ANNOTATION_PREFIX "person"
                                                                : ANNOTATION_PREFIX "candidates");
    return !event_member(annotations, ANNOTATION_PREFIX "count") ||
           (event_number(annotations, ANNOTATION_PREFIX "count", SUMMARY_COUNT_LIMIT, &event->count) &&
            event->count > 0);
}

// What an API request is about, in the core API group.
struct api_object {
    struct span namespace, resource, name, subresource;
};

static struct api_object read_api_object(const cJSON *json, struct span uri)
{
    const cJSON *reference = event_member(json, "objectRef");
    struct api_object object = {0};
    if (cJSON_IsObject(reference))
        return event_text(reference, "apiGroup").len > 0
                   ? object
                   : (struct api_object){event_text(reference, "namespace"),
                                         event_text(reference, "resource"), event_text(reference, "name"),
                                         event_text(reference, "subresource")};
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
        if (span_is(event_text(json, "verb"), methods[i][0]))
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
        text = event_text(json, names[tried++]);
    // Any other time differs between the events of a request, so it cannot help to tell requests apart.
    event->received = tried <= 2 || event->id.len == 0 ? text : SPAN("");
    bool valid = time_parse_millis(text, &event->millis);
    event->time = event->millis / SECOND;
    return valid;
}

static void read_result(const cJSON *annotations, struct log_event *event)
{
    struct span decision = event_text(annotations, DECISION);
    bool refused = span_is(decision, "forbid") || event->status == 401 || event->status == 403;
    // An export may lack the annotations, but the API server passes on nothing that it has not allowed.
    bool succeeded = event->at_api_server && decision.len == 0 && event->status > 0 && event->status < 300;
    event->result = span_is(decision, "allow") || succeeded ? REQUEST_ALLOWED
                    : refused                               ? REQUEST_REFUSED
                                                            : REQUEST_UNDECIDED;
    // A gate refuses many requests before it has decided, but passes on none.
    event->lacks_decision =
        event->result == REQUEST_UNDECIDED && event->status > 0 &&
        (event->at_api_server ||
         (event->status < 400 && (event->outcome.len == 0 || span_is(event->outcome, "ok"))));
    if (event->at_api_server && event->result == REQUEST_REFUSED)
        event->outcome =
            span_of(outcomes[event->status == 401 ? OUTCOME_UNAUTHENTICATED : OUTCOME_FORBIDDEN].label);
}

enum event_kind log_event_read(const cJSON *json, struct log_event *event)
{
    const cJSON *annotations = event_member(json, "annotations"),
                *status = event_member(json, "responseStatus");
    uint64_t code = 0;
    bool has_code = event_number(status, "code", 999, &code);
    *event = (struct log_event){
        .json = json,
        .id = event_text(json, "auditID"),
        .stage = event_text(json, "stage"),
        .sequence = event_text(annotations, ANNOTATION_PREFIX "sequence"),
        .mark = event_text(annotations, ANNOTATION_PREFIX "mark"),
        .stage_time =
            event_text(json, event_member(json, "stageTimestamp") ? "stageTimestamp" : "stageReceivedTime"),
        .count = 1,
        .target = event_text(json, "requestURI"),
        .route = event_text(annotations, ANNOTATION_PREFIX "route"),
        .outcome = event_text(annotations, ANNOTATION_PREFIX "outcome"),
        .message = event_text(status, "message"),
        .status = has_code ? (int)code : 0,
    };
    if (event->stage.len == 0)
        event->stage = has_code ? SPAN("ResponseComplete") : SPAN("RequestReceived");
    // A store that has turned the user into a string would make every caller nobody.
    if (!read_time(json, event) || cJSON_IsString(event_member(json, "user")))
        return EVENT_DAMAGED;
    if (event->mark.len > 0)
        return EVENT_MARK;
    if (!has_gate_annotation(annotations)) {
        // The API server names a decision even for its own /metrics, so this may be a gate's, stripped.
        if (event->target.len > 0 && !span_starts_with(event->target, SPAN("/api")) &&
            !event_member(annotations, DECISION) && has_code && event->status != 401)
            return EVENT_UNREADABLE;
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

bool log_event_is_tunnel(const struct log_event *event)
{
    if (event->at_api_server)
        return event->pod_call.subresource.len > 0 && !span_is(event->pod_call.subresource, "log");
    return span_starts_with(event->target, SPAN("/exec/")) ||
           span_starts_with(event->target, SPAN("/attach/")) ||
           span_starts_with(event->target, SPAN("/portForward/"));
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
