#include "tools/logs/call_key.h"

#include "lib/base/digest.h"
#include "tools/logs/target.h"

// It cannot be mistaken for a command, in which a question mark is quoted.
#define UNKNOWN SPAN("?")

static const struct {
    const char *subresource, *kubelet_path;
} pod_calls[] = {
    [CALL_EXEC] = {"exec", "exec"},
    [CALL_ATTACH] = {"attach", "attach"},
    [CALL_PORT_FORWARD] = {"portforward", "portForward"},
    [CALL_LOG] = {"log", "containerLogs"},
};

static bool add_key(struct call_keys *keys, const struct span *parts, size_t count)
{
    struct digest digest;
    if (!digest_parts(parts, count, &digest))
        return false;
    keys->items[keys->count++] = digest.words[0];
    return true;
}

static bool add_pod_key(struct call_keys *keys, const struct pod_target *target, struct span command)
{
    struct span parts[] = {span_of(pod_calls[keys->kind].subresource), target->namespace, target->pod,
                           target->container, command};
    return add_key(keys, parts, COUNT_OF(parts));
}

static bool add_api_pod_key(struct call_keys *keys, const struct log_event *event)
{
    AUTO_BUF struct buf container = {0};
    AUTO_BUF struct buf command = {0};
    struct span query = target_query(event->target);
    for (keys->kind = 0; !span_is(event->pod_call.subresource, pod_calls[keys->kind].subresource);)
        keys->kind++;
    query_write_command(&command, query, command_parameter(event->pod_call.subresource), true);
    if (keys->kind != CALL_PORT_FORWARD)
        query_next(&query, "container", true, &container);
    struct pod_target target = {event->pod_call.namespace, event->pod_call.name, buf_span(&container)};
    return !container.failed && !command.failed &&
           add_pod_key(keys, &target, event->lacks_query ? UNKNOWN : buf_span(&command));
}

static bool add_gate_pod_keys(struct call_keys *keys, const struct log_event *event, const struct path *path)
{
    enum call_kind kind = 0;
    while (kind < CALL_NODE_PROXY &&
           (path->count < 3 || !span_is(path->segments[0], pod_calls[kind].kubelet_path)))
        kind++;
    if (kind == CALL_NODE_PROXY)
        return true;
    keys->kind = kind;
    AUTO_BUF struct buf command = {0};
    query_write_command(&command, target_query(event->target), command_parameter(path->segments[0]), true);
    struct pod_target pod = {path->segments[1], path->segments[2], SPAN("")};
    struct pod_target container = {pod.namespace, pod.pod, path->segments[path->count - 1]};
    return !command.failed && add_pod_key(keys, &pod, buf_span(&command)) &&
           add_pod_key(keys, &pod, UNKNOWN) &&
           (kind == CALL_PORT_FORWARD || add_pod_key(keys, &container, buf_span(&command)));
}

// Of the query, only the command of /run counts: the API server drops the query of an upgrade that it relays.
static bool add_proxy_keys(struct call_keys *keys, const struct log_event *event, const struct path *path)
{
    AUTO_BUF struct buf command = {0};
    AUTO_BUF struct buf decoded = {0};
    struct span query = event->target, encoded = span_cut(&query, '?');
    for (size_t i = 0; i < path->count; i++)
        buf_printf(&decoded, "/%.*s", SPAN_ARG(path->segments[i]));
    bool is_run = path->count > 0 && span_is(path->segments[0], "run");
    query_write_command(&command, query, is_run ? "cmd" : NULL, true);
    struct span parts[] = {event->node, path->count > 0 ? buf_span(&decoded) : encoded,
                           is_run && event->lacks_query ? UNKNOWN : buf_span(&command)};
    if (command.failed || decoded.failed || !add_key(keys, parts, COUNT_OF(parts)))
        return false;
    parts[2] = UNKNOWN;
    return event->at_api_server || !is_run || add_key(keys, parts, COUNT_OF(parts));
}

bool call_keys_of(const struct log_event *event, struct call_keys *keys)
{
    *keys = (struct call_keys){.kind = CALL_NODE_PROXY};
    if (event->pod_call.subresource.len > 0)
        return add_api_pod_key(keys, event);

    struct path path = {0};
    struct refusal refusal = {0};
    struct span query = event->target;
    if (!span_starts_with(query, SPAN("/")) || !path_parse(&path, span_cut(&query, '?'), &refusal))
        path.count = 0;
    bool ok = !path.decoded.failed && add_proxy_keys(keys, event, &path) &&
              (event->at_api_server || add_gate_pod_keys(keys, event, &path));
    path_free(&path);
    if (event->relayed)
        keys->kind = CALL_NODE_PROXY;
    return ok;
}
