//   State     Next      When
//   READING   CALLING   the request is whole, or refused
//   CALLING   TUNNEL    the answer is 101
//   CALLING   FLUSHING  the call ends; so does a TUNNEL
//   FLUSHING  READING   the answer has left, unless the connection ends with it
#include "gate/listen/http1_server.h"

#include "lib/http/http1_parser.h"
#include "lib/net/party_turn.h"

#include <stdlib.h>

// With this much sent ahead of its turn, a caller is not read.
#define HELD_INPUT_LIMIT (32 * KIB)

enum state {
    READING,
    CALLING,
    FLUSHING,
    TUNNEL,
};

struct session {
    struct connection *connection;
    enum state state;
    struct http1_parser parser;
    struct buf held; // what the caller sent ahead of its turn
    bool keep_alive, chunked, bodiless, paused;
    enum outcome cut; // why the connection must close without finishing the answer, or OUTCOME_OK
    struct task advance;
    struct turn read_held;
    struct call call;
};

static struct session *session_of(const struct call *call)
{
    return CONTAINER_OF(call, struct session, call);
}

static bool charge(struct session *session)
{
    const struct request *request = &session->call.request;
    return connection_charge(session->connection,
                             sizeof *session + request_memory(request) + session->held.capacity);
}

static void lend_connection(struct call *call)
{
    connection_lend(session_of(call)->connection, call->party);
}

static void send_bytes(struct session *session, struct span bytes)
{
    if (session->connection->stream)
        stream_write(session->connection->stream, bytes);
}

static void send_header(struct session *session, enum header_id id, struct span value)
{
    send_bytes(session, header_types[id].name);
    send_bytes(session, SPAN(": "));
    send_bytes(session, value);
    send_bytes(session, SPAN("\r\n"));
}

// Writes `value` so that it ends where `digits` does.
static struct span format_number(char digits[20], uint64_t value, unsigned base)
{
    size_t first = 20;
    do
        digits[--first] = "0123456789abcdef"[value % base];
    while ((value /= base) > 0);
    return (struct span){digits + first, 20 - first};
}

static struct span reason_phrase(int status)
{
    switch (status) {
    case 101:
        return SPAN("Switching Protocols");
    case 200:
        return SPAN("OK");
    default:
        break;
    }
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (outcomes[outcome].status == status)
            return span_of(outcomes[outcome].title);
    return SPAN("Status");
}

// HTTP/1.0 has no chunks, so a body of unknown length ends with the connection. Only a reset can then show
// that it was cut short, and a Unix socket has none.
static bool prepare_to_end_by_closing(struct session *session)
{
    struct stream *stream = session->connection->stream;
    if (!stream || stream_reset_unless_ended(stream))
        return true;
    send_bytes(
        session,
        SPAN(
            "HTTP/1.1 505 HTTP Version Not Supported\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
            "On a Unix socket, an answer of unknown length needs HTTP/1.1\n"));
    session->bodiless = true;
    session->cut = OUTCOME_BAD_REQUEST;
    loop_defer(&session->advance);
    return false;
}

static int respond(struct call *call, const struct head *response)
{
    struct session *session = session_of(call);
    char digits[20];
    session->keep_alive &= !session->connection->draining;
    session->bodiless =
        response->status != 101 && (request_is_head(&call->request) || !status_has_body(response->status));
    bool unsized =
        status_has_body(response->status) && !session->bodiless && response->length == LENGTH_UNKNOWN;
    session->chunked = unsized && !call->request.head.is_http10;
    if (unsized && !session->chunked && !prepare_to_end_by_closing(session))
        return 505;

    send_bytes(session, SPAN("HTTP/1.1 "));
    send_bytes(session, format_number(digits, (uint64_t)response->status, 10));
    send_bytes(session, SPAN(" "));
    send_bytes(session, reason_phrase(response->status));
    send_bytes(session, SPAN("\r\n"));
    for (size_t i = 0; i < response->count; i++)
        send_header(session, response->headers[i].id, response->headers[i].value);
    if (session->chunked)
        send_header(session, HEADER_TRANSFER_ENCODING, SPAN("chunked"));
    else if (status_has_body(response->status) && response->length != LENGTH_UNKNOWN)
        send_header(session, HEADER_CONTENT_LENGTH, format_number(digits, (uint64_t)response->length, 10));

    if (response->status == 101) {
        send_header(session, HEADER_CONNECTION, SPAN("Upgrade"));
        session->state = TUNNEL;
        connection_become_tunnel(session->connection);
        session->keep_alive = false;
        loop_defer(&session->advance);
    } else if (!session->keep_alive) {
        send_header(session, HEADER_CONNECTION, SPAN("close"));
    }
    send_bytes(session, SPAN("\r\n"));
    return response->status;
}

static void write_body(struct call *call, struct span bytes)
{
    struct session *session = session_of(call);
    char digits[20];
    if (bytes.len == 0 || session->bodiless)
        return;
    if (session->chunked) {
        send_bytes(session, format_number(digits, bytes.len, 16));
        send_bytes(session, SPAN("\r\n"));
    }
    send_bytes(session, bytes);
    if (session->chunked)
        send_bytes(session, SPAN("\r\n"));
}

static size_t backlog(const struct call *call)
{
    const struct stream *stream = session_of(call)->connection->stream;
    return stream ? stream_backlog(stream) : 0;
}

static bool is_delivered(const struct call *call)
{
    const struct stream *stream = session_of(call)->connection->stream;
    return stream && stream_is_delivered(stream);
}

static void pause_tunnel(struct call *call, bool paused)
{
    struct session *session = session_of(call);
    session->paused = paused;
    if (session->connection->stream)
        stream_set_reading(session->connection->stream, paused ? STREAM_PAUSE : STREAM_READ);
}

static void end_call(struct call *call, bool whole)
{
    struct session *session = session_of(call);
    struct connection *connection = session->connection;
    enum lingering linger = session->state == TUNNEL || session->held.len > 0 ? LINGER_LONG : LINGER_NOT;
    if (call->request.refusal.outcome != OUTCOME_OK)
        linger = LINGER_BRIEFLY;
    if (connection->ending)
        return;
    if (whole && session->chunked)
        send_bytes(session, SPAN("0\r\n\r\n"));
    session->state = FLUSHING;
    if (!whole)
        session->cut = OUTCOME_CALLER_LEFT;
    if (whole && (!session->keep_alive || connection->draining))
        connection_end(connection, linger);
    else
        loop_defer(&session->advance);
}

static bool take_body(void *context, struct span bytes)
{
    return request_add_body(context, bytes);
}

static void start_request(struct session *session)
{
    struct request *request = &session->call.request;
    request_reset(request);
    connection_note_request(session->connection);
    connection_take_back(session->connection);
    charge(session);
    http1_parser_start(&session->parser, &(struct http1_message){
                                             .type = HTTP_REQUEST,
                                             .head = &request->head,
                                             .text = &request->text,
                                             .refusal = &request->refusal,
                                             .body = take_body,
                                             .context = request,
                                         });
    session->state = READING;
    session->chunked = session->bodiless = false;
}

static void offer_call(struct session *session)
{
    // After a refusal, nobody knows where the next request would begin.
    session->keep_alive =
        session->call.request.refusal.outcome == OUTCOME_OK && http1_keeps_alive(&session->parser);
    session->state = CALLING;
    timer_stop(session->connection->deadline);
    party_unref(session->call.party);
    session->call.party = party_ref(session->connection->party);
    connection_offer(session->connection, &session->call);
}

static bool has_begun(const struct session *session)
{
    return session->state == READING && session->call.request.text.len > 0;
}

static bool hold(struct session *session, struct span bytes)
{
    buf_add(&session->held, bytes);
    if (session->held.failed || !charge(session))
        connection_close(session->connection, OUTCOME_OUT_OF_MEMORY);
    else if (session->held.len > HELD_INPUT_LIMIT)
        stream_set_reading(session->connection->stream, STREAM_PAUSE_UNTIL_HANGUP);
    return session->connection->stream != NULL;
}

static void read_request(struct session *session, struct span input)
{
    struct request *request = &session->call.request;
    bool had_begun = has_begun(session);
    enum http1_step step = http1_parse(&session->parser, &input);
    if (step == HTTP1_HEAD) {
        step = request_validate(request) ? http1_parse(&session->parser, &input) : HTTP1_ERROR;
        if (step == HTTP1_MORE && !request->head.is_http10 &&
            head_lists(&request->head, HEADER_EXPECT, SPAN("100-continue")))
            send_bytes(session, SPAN("HTTP/1.1 100 Continue\r\n\r\n"));
    }
    if (step == HTTP1_MORE && !had_begun)
        timer_start(session->connection->deadline, session->connection->options->request_timeout);
    if (step == HTTP1_MORE)
        charge(session);
    else if (hold(session, input))
        offer_call(session);
}

static void take_input(struct session *session, struct span bytes)
{
    if (session->state == READING)
        read_request(session, bytes);
    else if (session->state == TUNNEL && session->call.events)
        session->call.events->data(session->call.owner, bytes);
    else
        hold(session, bytes);
}

static void on_data(void *context, struct span bytes)
{
    struct session *session = context;
    if (session->held.len > 0)
        hold(session, bytes);
    else
        take_input(session, bytes);
}

static void read_held(struct turn *turn)
{
    struct session *session = CONTAINER_OF(turn, struct session, read_held);
    if (session->connection->ending)
        return;
    AUTO_BUF struct buf held = session->held;
    session->held = (struct buf){.secret = true};
    if (!session->paused)
        stream_set_reading(session->connection->stream, STREAM_READ);
    if (held.len > 0)
        take_input(session, buf_span(&held));
}

// Moves on from an answer that has ended, or into a tunnel that has opened.
static void advance(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, advance);
    struct connection *connection = session->connection;
    if (connection->ending)
        return;
    if (session->cut != OUTCOME_OK) {
        connection_close(connection, session->cut);
        return;
    }
    if (session->state != FLUSHING && session->state != TUNNEL)
        return;
    if (session->state == FLUSHING && stream_backlog(connection->stream) > 0) {
        timer_start(connection->deadline, STALLED_CALLER_TIMEOUT);
        return;
    }
    if (session->state == FLUSHING && connection->draining) {
        connection_end(connection, session->held.len > 0 ? LINGER_BRIEFLY : LINGER_NOT);
        return;
    }
    if (session->state == FLUSHING) {
        start_request(session);
        timer_start(connection->deadline, connection->options->idle_timeout);
    }
    // A request that was sent ahead takes a turn, as if it had been read just now.
    if (session->held.len > 0)
        turn_queue(&session->read_held, session->state == TUNNEL ? session->call.party : connection->party);
}

static void on_sent(void *context)
{
    struct session *session = context;
    if (session->state == FLUSHING)
        loop_defer(&session->advance);
    else if (session->call.events && stream_backlog(session->connection->stream) == 0)
        session->call.events->drained(session->call.owner);
}

static void on_deadline(void *context)
{
    struct session *session = context;
    if (has_begun(session)) {
        request_refuse_late(&session->call.request);
        offer_call(session);
    } else if (session->state == READING) {
        connection_end(session->connection, LINGER_NOT);
    } else {
        connection_close(session->connection, OUTCOME_CALLER_STALLED);
    }
}

static void on_drain(void *context)
{
    struct session *session = context;
    if (session->state == READING && !has_begun(session))
        connection_end(session->connection, session->held.len > 0 ? LINGER_BRIEFLY : LINGER_NOT);
}

static void on_closed(void *context, enum outcome why)
{
    struct session *session = context;
    session->keep_alive = false;
    if (has_begun(session) && session->parser.in_body) {
        // Its head was read, so it is owed an audit event.
        refuse(&session->call.request.refusal, why, NULL);
        offer_call(session);
    }
    call_report_gone(&session->call, why);
}

static void *open_session(struct connection *connection)
{
    static const struct call_ops ops = {
        respond,     write_body, backlog, pause_tunnel, end_call, lend_connection, connection_assign_for_call,
        is_delivered};
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->connection = connection;
    session->held.secret = true;
    session->advance.run = advance;
    session->read_held.run = read_held;
    session->call.ops = &ops;
    session->call.peer = &connection->peer;
    start_request(session);
    return session;
}

static void free_session(void *context)
{
    struct session *session = context;
    task_cancel(&session->advance);
    turn_cancel(&session->read_held);
    call_free(&session->call);
    buf_free(&session->held);
    free(session);
}

const struct protocol http1_protocol = {open_session, on_data,   on_sent,     on_deadline,
                                        on_drain,     on_closed, free_session};
