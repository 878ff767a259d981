#include "conversation.h"

#include "checks.h"
#include "fake_net.h"
#include "gate/listen/server.h"
#include "lib/net/party_memory.h"

#define MAX_STREAMS 4
#define TIGHT_BUDGET (8 * KIB) // room for two calls with little in them
#define WRITTEN_LIMIT (512 * KIB)

static struct state {
    struct conversation result;
    struct server *server;
    struct list open;
    size_t written;
    bool http2, at_once, acting, draining, drained;
} state;

static void write_part(struct answer *answer, int status, int64_t length, size_t size)
{
    static char bytes[48 * KIB];
    struct call *call = answer->call;
    if (answer->status == 0) {
        struct head head = ANSWER_HEAD(status, length);
        if (status == 101)
            head_add(&head, HEADER_UPGRADE, call->request.upgrade);
        answer->status = status;
        answer->bodiless = status != 101 && request_is_head(&call->request);
        call_respond(call, &head);
    }
    call_write(call, (struct span){memset(bytes, (int)(answer - state.result.answers), size), size});
    answer->written += answer->bodiless ? 0 : size;
    answer->expects_drain = call_backlog(call) > 0;
    state.written += size;
}

static struct call *forget(struct answer *answer)
{
    struct call *call = answer->call;
    REQUIRE(call);
    answer->call = NULL;
    list_remove(&answer->link);
    return call;
}

static void finish(struct answer *answer, int status)
{
    write_part(answer, status, 3, 3);
    answer->whole = true;
    call_end(forget(answer), true);
}

static void on_drained(void *owner)
{
    struct answer *answer = owner;
    REQUIRE(!state.acting && answer->call && call_backlog(answer->call) == 0);
    answer->expects_drain = false;
}

static void on_tunnel_data(void *owner, struct span bytes)
{
    const struct answer *answer = owner;
    REQUIRE(!state.acting && answer->call && answer->status == 101 && bytes.len > 0);
}

static void on_gone(void *owner, enum outcome why)
{
    REQUIRE(!state.acting && why != OUTCOME_OK);
    forget(owner);
}

static void require_valid(const struct request *request)
{
    const struct head *head = &request->head;
    REQUIRE(head->method.len > 0 && !holds_control(head->method) && !span_has(head->method, ' '));
    REQUIRE(span_starts_with(request->path, SPAN("/")) && head->target.len <= URL_SIZE_LIMIT);
    REQUIRE(!holds_control(head->target) && !span_has(head->target, ' '));
    REQUIRE(head->count <= HEADER_COUNT_LIMIT && request->body.len <= REQUEST_BODY_LIMIT);
    REQUIRE(head->length == LENGTH_UNKNOWN || head->length == (int64_t)request->body.len);
    REQUIRE(head->is_http10 || (head_has(head, HEADER_HOST) && request->host.len > 0));
    REQUIRE(request->upgrade.len == 0 || !(state.http2 || head->is_http10));
    struct span name, value;
    for (size_t cursor = 0; request_next_extension(request, &cursor, &name, &value);)
        REQUIRE(!holds_control(name) && !span_has(name, ' ') && !holds_control(value));
    for (size_t i = 0; i < head->count; i++)
        REQUIRE(!holds_control(head->headers[i].value));
}

static void take_call(void *context, struct call *call)
{
    static const struct call_events events = {on_drained, on_tunnel_data, on_gone, NULL};
    (void)context;
    enum outcome refusal = call->request.refusal.outcome;
    REQUIRE(!state.acting);
    LIST_EACH (link, &state.open)
        REQUIRE(CONTAINER_OF(link, struct answer, link)->call != call);
    if (state.result.count == ANSWER_LIMIT) {
        call_end(call, false);
        return;
    }

    struct answer *answer = &state.result.answers[state.result.count++];
    *answer = (struct answer){.call = call};
    call->events = &events;
    call->owner = answer;
    list_append(&state.open, &answer->link);
    if (refusal == OUTCOME_OK) {
        require_valid(&call->request);
        REQUIRE(state.open.count <= (state.http2 ? MAX_STREAMS : 1));
    }
    state.acting = true;
    if (refusal != OUTCOME_OK || state.at_once)
        finish(answer, refusal == OUTCOME_OK ? 200 : 400);
    state.acting = false;
}

static void assign_to_another_party(struct call *call)
{
    struct party *party = party_of_address("another");
    REQUIRE(party);
    call_assign(call, party);
    party_unref(party);
}

static void act_as_owner(struct answer *answer, char action)
{
    state.acting = true;
    if (action == 'w' || action == 'W')
        write_part(answer, 200, LENGTH_UNKNOWN,
                   action == 'W' && state.written < WRITTEN_LIMIT ? 48 * KIB : 5);
    else if (action == 'e')
        finish(answer, 200);
    else if (action == 'b')
        call_end(forget(answer), false);
    else if (action == 'u' && answer->call->request.upgrade.len > 0)
        write_part(answer, 101, LENGTH_UNKNOWN, 1);
    else if (action == 'p' && answer->status == 101)
        call_pause(answer->call, answer->paused = !answer->paused);
    else if (action == 'a')
        assign_to_another_party(answer->call);
    else if (action == 'n')
        list_append(&state.open, &answer->link);
    state.acting = false;
}

static void note_drained(void *context)
{
    (void)context;
    REQUIRE(!state.drained && state.open.count == 0);
    state.drained = true;
}

static void act(char action, struct span last_bytes)
{
    if (action == 'm')
        budget_set(budget_size() == SIZE_MAX ? TIGHT_BUDGET : SIZE_MAX);
    state.at_once ^= action == 'i';
    fake_socket.stalled ^= action == 's';
    for (int i = 0; action == 'r' && i < 40; i++)
        fake_receive(last_bytes);
    if (action == 'x') {
        fake_hang_up();
    } else if (action == 't') {
        fake_expire();
    } else if (action == 'd' && !state.draining) {
        state.draining = true;
        server_drain(state.server, note_drained, NULL);
    } else if (state.open.first) {
        act_as_owner(CONTAINER_OF(state.open.first, struct answer, link), action);
    }
    fake_settle();

    // An owner that waits for a backlog to leave would otherwise wait for ever.
    LIST_EACH (link, &state.open) {
        const struct answer *answer = CONTAINER_OF(link, struct answer, link);
        REQUIRE(fake_socket.events && (!answer->expects_drain || call_backlog(answer->call) > 0));
    }
}

static void wind_down(void)
{
    for (size_t turns = 0; fake_socket.events; turns++) {
        while (state.open.first)
            act('e', SPAN(""));
        REQUIRE(turns < 4 * ANSWER_LIMIT && (!fake_socket.events || fake_expire()));
    }
    REQUIRE(state.drained == state.draining);
}

const struct conversation *conversation_run(struct span script, bool http2)
{
    state = (struct state){.http2 = http2};
    budget_set(SIZE_MAX);
    state.server = server_new(&(struct server_options){
        .max_connections = 1,
        .max_connections_per_address = 1,
        .request_timeout = 10 * SECOND,
        .idle_timeout = 90 * SECOND,
        .http2_max_streams = MAX_STREAMS,
        .take_call = take_call,
    });
    REQUIRE(state.server && server_listen_local(state.server, -1));
    fake_connect(http2);
    if (http2)
        fake_receive(SPAN("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"));

    char action = 0;
    while (script.len > 0 && action != 'q' && fake_socket.events) {
        struct span bytes = cut_at(&script, SPAN("|>"));
        action = script.len > 0 ? script.ptr[0] : '.';
        script = span_skip(script, 1);
        fake_receive(bytes);
        act(action, bytes);
    }
    if (action != 'q')
        wind_down();
    server_free(state.server);
    REQUIRE(state.open.count == 0 && !fake_socket.events);
    state.result.output = buf_span(&fake_socket.output);
    return &state.result;
}
