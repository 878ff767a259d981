#include "tools/logs/call_key.h"

#include "lib/base/digest.h"
#include "lib/formats/event.h"
#include "tools/logs/target.h"

static const struct {
    const char *subresource, *kubelet_path;
} pod_calls[] = {
    [CALL_EXEC] = {"exec", "exec"},
    [CALL_ATTACH] = {"attach", "attach"},
    [CALL_PORT_FORWARD] = {"portforward", "portForward"},
    [CALL_LOG] = {"log", "containerLogs"},
};

// Never 0, in either half.
static uint64_t hash(const struct span *parts, size_t count, bool *ok)
{
    struct digest digest = {0};
    *ok &= digest_parts(parts, count, &digest);
    return digest.words[0] | 1;
}

static uint32_t hash_command(const struct log_event *event, struct span route, bool *ok)
{
    AUTO_BUF struct buf command = {0};
    const char *parameter = command_parameter(route);
    bool is_cut =
        event->target.len > REPEATED_URI_LIMIT && span_ends_with(event->target, SPAN(TRUNCATION_SIGN));
    if (!parameter || event->lacks_query || is_cut)
        return 0;
    query_write_command(&command, target_query(event->target), parameter, true);
    *ok &= !command.failed;
    return (uint32_t)hash((struct span[]){buf_span(&command)}, 1, ok);
}

static uint64_t hash_pod(enum api_call_kind kind, struct span namespace, struct span pod, bool *ok)
{
    return hash((struct span[]){span_of(pod_calls[kind].subresource), namespace, pod}, 3, ok);
}

static bool read_api_pod_call(const struct log_event *event, struct call_key *key, enum api_call_kind *kind)
{
    AUTO_BUF struct buf container = {0};
    struct span query = target_query(event->target);
    bool ok = true;
    for (*kind = 0; !span_is(event->pod_call.subresource, pod_calls[*kind].subresource);)
        ++*kind;
    key->pod = hash_pod(*kind, event->pod_call.namespace, event->pod_call.name, &ok);
    key->command = hash_command(event, event->pod_call.subresource, &ok);
    if (*kind != CALL_PORT_FORWARD && query_next(&query, "container", true, &container) && container.len > 0)
        key->container = (uint32_t)hash((struct span[]){buf_span(&container)}, 1, &ok);
    return ok && !container.failed;
}

static bool read_gate_pod_call(const struct log_event *event, const struct path *path, struct call_key *key,
                               enum api_call_kind *kind)
{
    bool ok = true;
    for (*kind = 0; *kind < CALL_NODE_PROXY; ++*kind) {
        if (path->count < 3 || !span_is(path->segments[0], pod_calls[*kind].kubelet_path))
            continue;
        key->pod = hash_pod(*kind, path->segments[1], path->segments[2], &ok);
        key->command = hash_command(event, path->segments[0], &ok);
        if (path->count > 3)
            key->container = (uint32_t)hash(&path->segments[path->count - 1], 1, &ok);
        break;
    }
    return ok;
}

// Of the query, only the command of /run counts: the API server drops the query of an upgrade that it relays.
static bool read_node_path(const struct log_event *event, const struct path *path, struct call_key *key)
{
    AUTO_BUF struct buf decoded = {0};
    struct span query = event->target, encoded = span_cut(&query, '?');
    for (size_t i = 0; i < path->count; i++)
        buf_printf(&decoded, "/%.*s", SPAN_ARG(path->segments[i]));
    bool ok = !decoded.failed;
    key->node_path =
        hash((struct span[]){event->node, path->count > 0 ? buf_span(&decoded) : encoded}, 2, &ok);
    if (path->count > 0 && span_is(path->segments[0], "run"))
        key->command = hash_command(event, path->segments[0], &ok);
    return ok;
}

bool call_key_of(const struct log_event *event, struct call_key *key, enum api_call_kind *kind)
{
    *key = (struct call_key){0};
    *kind = CALL_NODE_PROXY;
    if (event->pod_call.subresource.len > 0)
        return read_api_pod_call(event, key, kind);

    struct path path = {0};
    struct refusal refusal = {0};
    struct span query = event->target;
    if (!span_starts_with(query, SPAN("/")) || !path_parse(&path, span_cut(&query, '?'), &refusal))
        path.count = 0;
    bool ok = !path.decoded.failed && read_node_path(event, &path, key) &&
              (event->at_api_server || read_gate_pod_call(event, &path, key, kind));
    path_free(&path);
    if (event->relayed)
        *kind = CALL_NODE_PROXY;
    return ok;
}
