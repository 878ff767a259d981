//   State     Next      When
//   READING   CALLING   the request is whole, or refused, or lacks only a large body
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

struct http1 {
    struct connection *connection;
    enum state state;
    struct http1_parser parser;
    struct buf held; // what the caller sent ahead of its turn
    bool keep_alive, chunked, bodiless, paused;
    bool reads_body;  // of a call that was offered without it
    enum outcome cut; // why the connection must close without finishing the answer, or OUTCOME_OK
    struct task advance;
    struct turn read_held;
    struct call call;
};

static struct http1 *http1_of(const struct call *call)
{
    return CONTAINER_OF(call, struct http1, call);
}

static bool charge(struct http1 *http1)
{
    const struct request *request = &http1->call.request;
    return connection_charge(http1->connection,
                             sizeof *http1 + request_memory(request) + http1->held.capacity);
}

static void lend_connection(struct call *call)
{
    connection_lend(http1_of(call)->connection, call->party);
}

static void send_bytes(struct http1 *http1, struct span bytes)
{
    if (http1->connection->socket)
        socket_write(http1->connection->socket, bytes);
}

static void send_header(struct http1 *http1, enum header_id id, struct span value)
{
    send_bytes(http1, header_types[id].name);
    send_bytes(http1, SPAN(": "));
    send_bytes(http1, value);
    send_bytes(http1, SPAN("\r\n"));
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
static bool prepare_to_end_by_closing(struct http1 *http1)
{
    struct socket *socket = http1->connection->socket;
    if (!socket || socket_reset_unless_ended(socket))
        return true;
    send_bytes(
        http1,
        SPAN(
            "HTTP/1.1 505 HTTP Version Not Supported\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
            "On a Unix socket, an answer of unknown length needs HTTP/1.1\n"));
    http1->bodiless = true;
    http1->cut = OUTCOME_BAD_REQUEST;
    loop_defer(&http1->advance);
    return false;
}

static int respond(struct call *call, const struct head *response)
{
    struct http1 *http1 = http1_of(call);
    char digits[20];
    http1->keep_alive &= !http1->connection->draining && !call->request.lacks_body;
    http1->bodiless =
        response->status != 101 && (request_is_head(&call->request) || !status_has_body(response->status));
    bool unsized =
        status_has_body(response->status) && !http1->bodiless && response->length == LENGTH_UNKNOWN;
    http1->chunked = unsized && !call->request.head.is_http10;
    if (unsized && !http1->chunked && !prepare_to_end_by_closing(http1))
        return 505;

    send_bytes(http1, SPAN("HTTP/1.1 "));
    send_bytes(http1, format_number(digits, (uint64_t)response->status, 10));
    send_bytes(http1, SPAN(" "));
    send_bytes(http1, reason_phrase(response->status));
    send_bytes(http1, SPAN("\r\n"));
    for (size_t i = 0; i < response->count; i++)
        send_header(http1, response->headers[i].id, response->headers[i].value);
    if (http1->chunked)
        send_header(http1, HEADER_TRANSFER_ENCODING, SPAN("chunked"));
    else if (status_has_body(response->status) && response->length != LENGTH_UNKNOWN)
        send_header(http1, HEADER_CONTENT_LENGTH, format_number(digits, (uint64_t)response->length, 10));

    if (response->status == 101) {
        send_header(http1, HEADER_CONNECTION, SPAN("Upgrade"));
        http1->state = TUNNEL;
        connection_become_tunnel(http1->connection);
        http1->keep_alive = false;
        loop_defer(&http1->advance);
    } else if (!http1->keep_alive) {
        send_header(http1, HEADER_CONNECTION, SPAN("close"));
    }
    send_bytes(http1, SPAN("\r\n"));
    return response->status;
}

static void write_body(struct call *call, struct span bytes)
{
    struct http1 *http1 = http1_of(call);
    char digits[20];
    if (bytes.len == 0 || http1->bodiless)
        return;
    if (http1->chunked) {
        send_bytes(http1, format_number(digits, bytes.len, 16));
        send_bytes(http1, SPAN("\r\n"));
    }
    send_bytes(http1, bytes);
    if (http1->chunked)
        send_bytes(http1, SPAN("\r\n"));
}

static size_t backlog(const struct call *call)
{
    const struct socket *socket = http1_of(call)->connection->socket;
    return socket ? socket_backlog(socket) : 0;
}

static bool is_delivered(const struct call *call)
{
    const struct socket *socket = http1_of(call)->connection->socket;
    return socket && socket_is_delivered(socket);
}

static void pause_tunnel(struct call *call, bool paused)
{
    struct http1 *http1 = http1_of(call);
    http1->paused = paused;
    if (http1->connection->socket)
        socket_set_reading(http1->connection->socket, paused ? SOCKET_PAUSE : SOCKET_READ);
}

static void end_call(struct call *call, bool whole)
{
    struct http1 *http1 = http1_of(call);
    struct connection *connection = http1->connection;
    enum lingering linger = http1->state == TUNNEL || http1->held.len > 0 ? LINGER_LONG : LINGER_NOT;
    http1->reads_body = false;
    if (call->request.refusal.outcome != OUTCOME_OK || call->request.lacks_body)
        linger = LINGER_BRIEFLY;
    if (connection->ending)
        return;
    if (whole && http1->chunked)
        send_bytes(http1, SPAN("0\r\n\r\n"));
    http1->state = FLUSHING;
    if (!whole)
        http1->cut = OUTCOME_CALLER_LEFT;
    if (whole && (!http1->keep_alive || connection->draining))
        connection_end(connection, linger);
    else
        loop_defer(&http1->advance);
}

static bool take_body(void *context, struct span bytes)
{
    return request_add_body(context, bytes);
}

static void start_request(struct http1 *http1)
{
    struct request *request = &http1->call.request;
    request_reset(request);
    connection_note_request(http1->connection);
    connection_take_back(http1->connection);
    charge(http1);
    http1_parser_start(&http1->parser, &(struct http1_message){
                                           .type = HTTP_REQUEST,
                                           .head = &request->head,
                                           .text = &request->text,
                                           .refusal = &request->refusal,
                                           .body = take_body,
                                           .context = request,
                                       });
    http1->state = READING;
    http1->chunked = http1->bodiless = false;
}

static void offer_call(struct http1 *http1)
{
    // After a refusal, nobody knows where the next request would begin.
    http1->keep_alive =
        http1->call.request.refusal.outcome == OUTCOME_OK && http1_keeps_alive(&http1->parser);
    http1->state = CALLING;
    timer_stop(http1->connection->deadline);
    party_unref(http1->call.party);
    http1->call.party = party_ref(http1->connection->party);
    connection_offer(http1->connection, &http1->call);
}

static bool has_begun(const struct http1 *http1)
{
    return http1->state == READING && http1->call.request.text.len > 0;
}

static bool hold(struct http1 *http1, struct span bytes)
{
    buf_add(&http1->held, bytes);
    if (http1->held.failed || !charge(http1))
        connection_close(http1->connection, OUTCOME_OUT_OF_MEMORY);
    else if (http1->held.len > HELD_INPUT_LIMIT)
        socket_set_reading(http1->connection->socket, SOCKET_PAUSE_UNTIL_HANGUP);
    return http1->connection->socket != NULL;
}

static void read_request(struct http1 *http1, struct span input)
{
    struct request *request = &http1->call.request;
    bool had_begun = has_begun(http1);
    enum http1_step step = http1_parse(&http1->parser, &input);
    if (step == HTTP1_HEAD) {
        step = request_validate(request) ? http1_parse(&http1->parser, &input) : HTTP1_ERROR;
        if (step == HTTP1_MORE && !request->head.is_http10 &&
            head_lists(&request->head, HEADER_EXPECT, SPAN("100-continue")))
            send_bytes(http1, SPAN("HTTP/1.1 100 Continue\r\n\r\n"));
    }
    request->lacks_body =
        step == HTTP1_MORE && http1->parser.in_body && connection_defers_body(http1->connection, request);
    if (step == HTTP1_MORE && !had_begun)
        timer_start(http1->connection->deadline, http1->connection->options->request_timeout);
    if (step == HTTP1_MORE && !request->lacks_body)
        charge(http1);
    else if (hold(http1, input))
        offer_call(http1);
}

static void start_reading_body(struct call *call)
{
    struct http1 *http1 = http1_of(call);
    http1->reads_body = true;
    request_reserve_body(&call->request);
    if (http1->connection->ending)
        return;
    charge(http1);
    timer_start(http1->connection->deadline, http1->connection->options->request_timeout);
    loop_defer(&http1->advance);
}

static void end_reading_body(struct http1 *http1)
{
    struct call *call = &http1->call;
    http1->reads_body = false;
    timer_stop(http1->connection->deadline);
    call->request.lacks_body = call->request.refusal.outcome != OUTCOME_OK;
    if (call->events)
        call->events->body(call->owner);
}

static void read_body(struct http1 *http1, struct span input)
{
    if (http1_parse(&http1->parser, &input) == HTTP1_MORE)
        charge(http1);
    else if (hold(http1, input))
        end_reading_body(http1);
}

static void take_input(struct http1 *http1, struct span bytes)
{
    if (http1->state == READING)
        read_request(http1, bytes);
    else if (http1->reads_body)
        read_body(http1, bytes);
    else if (http1->state == TUNNEL && http1->call.events)
        http1->call.events->data(http1->call.owner, bytes);
    else
        hold(http1, bytes);
}

static void on_data(void *context, struct span bytes)
{
    struct http1 *http1 = context;
    if (http1->held.len > 0)
        hold(http1, bytes);
    else
        take_input(http1, bytes);
}

static void read_held(struct turn *turn)
{
    struct http1 *http1 = CONTAINER_OF(turn, struct http1, read_held);
    if (http1->connection->ending)
        return;
    AUTO_BUF struct buf held = http1->held;
    http1->held = (struct buf){.secret = true};
    if (!http1->paused)
        socket_set_reading(http1->connection->socket, SOCKET_READ);
    if (held.len > 0)
        take_input(http1, buf_span(&held));
}

// Moves on from an answer that has ended, into a tunnel that has opened, or to a body that is wanted.
static void advance(struct task *task)
{
    struct http1 *http1 = CONTAINER_OF(task, struct http1, advance);
    struct connection *connection = http1->connection;
    if (connection->ending)
        return;
    if (http1->cut != OUTCOME_OK) {
        connection_close(connection, http1->cut);
        return;
    }
    if (http1->state != FLUSHING && http1->state != TUNNEL && !http1->reads_body)
        return;
    if (http1->state == FLUSHING && socket_backlog(connection->socket) > 0) {
        timer_start(connection->deadline, STALLED_CALLER_TIMEOUT);
        return;
    }
    if (http1->state == FLUSHING && connection->draining) {
        connection_end(connection, http1->held.len > 0 ? LINGER_BRIEFLY : LINGER_NOT);
        return;
    }
    if (http1->state == FLUSHING) {
        start_request(http1);
        timer_start(connection->deadline, connection->options->idle_timeout);
    }
    // A request that was sent ahead takes a turn, as if it had been read just now.
    if (http1->held.len > 0)
        turn_queue(&http1->read_held, http1->state == READING ? connection->party : http1->call.party);
}

static void on_sent(void *context)
{
    struct http1 *http1 = context;
    if (http1->state == FLUSHING)
        loop_defer(&http1->advance);
    else if (http1->call.events && socket_backlog(http1->connection->socket) == 0)
        http1->call.events->drained(http1->call.owner);
}

static void on_deadline(void *context)
{
    struct http1 *http1 = context;
    if (has_begun(http1)) {
        request_refuse_late(&http1->call.request);
        offer_call(http1);
    } else if (http1->reads_body) {
        request_refuse_late(&http1->call.request);
        end_reading_body(http1);
    } else if (http1->state == READING) {
        connection_end(http1->connection, LINGER_NOT);
    } else {
        connection_close(http1->connection, OUTCOME_CALLER_STALLED);
    }
}

static void on_drain(void *context)
{
    struct http1 *http1 = context;
    if (http1->state == READING && !has_begun(http1))
        connection_end(http1->connection, http1->held.len > 0 ? LINGER_BRIEFLY : LINGER_NOT);
}

static void on_closed(void *context, enum outcome why)
{
    struct http1 *http1 = context;
    http1->keep_alive = false;
    if (has_begun(http1) && http1->parser.in_body) {
        // Its head was read, so it is owed an audit event.
        refuse(&http1->call.request.refusal, why, NULL);
        offer_call(http1);
    }
    call_report_gone(&http1->call, why);
}

static void *open_http1(struct connection *connection)
{
    static const struct call_ops ops = {respond,
                                        write_body,
                                        backlog,
                                        pause_tunnel,
                                        end_call,
                                        lend_connection,
                                        connection_assign_for_call,
                                        is_delivered,
                                        start_reading_body};
    struct http1 *http1 = calloc(1, sizeof *http1);
    if (!http1)
        return NULL;
    http1->connection = connection;
    http1->held.secret = true;
    http1->advance.run = advance;
    http1->read_held.run = read_held;
    http1->call.ops = &ops;
    http1->call.peer = &connection->peer;
    start_request(http1);
    return http1;
}

static void free_http1(void *context)
{
    struct http1 *http1 = context;
    task_cancel(&http1->advance);
    turn_cancel(&http1->read_held);
    call_free(&http1->call);
    buf_free(&http1->held);
    free(http1);
}

const struct protocol http1_protocol = {open_http1, on_data,   on_sent,   on_deadline,
                                        on_drain,   on_closed, free_http1};
