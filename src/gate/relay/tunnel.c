#include "gate/relay/tunnel.h"

#include "gate/relay/fetch_source.h"
#include "gate/relay/session_frames.h"
#include "lib/formats/exec_status.h"
#include "lib/net/party_memory.h"

#include <stdlib.h>

#define RECORDING_TIMEOUT (5 * SECOND)
#define UNRECORDABLE "this session must be recorded, and cannot be, since %s"

enum tunnel_stage {
    PREPARING,
    ASKING,
    OPEN,
    DELIVERING,
    CLOSED,
};

struct tunnel {
    struct source source;
    enum tunnel_stage stage;
    const struct permit_terms *terms;
    struct reply *reply;
    struct fetch fetch;
    struct session_frames frames;
    bool is_paused;      // by the relay, for the caller's backlog
    bool has_sent_end;   // how the command ended has left the gate
    struct timer *timer; // PREPARING: for the disk; DELIVERING: until the next look
    int64_t delivery_wait;
    struct memory_use memory_use;

    struct recording *recording; // or NULL
    tunnel_recorded_fn *recorded;
    void *owner;
};

static struct tunnel *tunnel_of(const struct source *source)
{
    return CONTAINER_OF(source, struct tunnel, source);
}

static void report_failure(struct tunnel *tunnel, enum outcome outcome, const char *message)
{
    tunnel->source.events->failed(tunnel->source.owner, outcome, message);
}

static void on_cut(struct memory_use *memory_use)
{
    report_failure(CONTAINER_OF(memory_use, struct tunnel, memory_use), OUTCOME_OUT_OF_MEMORY,
                   OUT_OF_MEMORY_MESSAGE);
}

// The slow side sets the pace. For input, the disk and the kubelet share one limit, so that the disk can work
// while the kubelet catches up.
static void set_pace(void *owner)
{
    struct tunnel *tunnel = owner;
    const struct recording *recording = tunnel->recording;
    size_t unsent_input = fetch_backlog(&tunnel->fetch);
    if (tunnel->stage == CLOSED)
        return;
    fetch_pause(&tunnel->fetch, tunnel->is_paused || (recording && recording_is_behind(recording, 0)));
    if (tunnel->stage >= OPEN)
        call_pause(tunnel->reply->call,
                   recording ? recording_is_behind(recording, unsent_input) : unsent_input > BACKLOG_LIMIT);
}

static void record(struct tunnel *tunnel, enum line_type type, struct span bytes)
{
    if (tunnel->recording)
        recording_add(tunnel->recording, type, bytes);
}

// From the caller to the kubelet

static void send_input(void *owner, struct span bytes)
{
    struct tunnel *tunnel = owner;
    fetch_write(&tunnel->fetch, bytes);
}

void tunnel_take_input(struct tunnel *tunnel, struct span bytes)
{
    if (tunnel->stage != OPEN)
        return;
    tunnel->reply->bytes_received += bytes.len;
    session_frames_note_input(&tunnel->frames, bytes);
    if (tunnel->recording)
        recording_add(tunnel->recording, LINE_INPUT, bytes);
    else
        send_input(tunnel, bytes);
    set_pace(tunnel);
}

// From the kubelet to the caller

static void open_tunnel(struct tunnel *tunnel, const struct head *answer)
{
    const struct upstream_request *upstream = &tunnel->terms->upstream;
    struct span subprotocol = head_get(answer, HEADER_WEBSOCKET_PROTOCOL);
    char protocol[256];
    if (subprotocol.len == 0)
        subprotocol = head_get(answer, HEADER_STREAM_PROTOCOL);
    snprintf(protocol, sizeof protocol, "%.*s %.*s", SPAN_ARG(upstream->upgrade), SPAN_ARG(subprotocol));
    record(tunnel, LINE_PROTOCOL, span_of(protocol));
    const char *subresource = permit_route(tunnel->terms)->pod_subresource;
    if (span_is(span_of(subresource), "exec") || span_is(span_of(subresource), "attach"))
        session_frames_begin(&tunnel->frames, upstream->upgrade, subprotocol);
    tunnel->stage = OPEN;
}

static void on_head(void *owner, const struct head *answer)
{
    struct tunnel *tunnel = owner;
    if (answer->status == 101)
        open_tunnel(tunnel, answer);
    tunnel->source.events->head(tunnel->source.owner, answer);
}

static void pass_output(void *owner, struct span bytes)
{
    struct tunnel *tunnel = owner;
    if (tunnel->stage == OPEN)
        record(tunnel, LINE_OUTPUT, bytes);
    tunnel->source.events->data(tunnel->source.owner, bytes);
}

// A client that knows how its command ended may leave before the kubelet's closing frames reach it.
static void note_sent_end(struct tunnel *tunnel)
{
    tunnel->has_sent_end |= tunnel->frames.has_ended && call_backlog(tunnel->reply->call) == 0;
}

static void on_data(void *owner, struct span bytes)
{
    struct tunnel *tunnel = owner;
    note_sent_end(tunnel);
    enum output_result result = session_frames_take_output(&tunnel->frames, bytes, pass_output, tunnel);
    if (result == OUTPUT_CLOSES_EARLY)
        source_report_failure(&tunnel->source, FAILURE_CONNECTION,
                              "it closed the session without an exit status");
    else if (result == OUTPUT_OUT_OF_MEMORY ||
             !memory_use_resize(&tunnel->memory_use, session_frames_memory(&tunnel->frames)))
        on_cut(&tunnel->memory_use);
    else
        set_pace(tunnel);
}

// A client goes on sending pings. If one met a closed socket, the kernel would drop what it still has to
// send, and the client would take that for success. So the session lasts until all has arrived.
static void await_delivery(struct tunnel *tunnel)
{
    if (call_is_delivered(tunnel->reply->call)) {
        tunnel->source.events->end(tunnel->source.owner);
        return;
    }
    tunnel->stage = DELIVERING;
    tunnel->delivery_wait = MIN(2 * tunnel->delivery_wait + 1, SECOND / 4);
    timer_start(tunnel->timer, tunnel->delivery_wait);
    set_pace(tunnel);
}

static void on_upstream_gone(void *owner, enum failure failure, const char *problem)
{
    struct tunnel *tunnel = owner;
    if (tunnel->frames.has_ended)
        await_delivery(tunnel);
    else if (tunnel->frames.caller_has_closed)
        report_failure(tunnel, OUTCOME_CALLER_LEFT, "the caller closed the session");
    else if (failure == FAILURE_NONE && !session_frames_owe_status(&tunnel->frames))
        tunnel->source.events->end(tunnel->source.owner);
    else
        source_report_failure(&tunnel->source, failure == FAILURE_NONE ? FAILURE_CONNECTION : failure,
                              problem);
}

static void on_end(void *owner)
{
    on_upstream_gone(owner, FAILURE_NONE, "it closed the connection without an exit status");
}

// Opening

static void ask(void *owner)
{
    struct tunnel *tunnel = owner;
    tunnel->stage = ASKING;
    timer_stop(tunnel->timer);
    fetch_start(&tunnel->fetch);
}

static void on_recording_failed(void *owner, const char *problem)
{
    struct error error;
    error_set(&error, UNRECORDABLE, problem);
    report_failure(owner, OUTCOME_RECORDING_FAILED, error.text);
}

static void on_timer(void *context)
{
    struct tunnel *tunnel = context;
    if (tunnel->stage == PREPARING)
        on_recording_failed(tunnel, "the disk does not answer");
    else
        await_delivery(tunnel);
}

static void start(struct source *source, const struct fetch *request)
{
    static const struct fetch_events events = {on_head, on_data, set_pace, on_end, on_upstream_gone};
    struct tunnel *tunnel = tunnel_of(source);
    tunnel->fetch = *request;
    tunnel->fetch.events = &events;
    tunnel->fetch.owner = tunnel;
    if (tunnel->recording)
        timer_start(tunnel->timer, RECORDING_TIMEOUT);
    else
        ask(tunnel);
}

static void pause_output(struct source *source, bool paused)
{
    tunnel_of(source)->is_paused = paused;
    set_pace(tunnel_of(source));
}

static bool is_held_back(const struct source *source)
{
    return tunnel_of(source)->stage == PREPARING;
}

// Closing

static void on_recorded(void *owner, const struct recording_note *note, bool failed)
{
    struct tunnel *tunnel = owner;
    tunnel->recording = NULL;
    fetch_hang_up(&tunnel->fetch);
    tunnel->recorded(tunnel->owner, note, failed);
}

static void ignore_data(void *owner, struct span bytes)
{
    (void)owner, (void)bytes;
}

static void ignore_end(void *owner)
{
    (void)owner;
}

static void ignore_failure(void *owner, enum failure failure, const char *problem)
{
    (void)owner, (void)failure, (void)problem;
}

// What the caller sent before it left still reaches the command, once it is recorded.
static void send_last_input(struct tunnel *tunnel)
{
    static const struct fetch_events unheard = {NULL, ignore_data, ignore_end, ignore_end, ignore_failure};
    tunnel->fetch.events = &unheard;
    if (tunnel->recording)
        fetch_pause(&tunnel->fetch, true);
    else
        fetch_hang_up(&tunnel->fetch);
}

static void tell_caller_of_cut(struct tunnel *tunnel, enum outcome outcome, const char *message)
{
    AUTO_BUF struct buf frames = {0};
    struct error reason;
    // A tunnel may stall for ever, so it is closed as stalled only to make room for another connection.
    error_set(&reason, "kubelet-gate ended this session before the command had finished: %s",
              outcome == OUTCOME_CALLER_STALLED ? "the gate has too many connections" : message);
    session_frames_write_failure(&tunnel->frames, span_of(reason.text), &frames);
    if (frames.failed)
        return;
    record(tunnel, LINE_OUTPUT, buf_span(&frames));
    reply_write(tunnel->reply, buf_span(&frames));
}

enum outcome tunnel_close(struct tunnel *tunnel, enum outcome outcome, const char *message)
{
    if (tunnel->stage == OPEN && outcome == OUTCOME_CALLER_LEFT)
        send_last_input(tunnel);
    else
        fetch_cancel(&tunnel->fetch);
    if (tunnel->stage == OPEN && outcome != OUTCOME_CALLER_LEFT)
        tell_caller_of_cut(tunnel, outcome, message);
    note_sent_end(tunnel);
    if (outcome == OUTCOME_CALLER_LEFT && tunnel->has_sent_end)
        outcome = OUTCOME_OK;

    tunnel->stage = CLOSED;
    timer_stop(tunnel->timer);
    memory_use_release(&tunnel->memory_use);
    if (tunnel->recording) {
        // A Status that repeats a long command is left out, since the lines that end a recording have no
        // limit.
        if (tunnel->frames.has_ended && tunnel->frames.status.len <= LINE_DATA_LIMIT)
            recording_add(tunnel->recording, LINE_STATUS, buf_span(&tunnel->frames.status));
        recording_end(tunnel->recording, outcome);
    }
    return outcome;
}

// tunnel_close has done it.
static void stop(struct source *source, bool distrusted)
{
    (void)source, (void)distrusted;
}

int tunnel_exit_code(const struct tunnel *tunnel)
{
    return exec_status_exit_code(buf_span(&tunnel->frames.status));
}

// Making and freeing

struct tunnel *tunnel_new(const struct permit_terms *terms, struct reply *reply)
{
    static const struct source_ops ops = {start, pause_output, stop, is_held_back};
    struct tunnel *tunnel = malloc(sizeof *tunnel);
    if (!tunnel)
        return NULL;
    *tunnel = (struct tunnel){.source.ops = &ops,
                              .terms = terms,
                              .reply = reply,
                              .memory_use.cut = on_cut,
                              .timer = timer_new(on_timer, tunnel)};
    if (!tunnel->timer) {
        free(tunnel);
        return NULL;
    }
    memory_use_assign(&tunnel->memory_use, terms->payer);
    return tunnel;
}

bool tunnel_record(struct tunnel *tunnel, struct recorder *recorder, const struct audit_event *request,
                   tunnel_recorded_fn *recorded, void *owner, struct error *error)
{
    static const struct recording_events events = {ask, send_input, set_pace, on_recording_failed,
                                                   on_recorded};
    const char *problem;
    tunnel->recorded = recorded;
    tunnel->owner = owner;
    tunnel->recording = recording_start(recorder, request, tunnel->terms->payer, &events, tunnel, &problem);
    return tunnel->recording || fail(error, UNRECORDABLE, problem);
}

struct source *tunnel_source(struct tunnel *tunnel)
{
    return &tunnel->source;
}

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    timer_free(tunnel->timer);
    session_frames_free(&tunnel->frames);
    free(tunnel);
}
