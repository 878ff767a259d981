// nghttp2's callbacks only record what happened. settle_streams acts on that, and pump sends the frames.
//
//   Stage      Next       When
//   RECEIVING  RECEIVED   the request is whole, or refused, or lacks only a large body
//   RECEIVED   CALLING    it has been offered to the server's owner
//   CALLING    FINISHED   the call ends whole, though some of the answer may be pending
//   CALLING    RESETTING  the call is broken off
//   FINISHED   RESETTING  the caller takes nothing for too long
//
// In any stage a stream is freed once nghttp2 has `closed` it, or the memory budget has `cut` it.
#include "gate/listen/http2_server.h"

#include "gate/listen/http2_memory.h"
#include "gate/listen/http2_request.h"
#include "lib/base/log.h"
#include "lib/base/rate.h"
#include "lib/net/party_memory.h"

#include <stdlib.h>

// CVE-2024-28182: a header block could otherwise go on for ever.
#define CONTINUATION_LIMIT 8
// A few bytes can stand for a long field again and again, and each costs time even when it is discarded.
#define DECODED_BLOCK_LIMIT (4 * HEAD_SIZE_LIMIT)
// What a field counts for besides its text (RFC 7541, section 4.1).
#define FIELD_OVERHEAD 32
// Streams that are reset before their answer has begun.
#define EARLY_RESET_BURST 200
#define EARLY_RESETS_PER_SECOND 20
// Resets of streams that are over. These are nghttp2's figures for its own limit, which counts every reset.
#define STRAY_RESET_BURST 1000
#define STRAY_RESETS_PER_SECOND 33
// How much of its requests' bodies a caller may have on the way.
#define CONNECTION_WINDOW (256 * KIB)
// With this much waiting for the socket, frames stay with their streams and the caller is not read.
#define SOCKET_BACKLOG_LIMIT (128 * KIB)
// With its 9-byte header, a frame of this size fills one TLS record.
#define DATA_FRAME_SIZE (16 * KIB - 9)

enum stage {
    RECEIVING,
    RECEIVED,
    CALLING,
    FINISHED,
    RESETTING,
};

struct http2_stream {
    struct link link;
    struct http2 *http2;
    int32_t id;
    enum stage stage;
    bool closed, cut, awaits_drain, bodiless;
    bool reads_body, has_ended; // for a call that was offered without its body
    bool answered;              // the head of its answer has gone to the socket
    int64_t deadline;           // 0 while the call's owner keeps time
    struct http2_fields fields;
    struct memory_use memory_use;
    struct buf pending; // of the answer, from `taken` on
    size_t taken;
    struct span fresh; // during write_body: what follows `pending`, still in the writer's memory
    struct call call;
};

struct http2 {
    struct connection *connection;
    nghttp2_session *nghttp2;
    struct list streams;
    size_t nghttp2_bytes;
    unsigned continuations;
    size_t decoded_block_size;
    struct rate early_resets, stray_resets;
    bool failed;          // after a fatal error, nghttp2 allows nothing but its own end
    bool drained_streams; // some were open at shutdown, and their caller may still be reading
    int64_t idle_deadline;
    struct task pump;
};

static struct http2_stream *stream_of(const struct call *call)
{
    return CONTAINER_OF(call, struct http2_stream, call);
}

static struct http2_stream *find_stream(const struct http2 *http2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(http2->nghttp2, id);
}

// Takes the result of a call that may have given nghttp2 something to send.
static void submitted(struct http2 *http2, int result)
{
    http2->failed |= nghttp2_is_fatal(result) != 0;
    loop_defer(&http2->pump);
}

static bool is_gone(const struct http2_stream *stream)
{
    return stream->closed || stream->cut || stream->http2->failed;
}

static void submit_reset(struct http2_stream *stream, uint32_t code)
{
    submitted(stream->http2,
              nghttp2_submit_rst_stream(stream->http2->nghttp2, NGHTTP2_FLAG_NONE, stream->id, code));
}

// Memory

static void cut_stream(struct http2_stream *stream)
{
    if (!is_gone(stream) && stream->stage != RESETTING)
        submit_reset(stream, NGHTTP2_INTERNAL_ERROR);
    if (stream->stage < CALLING)
        refuse(&stream->call.request.refusal, OUTCOME_OUT_OF_MEMORY, NULL);
    stream->cut = true;
    loop_defer(&stream->http2->pump);
}

static void on_cut(struct memory_use *memory_use)
{
    cut_stream(CONTAINER_OF(memory_use, struct http2_stream, memory_use));
}

static void charge_stream(struct http2_stream *stream)
{
    size_t bytes = sizeof *stream + request_memory(&stream->call.request) + stream->pending.capacity;
    if (bytes != stream->memory_use.bytes && !memory_use_resize(&stream->memory_use, bytes))
        cut_stream(stream);
}

static void move_memory_use(struct call *call)
{
    memory_use_assign(&stream_of(call)->memory_use, call->party);
}

// Answering

// NOLINTNEXTLINE(readability-non-const-parameter): nghttp2's signature
static ssize_t provide_data(nghttp2_session *nghttp2, int32_t id, uint8_t *out, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *context)
{
    (void)nghttp2, (void)source;
    struct http2_stream *stream = find_stream(context, id);
    if (!stream || stream->cut || stream->pending.failed)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    room = MIN(room, DATA_FRAME_SIZE);
    struct span older = span_head(span_skip(buf_span(&stream->pending), stream->taken), room);
    struct span newer = span_head(stream->fresh, room - older.len);
    // The end of a piece waits for the next one, or for the pump, so that frames are full.
    if (stream->fresh.ptr && older.len + newer.len < room)
        return NGHTTP2_ERR_DEFERRED;
    memcpy(out, older.ptr, older.len);
    stream->taken += older.len;
    if (newer.ptr) {
        memcpy(out + older.len, newer.ptr, newer.len);
        stream->fresh = span_skip(stream->fresh, newer.len);
    }
    if (stream->stage == FINISHED)
        stream->deadline = loop_now() + STALLED_CALLER_TIMEOUT;
    ssize_t len = (ssize_t)(older.len + newer.len);
    if (stream->taken < stream->pending.len || stream->fresh.ptr)
        return len;

    buf_free(&stream->pending);
    stream->taken = 0;
    charge_stream(stream);
    if (stream->stage == FINISHED)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return len > 0 || stream->stage == FINISHED ? len : NGHTTP2_ERR_DEFERRED;
}

static nghttp2_nv field(struct span name, struct span value)
{
    return (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len, NGHTTP2_NV_FLAG_NONE};
}

static int respond(struct call *call, const struct head *response)
{
    struct http2_stream *stream = stream_of(call);
    nghttp2_nv fields[HEAD_ROOM + 2];
    char status[12], length[24];
    size_t count = 0;
    if (is_gone(stream))
        return response->status;
    snprintf(status, sizeof status, "%d", response->status);
    fields[count++] = field(SPAN(":status"), span_of(status));
    for (size_t i = 0; i < response->count; i++)
        fields[count++] = field(header_types[response->headers[i].id].name, response->headers[i].value);
    if (status_has_body(response->status) && response->length != LENGTH_UNKNOWN) {
        snprintf(length, sizeof length, "%lld", (long long)response->length);
        fields[count++] = field(header_types[HEADER_CONTENT_LENGTH].name, span_of(length));
    }
    stream->bodiless = request_is_head(&call->request) || !status_has_body(response->status);
    nghttp2_data_provider body = {.read_callback = provide_data};
    submitted(stream->http2,
              nghttp2_submit_response(stream->http2->nghttp2, stream->id, fields, count, &body));
    return response->status;
}

static void send_frames(struct http2 *http2)
{
    struct socket *socket = http2->connection->socket;
    while (!http2->failed && socket_backlog(socket) < SOCKET_BACKLOG_LIMIT) {
        const uint8_t *bytes;
        ssize_t len = nghttp2_session_mem_send(http2->nghttp2, &bytes);
        http2->failed |= len < 0;
        if (len <= 0)
            break;
        socket_write(socket, (struct span){(const char *)bytes, (size_t)len});
    }
    // Whatever a caller that does not read might ask for would only pile up.
    socket_set_reading(socket, socket_backlog(socket) < SOCKET_BACKLOG_LIMIT ? SOCKET_READ
                                                                             : SOCKET_PAUSE_UNTIL_HANGUP);
}

// Spares a large piece the copy into `pending`. Returns what could not be sent yet.
static struct span send_at_once(struct http2_stream *stream, struct span bytes)
{
    if (stream->http2->streams.count > 1)
        socket_expect_bulk(stream->http2->connection->socket);
    stream->fresh = bytes;
    submitted(stream->http2, nghttp2_session_resume_data(stream->http2->nghttp2, stream->id));
    send_frames(stream->http2);
    bytes = stream->fresh;
    stream->fresh = (struct span){0};
    return bytes;
}

static void write_body(struct call *call, struct span bytes)
{
    struct http2_stream *stream = stream_of(call);
    if (is_gone(stream) || stream->bodiless)
        return;
    if (bytes.len >= DATA_FRAME_SIZE / 2 && !stream->http2->connection->ending)
        bytes = send_at_once(stream, bytes);
    buf_consume(&stream->pending, stream->taken);
    stream->taken = 0;
    buf_add(&stream->pending, bytes);
    charge_stream(stream);
    stream->awaits_drain = true;
    submitted(stream->http2, nghttp2_session_resume_data(stream->http2->nghttp2, stream->id));
}

static size_t backlog(const struct call *call)
{
    return stream_of(call)->pending.len - stream_of(call)->taken;
}

static void reset_stream(struct http2_stream *stream, uint32_t code)
{
    stream->stage = RESETTING;
    stream->deadline = loop_now() + STALLED_CALLER_TIMEOUT;
    buf_free(&stream->pending);
    stream->taken = 0;
    charge_stream(stream);
    submit_reset(stream, code);
}

static void end_call(struct call *call, bool whole)
{
    struct http2_stream *stream = stream_of(call);
    stream->reads_body = false;
    if (is_gone(stream))
        return;
    if (!whole) {
        reset_stream(stream, NGHTTP2_INTERNAL_ERROR);
        return;
    }
    stream->stage = FINISHED;
    stream->deadline = loop_now() + STALLED_CALLER_TIMEOUT;
    submitted(stream->http2, nghttp2_session_resume_data(stream->http2->nghttp2, stream->id));
}

// Receiving

static bool takes_body(const struct http2_stream *stream)
{
    const struct request *request = &stream->call.request;
    return stream->stage == RECEIVING ||
           (stream->stage <= CALLING && request->lacks_body && request->refusal.outcome == OUTCOME_OK);
}

// Until now the stream's window has held the caller back.
static void start_reading_body(struct call *call)
{
    struct http2_stream *stream = stream_of(call);
    if (is_gone(stream))
        return;
    stream->reads_body = true;
    stream->deadline = loop_now() + stream->http2->connection->options->request_timeout;
    request_reserve_body(&call->request);
    charge_stream(stream);
    submitted(stream->http2,
              nghttp2_session_consume_stream(stream->http2->nghttp2, stream->id, call->request.body.len));
}

// CVE-2023-44487: a reset costs the caller nothing, whichever side is made to send it. One that ends an
// answer under way is not counted, since that is how a followed log ends. Nor are those of a shared
// connection, where one party's resets would end every party's calls.
static void count_reset(struct http2 *http2, struct rate *rate, double per_second, double burst)
{
    if (connection_is_shared(http2->connection) || rate_take(rate, per_second, burst, loop_now()))
        return;
    log_often("closing an HTTP/2 connection from %s: too many streams were reset",
              http2->connection->peer.ip);
    submitted(http2, nghttp2_session_terminate_session(http2->nghttp2, NGHTTP2_ENHANCE_YOUR_CALM));
}

static int on_frame_begin(nghttp2_session *nghttp2, const nghttp2_frame_hd *frame, void *context)
{
    (void)nghttp2;
    struct http2 *http2 = context;
    if (frame->type == NGHTTP2_RST_STREAM && !find_stream(http2, frame->stream_id))
        count_reset(http2, &http2->stray_resets, STRAY_RESETS_PER_SECOND, STRAY_RESET_BURST);
    http2->continuations = frame->type == NGHTTP2_CONTINUATION ? http2->continuations + 1 : 0;
    return http2->continuations > CONTINUATION_LIMIT ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_headers_begin(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    // HTTP/2 has no tunnels, so nothing pauses a call.
    static const struct call_ops ops = {
        .respond = respond,
        .write = write_body,
        .backlog = backlog,
        .end = end_call,
        .read_body = start_reading_body,
        .assigned = move_memory_use,
        .assign_connection = connection_assign_for_call,
    };
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, frame->hd.stream_id);
    http2->decoded_block_size = 0;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        if (stream && takes_body(stream))
            refuse(&stream->call.request.refusal, OUTCOME_BAD_REQUEST, "trailers are not supported");
        return 0;
    }
    if (!(stream = calloc(1, sizeof *stream)))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    stream->http2 = http2;
    stream->id = frame->hd.stream_id;
    stream->deadline = loop_now() + http2->connection->options->request_timeout;
    stream->call.ops = &ops;
    stream->call.peer = &http2->connection->peer;
    request_reset(&stream->call.request);
    list_append(&http2->streams, &stream->link);
    connection_note_request(http2->connection);
    stream->memory_use.cut = on_cut;
    // The gate pays for a shared connection, but not for what its many users leave unfinished on it.
    const struct connection *connection = http2->connection;
    call_assign(&stream->call,
                connection_is_shared(connection) ? connection->peer.address_party : connection->party);
    return nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream);
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags, void *context)
{
    (void)nghttp2, (void)flags;
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, frame->hd.stream_id);
    http2->decoded_block_size += name_len + value_len + FIELD_OVERHEAD;
    if (http2->decoded_block_size > DECODED_BLOCK_LIMIT)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (!stream || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct request *request = &stream->call.request;
    http2_request_add(request, &stream->fields, (struct span){(const char *)name, name_len},
                      (struct span){(const char *)value, value_len});
    charge_stream(stream);
    return 0;
}

static int on_body(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *bytes, size_t len,
                   void *context)
{
    (void)flags;
    struct http2_stream *stream = find_stream(context, id);
    if (nghttp2_is_fatal(nghttp2_session_consume_connection(nghttp2, len)) ||
        (stream && stream->reads_body && nghttp2_is_fatal(nghttp2_session_consume_stream(nghttp2, id, len))))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (!stream || stream->cut || !takes_body(stream))
        return 0;
    if (!request_add_body(&stream->call.request, (struct span){(const char *)bytes, len}))
        stream->stage = MAX(stream->stage, RECEIVED);
    charge_stream(stream);
    return 0;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2;
    bool of_request = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    struct http2_stream *stream = of_request ? find_stream(context, frame->hd.stream_id) : NULL;
    if (stream && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        stream->has_ended = true;
    if (!stream || stream->stage != RECEIVING)
        return 0;
    struct request *request = &stream->call.request;
    if (frame->hd.type == NGHTTP2_HEADERS)
        http2_request_finish(request, &stream->fields);
    charge_stream(stream);
    request->lacks_body = !stream->has_ended && connection_defers_body(stream->http2->connection, request);
    if (stream->has_ended || request->lacks_body || request->refusal.outcome != OUTCOME_OK)
        stream->stage = RECEIVED;
    return 0;
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_stream *stream =
        frame->hd.type == NGHTTP2_HEADERS ? find_stream(context, frame->hd.stream_id) : NULL;
    if (stream)
        stream->answered = true;
    // The answer is whole, so the rest of the request is of no use (RFC 9113, section 8.1).
    if (frame->hd.type == NGHTTP2_DATA && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(nghttp2, frame->hd.stream_id) == 0)
        submitted(context, nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                                     NGHTTP2_NO_ERROR));
    return 0;
}

static int on_stream_closed(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *context)
{
    (void)nghttp2;
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, id);
    if (!stream)
        return 0;
    stream->closed = true;
    if (code == NGHTTP2_PROTOCOL_ERROR && stream->stage < CALLING)
        refuse(&stream->call.request.refusal, OUTCOME_BAD_REQUEST, "the request is not well-formed HTTP/2");
    if (!stream->answered && !stream->cut && stream->stage != RESETTING)
        count_reset(http2, &http2->early_resets, EARLY_RESETS_PER_SECOND, EARLY_RESET_BURST);
    return 0;
}

// Acting

static void offer_call(struct http2_stream *stream)
{
    stream->stage = CALLING;
    stream->deadline = 0;
    connection_offer(stream->http2->connection, &stream->call);
}

// Tells the call's owner. A request that never had one is still owed its audit event.
static void abandon_stream(struct http2_stream *stream, enum outcome why)
{
    if (stream->stage < CALLING) {
        refuse(&stream->call.request.refusal, why, NULL);
        http2_request_finish(&stream->call.request, &stream->fields);
        offer_call(stream);
    }
    call_report_gone(&stream->call, why);
}

static void free_stream(struct http2_stream *stream)
{
    list_remove(&stream->link);
    memory_use_release(&stream->memory_use);
    call_free(&stream->call);
    buf_free(&stream->pending);
    free(stream);
}

static void settle_stream(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;
    if (stream->closed || stream->cut) {
        // A stream that was cut does not wait for its reset to be sent, which the caller could put off.
        if (!stream->closed)
            nghttp2_session_set_stream_user_data(http2->nghttp2, stream->id, NULL);
        abandon_stream(stream, stream->cut ? OUTCOME_OUT_OF_MEMORY : OUTCOME_CALLER_LEFT);
        http2->idle_deadline = loop_now() + http2->connection->options->idle_timeout;
        free_stream(stream);
    } else if (stream->stage == RECEIVED) {
        offer_call(stream);
    } else if (stream->reads_body &&
               (stream->has_ended || stream->call.request.refusal.outcome != OUTCOME_OK)) {
        stream->reads_body = stream->call.request.lacks_body = false;
        stream->deadline = 0;
        stream->call.events->body(stream->call.owner);
    } else if (stream->call.events && stream->awaits_drain && backlog(&stream->call) == 0) {
        stream->awaits_drain = false;
        stream->call.events->drained(stream->call.owner);
    }
}

static void settle_streams(struct http2 *http2)
{
    LIST_EACH (link, &http2->streams)
        settle_stream(CONTAINER_OF(link, struct http2_stream, link));
}

static void set_deadline(struct http2 *http2)
{
    int64_t soonest = http2->streams.count == 0 ? http2->idle_deadline : INT64_MAX;
    LIST_EACH (link, &http2->streams) {
        const struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        if (stream->stage != CALLING || stream->reads_body)
            soonest = MIN(soonest, stream->deadline);
    }
    if (soonest == INT64_MAX)
        timer_stop(http2->connection->deadline);
    else
        timer_start(http2->connection->deadline, soonest - loop_now());
}

static bool charge_http2(struct http2 *http2)
{
    return connection_charge(http2->connection, sizeof *http2 + http2->nghttp2_bytes);
}

static void end_calls(void *context, enum outcome why)
{
    struct http2 *http2 = context;
    LIST_EACH (link, &http2->streams) {
        struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        stream->closed = true;
        abandon_stream(stream, why);
        if (http2->connection->ending)
            memory_use_release(
                &stream->memory_use); // it is as good as freed, and others need not be cut for it
    }
}

// Only when nghttp2 will call back no more.
static void free_streams(struct http2 *http2)
{
    LIST_EACH (link, &http2->streams)
        free_stream(CONTAINER_OF(link, struct http2_stream, link));
}

static bool is_over(const struct http2 *http2)
{
    return !nghttp2_session_want_read(http2->nghttp2) && !nghttp2_session_want_write(http2->nghttp2);
}

static void pump(struct task *task)
{
    struct http2 *http2 = CONTAINER_OF(task, struct http2, pump);
    struct connection *connection = http2->connection;
    if (connection->ending)
        return;
    send_frames(http2);
    if (http2->failed) {
        connection_close(connection, OUTCOME_CALLER_LEFT);
    } else if (is_over(http2)) {
        end_calls(http2, OUTCOME_CALLER_LEFT);
        free_streams(http2); // now, since no pump would free one that the budget cut while it lingers
        connection_end(connection, http2->drained_streams ? LINGER_LONG : LINGER_BRIEFLY);
    } else {
        settle_streams(http2);
        set_deadline(http2);
        if (nghttp2_session_want_write(http2->nghttp2) && socket_backlog(connection->socket) == 0)
            send_frames(http2);
        charge_http2(http2);
    }
}

static void on_data(void *context, struct span bytes)
{
    struct http2 *http2 = context;
    if (http2->failed ||
        nghttp2_session_mem_recv(http2->nghttp2, (const uint8_t *)bytes.ptr, bytes.len) < 0) {
        connection_close(http2->connection, OUTCOME_CALLER_LEFT);
        return;
    }
    loop_defer(&http2->pump);
    // Here and not in the pump, so that the work which the requests cause is done in their party's turn.
    if (charge_http2(http2) && nghttp2_session_want_read(http2->nghttp2))
        settle_streams(http2);
}

static void on_sent(void *context)
{
    struct http2 *http2 = context;
    loop_defer(&http2->pump);
}

static void on_drain(void *context)
{
    struct http2 *http2 = context;
    if (http2->failed)
        return;
    http2->drained_streams = http2->streams.count > 0;
    int32_t last = nghttp2_session_get_last_proc_stream_id(http2->nghttp2);
    submitted(http2,
              nghttp2_submit_goaway(http2->nghttp2, NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, NULL, 0));
}

static void on_deadline(void *context)
{
    struct http2 *http2 = context;
    bool stuck = http2->streams.count == 0;
    if (stuck) {
        on_drain(http2);
        send_frames(http2);
    }
    LIST_EACH (link, &http2->streams) {
        struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        if (stream->deadline == 0 || stream->deadline > loop_now() || stream->closed)
            continue;
        if (stream->stage == RECEIVING || stream->reads_body) {
            request_refuse_late(&stream->call.request);
            stream->stage = MAX(stream->stage, RECEIVED);
        }
        // An unfinished header block holds up the whole connection, and so does a reset that cannot be sent.
        stuck |= !stream->fields.finished || stream->stage == RESETTING;
        if (stream->stage == FINISHED)
            reset_stream(stream, NGHTTP2_CANCEL);
    }
    if (stuck)
        connection_close(http2->connection, OUTCOME_CALLER_STALLED);
    else
        loop_defer(&http2->pump);
}

static void free_http2(void *context)
{
    struct http2 *http2 = context;
    task_cancel(&http2->pump);
    nghttp2_session_del(http2->nghttp2);
    free_streams(http2);
    free(http2);
}

static bool start_nghttp2(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    nghttp2_session *nghttp2 = NULL;
    nghttp2_mem allocator = http2_allocator(&http2->nghttp2_bytes);
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0) {
        nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begin);
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begin);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_stream_reset_rate_limit(option, UINT32_MAX, UINT32_MAX); // see count_reset
        nghttp2_option_set_no_closed_streams(option, 1);
        nghttp2_option_set_no_auto_window_update(option, http2->connection->options->defers_large_bodies);
        if (nghttp2_session_server_new3(&nghttp2, callbacks, http2, option, &allocator) == 0)
            http2->nghttp2 = nghttp2;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);

    // A stream's window is wider than the largest body, so that a larger one is refused instead of stuck.
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)http2->connection->options->http2_max_streams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 2 * REQUEST_BODY_LIMIT},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP2_FIELD_LIMIT},
    };
    return http2->nghttp2 &&
           nghttp2_submit_settings(nghttp2, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(nghttp2, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) == 0;
}

static void *open_http2(struct connection *connection)
{
    struct http2 *http2 = malloc(sizeof *http2);
    if (!http2)
        return NULL;
    *http2 = (struct http2){
        .connection = connection,
        .idle_deadline = loop_now() + connection->options->request_timeout,
        .pump.run = pump,
    };
    if (!start_nghttp2(http2)) {
        free_http2(http2);
        return NULL;
    }
    loop_defer(&http2->pump);
    return http2;
}

const struct protocol http2_protocol = {open_http2, on_data,   on_sent,   on_deadline,
                                        on_drain,   end_calls, free_http2};
