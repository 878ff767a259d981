#include "tools/logs/calls.h"

#include "lib/formats/event.h"
#include "tools/logs/target.h"

#include <stdlib.h>
#include <zlib.h>

// Both logs cut a long user agent, but not within this many bytes.
#define USER_AGENT_COMPARED 256
#define MALLOC_OVERHEAD 16
// Where a log does not say when a tunnel opened. Each of admission's two phases may wait 30 s for a webhook.
#define OPENING_LIMIT MINUTE

struct unsettled {
    struct table_entry entry;
    size_t index;
    bool has_opening, has_closing;
};

// A collision can only keep a candidate, never remove one.
static uint32_t hint(struct span text)
{
    for (size_t i = 0; i < MIN(text.len, USER_AGENT_COMPARED); i++)
        if ((unsigned char)text.ptr[i] < ' ' || (unsigned char)text.ptr[i] > '~')
            return 0; // the two logs may write such a byte differently
    return text.len == 0 ? 0
                         : (uint32_t)crc32_z(0, (const Bytef *)text.ptr, MIN(text.len, USER_AGENT_COMPARED));
}

static bool is_opening(const struct log_event *event)
{
    return span_is(event->stage, "ResponseStarted");
}

// The API server answers its client at about the time at which it calls the gate: just before if it
// translates a WebSocket, and otherwise just after. Its time of arrival may be long before.
static struct call_times times_of(const struct log_event *event)
{
    int64_t answered;
    bool may_wait = event->at_api_server && log_event_is_tunnel(event);
    if (event->received.len == 0 || span_is(event->stage, "RequestReceived") ||
        !time_parse_millis(event->stage_time, &answered))
        return (struct call_times){event->millis, may_wait ? OPENING_LIMIT : 0, NOT_CLOSED};
    if (event->at_api_server && is_opening(event))
        return (struct call_times){answered, 0, NOT_CLOSED};
    return (struct call_times){event->millis, (int32_t)MAX(0, MIN(answered - event->millis, OPENING_LIMIT)),
                               NOT_CLOSED};
}

// At the API server a client may choose the ID.
static bool key_of_request(const struct log_event *event, struct digest *key)
{
    const struct span parts[] = {event->id, event->received, event->pod_call.subresource,
                                 event->impersonator.len > 0 ? event->impersonator : event->user};
    return digest_parts(parts, COUNT_OF(parts), key);
}

static void await_stages(struct calls *calls, const struct log_event *event, size_t index)
{
    struct digest key;
    if (!log_event_is_tunnel(event) || event->status == 0 || event->status >= 300 ||
        !key_of_request(event, &key) || table_find(&calls->unsettled, &key))
        return;
    struct unsettled *tunnel = malloc(sizeof *tunnel);
    if (tunnel)
        *tunnel = (struct unsettled){.entry.key = key, .index = index};
    if (tunnel && table_add(&calls->unsettled, &tunnel->entry)) {
        calls->size += sizeof *tunnel + MALLOC_OVERHEAD;
        return;
    }
    free(tunnel);
    calls->out_of_memory = true;
}

static void settle(struct calls *calls, struct unsettled *tunnel)
{
    table_remove(&calls->unsettled, &tunnel->entry);
    calls->size -= sizeof *tunnel + MALLOC_OVERHEAD;
    free(tunnel);
}

void calls_note_stage(struct calls *calls, const struct log_event *event)
{
    struct digest key;
    struct table_entry *entry = table_count(&calls->unsettled) > 0 && event->status > 0 &&
                                        log_event_is_tunnel(event) && key_of_request(event, &key)
                                    ? table_find(&calls->unsettled, &key)
                                    : NULL;
    if (!entry)
        return;
    struct unsettled *tunnel = CONTAINER_OF(entry, struct unsettled, entry);
    struct call_times *times =
        event->at_api_server ? &((struct api_call *)(void *)calls->at_api_server.data)[tunnel->index].times
                             : &((struct gate_call *)(void *)calls->at_gates.data)[tunnel->index].times;
    int64_t closed = times->closed == NOT_CLOSED ? -1 : times->earliest + times->closed;
    if (is_opening(event))
        *times = times_of(event);
    else if (!time_parse_millis(event->stage_time, &closed))
        closed = -1;
    if (closed >= times->earliest && closed - times->earliest <= INT32_MAX) {
        times->closed = (int32_t)(closed - times->earliest);
        times->width = MIN(times->width, times->closed);
    }
    tunnel->has_opening |= is_opening(event);
    tunnel->has_closing |= !is_opening(event);
    if (tunnel->has_opening && tunnel->has_closing)
        settle(calls, tunnel);
}

// The last sixteenth is kept for tunnels, which matter most. The one before it is kept for the API server's
// calls, since without all of them nobody can be named.
static bool has_room(struct calls *calls, const struct log_event *event)
{
    size_t sixteenths = log_event_is_tunnel(event) ? 16 : event->at_api_server ? 15 : 14;
    if (calls->size < calls->size_limit / 16 * sixteenths)
        return true;
    ++*(event->at_api_server ? &calls->api_calls_left_out : &calls->gate_calls_left_out);
    calls->tunnels_left_out += log_event_is_tunnel(event);
    return false;
}

// The API server states a message only in an answer of its own. That it could not reach the kubelet, or
// lost it, is such an answer too, but with a gateway's status. A log's errors may be the kubelet's.
static bool was_turned_away(const struct log_event *event, enum api_call_kind kind)
{
    bool is_from_gateway = event->status >= 502 && event->status <= 504;
    return event->result == REQUEST_REFUSED ||
           (kind != CALL_LOG && event->status >= 400 && event->message.len > 0 && !is_from_gateway);
}

static uint32_t keep_details(struct calls *calls, const struct log_event *event)
{
    size_t start = calls->details.len;
    const struct span parts[] = {span_head(event->id, AUDIT_ID_SIZE), event->pod_call.namespace,
                                 event->pod_call.name, target_query(event->target)};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buf_add(&calls->details, parts[i]);
        buf_add_char(&calls->details, '\0');
    }
    calls->size += calls->details.len - start;
    return (uint32_t)start;
}

struct log_event calls_read_tunnel(const struct calls *calls, const struct api_call *call)
{
    static const char *const subresources[] = {"exec", "attach", "portforward"};
    struct span rest = span_skip(buf_span(&calls->details), call->details);
    struct log_event event = {
        .time = call->times.earliest / SECOND,
        .millis = call->times.earliest,
        .pod_call.subresource = span_of(subresources[call->kind]),
        .status = call->status,
        .at_api_server = true,
    };
    event.id = span_cut(&rest, '\0');
    event.pod_call.namespace = span_cut(&rest, '\0');
    event.pod_call.name = span_cut(&rest, '\0');
    event.target = span_cut(&rest, '\0');
    return event;
}

void calls_add_api_call(struct calls *calls, const struct log_event *event)
{
    struct call_key key;
    enum api_call_kind kind;
    calls->out_of_memory |= !call_key_of(event, &key, &kind);
    calls->has_kind[kind] = true;
    if (was_turned_away(event, kind) || !has_room(calls, event))
        return;
    struct api_call call = {
        .place = key.pod ? key.pod : key.node_path,
        .command = key.command,
        .container = key.container,
        .times = times_of(event),
        .name = tally_note(&calls->names, (struct span[]){event->impersonator, event->user}, 2, 2, 0),
        .user_agent = hint(event->user_agent),
        .address = hint(event->peer),
        .details = kind < CALL_LOG ? keep_details(calls, event) : 0,
        .status = (int16_t)event->status,
        .kind = (uint8_t)kind,
    };
    if (!call.name || calls->details.failed || !buf_reserve(&calls->at_api_server, sizeof call)) {
        calls->api_calls_left_out++;
        calls->tunnels_left_out += kind < CALL_LOG;
        return;
    }
    await_stages(calls, event, calls->at_api_server.len / sizeof call);
    buf_add(&calls->at_api_server, (struct span){(const char *)&call, sizeof call});
    calls->size += sizeof call;
    calls->lacks_commands |= event->lacks_query || (kind == CALL_EXEC && !key.command);
}

bool calls_add_gate_call(struct calls *calls, const struct log_event *event)
{
    if (!has_room(calls, event))
        return false;
    enum api_call_kind kind;
    size_t size = 0;
    // The API server sends Go's user agent when it makes a request of its own in place of the client's.
    bool has_clients_agent = !span_starts_with(event->user_agent, SPAN("Go-http-client/"));
    struct gate_call call = {
        .times = times_of(event),
        .user_agent = has_clients_agent ? hint(event->user_agent) : 0,
        .client = hint(event->client),
        .peer = hint(event->peer),
    };
    if (!call_key_of(event, &call.key, &kind) || !buf_reserve(&calls->at_gates, sizeof call) ||
        !(call.event = held_event_new(event, &size))) {
        calls->out_of_memory = true;
        return false;
    }
    call.kind = (uint8_t)kind;
    await_stages(calls, event, calls->at_gates.len / sizeof call);
    buf_add(&calls->at_gates, (struct span){(const char *)&call, sizeof call});
    calls->size += sizeof call + size + MALLOC_OVERHEAD;
    calls->lacks_commands |= kind == CALL_EXEC && !call.key.command;
    return true;
}

struct join calls_join(struct calls *calls, int64_t skew)
{
    return (struct join){
        .api_calls = (struct api_call *)(void *)calls->at_api_server.data,
        .gate_calls = (struct gate_call *)(void *)calls->at_gates.data,
        .api_count = calls->at_api_server.len / sizeof(struct api_call),
        .gate_count = calls->at_gates.len / sizeof(struct gate_call),
        .skew = skew,
        .lacks_commands = calls->lacks_commands,
    };
}

void calls_free(struct calls *calls)
{
    struct join join = calls_join(calls, 0);
    for (size_t i = 0; i < join.gate_count; i++)
        free(join.gate_calls[i].event);
    table_free_with_members(&calls->unsettled, offsetof(struct unsettled, entry));
    buf_free(&calls->at_api_server);
    buf_free(&calls->at_gates);
    buf_free(&calls->details);
    tally_free(&calls->names);
}
