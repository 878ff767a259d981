#include "lib/http/fetch.h"

#define INTERIM_ANSWER_LIMIT 8
// A larger body leaves piece by piece, so that it is not held twice.
#define BODY_PIECE_SIZE (128 * KIB)

// A head is parsed and handed on in one go, so all fetches share this one.
static struct head answer_head;

static const struct socket_events channel_events;

// Ending

// Returns the channel, which the caller gives back to the pool.
static struct channel *detach(struct fetch *fetch)
{
    struct channel *channel = fetch->channel;
    fetch->channel = NULL;
    fetch->stage = FETCH_OVER;
    return channel;
}

void fetch_cancel(struct fetch *fetch)
{
    task_cancel(&fetch->report_failure);
    buf_free(&fetch->problem);
    if (fetch->channel)
        channel_close(detach(fetch));
}

static void report_failure(struct task *task)
{
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, report_failure);
    AUTO_BUF struct buf problem = fetch->problem;
    fetch->problem = (struct buf){0};
    fetch->events->failed(fetch->owner, fetch->failure,
                          problem.failed ? "out of memory" : buf_string(&problem));
}

static void fail_fetch(struct fetch *fetch, enum failure failure, const char *what, const char *why)
{
    // A server that refuses our certificate seldom says why, and under TLS 1.3 it may just close.
    bool maybe_refused =
        fetch->stage != FETCH_ANSWERING && (failure == FAILURE_TLS || failure == FAILURE_CONNECTION);
    const char *ours =
        maybe_refused && fetch->remote->tls ? tls_client_certificate_problem(fetch->remote->tls) : NULL;
    struct buf problem = {0};
    buf_printf(&problem, "%s: %s%s%s", what, why ? why : "out of memory", ours ? "; " : "", ours ? ours : "");
    fetch_cancel(fetch);
    fetch->failure = failure;
    fetch->problem = problem;
    loop_defer(&fetch->report_failure);
}

static void finish(struct fetch *fetch, bool nothing_follows)
{
    struct channel *channel = detach(fetch);
    // CVE-2018-1002105: a connection that refused an upgrade is in no known state.
    if (nothing_follows && fetch->upgrade.len == 0 && channel->generation == fetch->remote->generation &&
        fetch->body_sent == fetch->body.len && http1_keeps_alive(&channel->parser) &&
        socket_backlog(channel->socket) == 0)
        channel_keep(channel);
    else
        channel_close(channel);
    fetch->events->end(fetch->owner);
}

// Asking

static void name_destination(struct channel *channel, const struct fetch *fetch)
{
    const struct remote *remote = fetch->remote;
    // A reload may change the remote's names in mid-handshake; send_request then dials again.
    const char *node = fetch->node ? channel->place.name : remote->node_name;
    channel->names = (struct tls_names){
        .host = remote->server_name[0] ? remote->server_name : channel->place.host,
        .node = node[0] ? node : NULL,
        .require_node = fetch->node != NULL,
    };
    channel->generation = remote->generation;
}

// Closes any connection that the fetch has, and makes a new one.
static void dial(struct fetch *fetch)
{
    struct remote *remote = fetch->remote;
    const struct fetch_node *node = fetch->node;
    const struct destination place = node ? (struct destination){node->name, node->host, node->port}
                                          : (struct destination){"", remote->url.host, remote->url.port};
    fetch_cancel(fetch);
    if (!(fetch->channel = channel_new(&remote->pool, place, &channel_events, fetch, fetch->party))) {
        fail_fetch(fetch, FAILURE_OUT_OF_MEMORY, "cannot connect", NULL);
        return;
    }
    fetch->stage = FETCH_DIALLING;
    name_destination(fetch->channel, fetch);
    channel_dial(fetch->channel, remote->url.socket_path, remote->tls);
}

static bool take_body(void *context, struct span bytes)
{
    struct channel *channel = context;
    struct fetch *fetch = channel->user;
    fetch->events->data(fetch->owner, bytes);
    return channel->user != NULL;
}

static void expect_answer(struct fetch *fetch)
{
    struct channel *channel = fetch->channel;
    channel->refusal = (struct refusal){0};
    http1_parser_start(&channel->parser, &(struct http1_message){
                                             .type = HTTP_RESPONSE,
                                             .answers_head = span_is(fetch->method, "HEAD"),
                                             .head = &answer_head,
                                             .text = &channel->head_text,
                                             .refusal = &channel->refusal,
                                             .body = take_body,
                                             .context = channel,
                                         });
}

static void write_request_head(struct buf *out, const struct fetch *fetch)
{
    const struct destination *place = &fetch->channel->place;
    bool ipv6 = strchr(place->host, ':') != NULL;
    buf_add(out, fetch->method);
    buf_add_char(out, ' ');
    buf_add(out, fetch->target);
    buf_add_text(out, ipv6 ? " HTTP/1.1\r\nHost: [" : " HTTP/1.1\r\nHost: ");
    buf_add_text(out, place->host);
    buf_add_text(out, ipv6 ? "]" : "");
    if (place->port != 0) {
        buf_add_char(out, ':');
        buf_add_uint(out, place->port);
    }
    buf_add_text(out, "\r\n");
    const struct remote *remote = fetch->remote;
    struct span token = buf_span(remote->issued_token ? remote->issued_token : &remote->token);
    if (token.len > 0) {
        buf_add_text(out, "Authorization: Bearer ");
        buf_add(out, token);
        buf_add_text(out, "\r\n");
    }
    buf_add(out, fetch->headers);
    if (fetch->upgrade.len > 0) {
        header_write(out, HEADER_CONNECTION, SPAN("Upgrade"));
        header_write(out, HEADER_UPGRADE, fetch->upgrade);
    }
    if (fetch->body.len > 0 || !(span_is(fetch->method, "GET") || span_is(fetch->method, "HEAD"))) {
        buf_add_text(out, "Content-Length: ");
        buf_add_uint(out, fetch->body.len);
        buf_add_text(out, "\r\n");
    }
    buf_add_text(out, "\r\n");
}

static void send_piece_of_body(struct fetch *fetch)
{
    struct span piece = span_head(span_skip(fetch->body, fetch->body_sent), BODY_PIECE_SIZE);
    fetch->body_sent += piece.len;
    socket_write(fetch->channel->socket, piece);
}

static void send_request(void *user)
{
    static struct buf head = {.secret = true};
    struct fetch *fetch = user;
    struct socket *socket = fetch->channel->socket;
    // The token is for the remote as it is now, where a connection dialled before a reload may not lead.
    if (fetch->channel->generation != fetch->remote->generation) {
        dial(fetch);
        return;
    }
    if (fetch->remote->issued_token && fetch->remote->issued_token->len == 0) {
        fail_fetch(fetch, FAILURE_NO_CREDENTIAL, "the gate has no token for it", "the gate's log says why");
        return;
    }
    fetch->stage = FETCH_ASKED;
    fetch->interim_answers = 0;
    expect_answer(fetch);
    if (fetch->body.len > 0)
        socket_expect_secrets(socket); // the answer to a TokenReview repeats the token
    if (fetch->may_stall)
        socket_expect_stalls(socket);

    write_request_head(&head, fetch);
    if (head.failed) {
        fail_fetch(fetch, FAILURE_OUT_OF_MEMORY, "cannot write the request", NULL);
    } else {
        socket_write(socket, buf_span(&head));
        fetch->body_sent = 0;
        send_piece_of_body(fetch);
    }
    buf_clear(&head);
}

void fetch_start(struct fetch *fetch)
{
    fetch->retried = false;
    fetch->report_failure.run = report_failure;
    fetch->channel =
        fetch->repeatable ? pool_take(&fetch->remote->pool, fetch->node, fetch, fetch->party) : NULL;
    if (fetch->channel)
        send_request(fetch);
    else
        dial(fetch);
}

// Reading the answer

static void fail_answer(struct fetch *fetch, const char *why)
{
    fail_fetch(fetch, FAILURE_INVALID_ANSWER, "its answer is not valid", why);
}

// A credential may have been replaced, and the old one withdrawn, since the last look at its file.
static bool has_newer_credential(struct fetch *fetch)
{
    return fetch->channel->generation != fetch->remote->generation || watch_refresh(fetch->remote->watch);
}

static void take_head(struct fetch *fetch)
{
    const struct head *head = &answer_head;
    fetch->remote->unauthorized_answers += head->status == 401;
    if (head->status == 101) {
        if (fetch->upgrade.len == 0 || !span_equal_fold(head_get(head, HEADER_UPGRADE), fetch->upgrade) ||
            (head->repeated & HEADER_BIT(HEADER_UPGRADE))) {
            fail_answer(fetch, "it switched to a protocol that was not asked for");
            return;
        }
        fetch->stage = FETCH_TUNNEL;
    } else if (head->status < 100 || head->status > 599) {
        fail_answer(fetch, "its status is out of range");
        return;
    } else if (head->status < 200) {
        if (++fetch->interim_answers > INTERIM_ANSWER_LIMIT)
            fail_answer(fetch, "it sent too many interim answers");
        else
            expect_answer(fetch);
        return;
    } else if (head->status == 401 && has_newer_credential(fetch) && fetch->repeatable && !fetch->retried) {
        fetch->retried = true;
        dial(fetch);
        return;
    }
    fetch->events->head(fetch->owner, head);
}

// Any event may free the fetch, so after each one the channel is asked whether it still has its user.
static void on_data(void *user, struct span input)
{
    struct fetch *fetch = user;
    struct channel *channel = fetch->channel;
    if (fetch->stage == FETCH_ASKED)
        fetch->stage = FETCH_ANSWERING;
    while (channel->user && fetch->stage == FETCH_ANSWERING) {
        enum http1_step step = http1_parse(&channel->parser, &input);
        if (!channel->user)
            return;
        channel_charge(channel);
        if (step == HTTP1_MORE)
            return;
        if (step == HTTP1_END) {
            finish(fetch, input.len == 0);
            return; // the channel may have a new user by now
        }
        if (step == HTTP1_HEAD)
            take_head(fetch);
        else
            fail_answer(fetch, channel->refusal.detail);
    }
    if (channel->user && input.len > 0)
        fetch->events->data(fetch->owner, input);
}

static void on_sent(void *user)
{
    struct fetch *fetch = user;
    if (fetch->stage != FETCH_DIALLING && fetch->body_sent < fetch->body.len &&
        socket_backlog(fetch->channel->socket) < BODY_PIECE_SIZE / 2)
        send_piece_of_body(fetch);
    if (fetch->stage == FETCH_TUNNEL && fetch_backlog(fetch) == 0)
        fetch->events->drained(fetch->owner);
}

static void on_closed(void *user, enum failure failure, const char *problem)
{
    struct fetch *fetch = user;
    bool orderly = failure == FAILURE_NONE;
    if (fetch->stage == FETCH_DIALLING)
        fail_fetch(fetch, failure, "cannot connect", problem);
    else if (failure == FAILURE_OUT_OF_MEMORY)
        fail_fetch(fetch, failure, "it was cut off", problem);
    else if (orderly && (fetch->stage == FETCH_TUNNEL || http1_ends_at_close(&fetch->channel->parser)))
        finish(fetch, false);
    else if (fetch->stage == FETCH_ASKED && fetch->channel->reused)
        dial(fetch); // it was closed while idle, and we had not noticed yet
    else
        fail_fetch(fetch, orderly ? FAILURE_CONNECTION : failure,
                   fetch->stage == FETCH_ASKED ? "it gave no answer" : "its answer broke off", problem);
}

static const struct socket_events channel_events = {send_request, on_data, on_sent, on_closed, NULL};

// The owner's controls

void fetch_pause(struct fetch *fetch, bool paused)
{
    if (fetch->channel && fetch->channel->socket)
        socket_set_reading(fetch->channel->socket, paused ? SOCKET_PAUSE : SOCKET_READ);
}

void fetch_write(struct fetch *fetch, struct span bytes)
{
    if (fetch->stage == FETCH_TUNNEL)
        socket_write(fetch->channel->socket, bytes);
}

size_t fetch_backlog(const struct fetch *fetch)
{
    return fetch->stage == FETCH_TUNNEL ? socket_backlog(fetch->channel->socket) : 0;
}

void fetch_hang_up(struct fetch *fetch)
{
    if (fetch->stage == FETCH_TUNNEL)
        channel_hang_up(detach(fetch));
    else
        fetch_cancel(fetch);
}
