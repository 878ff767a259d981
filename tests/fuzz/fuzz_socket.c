// Input: a byte of options, then pairs of a letter and a size, played against a real Unix socket.
// The peer is a plain OpenSSL connection whose bytes the script lets through.
//
//   The peer:   s  sends         k  updates its keys    c  closes TLS    h  shuts its socket    r  reads
//   The wire:   t  passes bytes  x  spoils the next byte                 j  adds the input that follows
//   The owner:  w  writes        p  pauses or resumes   e  ends          f  frees the socket in its next
//   event Others:     m  the memory budget runs out           o  other sockets take the warm buffers
// At a dot, everything that is under way arrives.
#include "fuzz.h"
#include "lib/net/loop.h"
#include "lib/net/party_memory.h"
#include "lib/net/socket.h"
#include "lib/net/socket_tls.h"
#include "lib/net/tls.h"

#include <openssl/err.h>
#include <unistd.h>

#define ACTION_LIMIT 100
#define SIZE_UNIT 101 // a size byte counts in these, once it is above 127

enum option {
    DIALLED = 1,
    TLS12 = 2,
};

static SSL_CTX *server_context, *client_context;

static struct state {
    struct socket *socket;
    struct party *party;
    SSL *peer;
    int peer_fd;
    struct buf wire; // from the peer, and not yet let through
    size_t peer_sent, delivered, written, peer_received;
    bool acting, ready, closed, paused, ended, free_in_event;
    bool peer_closed, disturbed;
} state;

// Both sides send the same endless pattern, so any loss, repeat or change shows.
static char pattern_at(size_t offset)
{
    return (char)(offset % 251);
}

static struct span next_bytes(size_t *offset, size_t len)
{
    static char bytes[256 * SIZE_UNIT];
    for (size_t i = 0; i < len; i++)
        bytes[i] = pattern_at((*offset)++);
    return (struct span){bytes, len};
}

static void require_next_bytes(size_t *offset, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        REQUIRE(bytes.ptr[i] == pattern_at((*offset)++));
}

static void free_socket(void)
{
    socket_free(state.socket);
    state.socket = NULL;
}

static void on_event(void *owner)
{
    (void)owner;
    REQUIRE(state.socket && !state.acting && !state.closed);
    if (state.free_in_event)
        free_socket();
}

static void on_ready(void *owner)
{
    REQUIRE(!state.ready);
    state.ready = true;
    on_event(owner);
}

static void on_data(void *owner, struct span bytes)
{
    REQUIRE(state.ready && !state.paused && !state.ended && bytes.len > 0);
    require_next_bytes(&state.delivered, bytes);
    REQUIRE(state.delivered <= state.peer_sent);
    on_event(owner);
}

static void on_closed(void *owner, enum failure failure, const char *problem)
{
    REQUIRE(problem && (state.disturbed || state.ended || state.peer_closed));
    // A socket that was cut off must not pass for one that ended.
    if (failure == FAILURE_NONE && !state.ended)
        REQUIRE(state.peer_closed && state.delivered == state.peer_sent);
    on_event(owner);
    state.closed = true;
}

static void run_loop(void)
{
    for (int rounds = 0; rounds < 2 || state.party->turns.members.first; rounds++)
        uv_run(loop_get(), UV_RUN_NOWAIT);
}

static bool pass_bytes(size_t limit)
{
    char bytes[TLS_RECORD_SIZE];
    for (int len; (len = BIO_read(SSL_get_wbio(state.peer), bytes, sizeof bytes)) > 0;)
        buf_add(&state.wire, (struct span){bytes, (size_t)len});
    struct span rest = span_head(buf_span(&state.wire), limit);
    ssize_t sent = rest.len > 0 ? send(state.peer_fd, rest.ptr, rest.len, MSG_NOSIGNAL) : 0;
    buf_consume(&state.wire, (size_t)MAX(sent, 0));
    return sent > 0;
}

static bool peer_read(void)
{
    char bytes[TLS_RECORD_SIZE];
    bool progress = false;
    for (ssize_t len; (len = recv(state.peer_fd, bytes, sizeof bytes, 0)) > 0; progress = true)
        REQUIRE(BIO_write(SSL_get_rbio(state.peer), bytes, (int)len) == len);
    ERR_clear_error();
    for (int len; (len = SSL_read(state.peer, bytes, sizeof bytes)) > 0;)
        require_next_bytes(&state.peer_received, (struct span){bytes, (size_t)len});
    REQUIRE(state.peer_received <= state.written);
    return progress;
}

static void settle(void)
{
    for (bool progress = true; progress;) {
        size_t delivered = state.delivered;
        progress = pass_bytes(SIZE_MAX);
        run_loop();
        progress |= peer_read() || state.delivered > delivered;
    }
}

static void take_warm_buffers(void)
{
    struct socket_tls others[48];
    struct buf unused = {0};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        REQUIRE(socket_tls_start(&others[i], tls_server_new(server_context), &unused));
        others[i].input = SPAN("");
        REQUIRE(socket_tls_shake_hands(&others[i]) == TLS_NEEDS_INPUT);
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        socket_tls_stop(&others[i]);
        socket_tls_free(&others[i]);
    }
}

static void act_as_peer(char action, size_t size, struct span rest)
{
    bool can_send = SSL_is_init_finished(state.peer) && !state.peer_closed;
    if (action == 's' && can_send && size > 0) {
        struct span bytes = next_bytes(&state.peer_sent, size);
        REQUIRE(SSL_write(state.peer, bytes.ptr, (int)size) > 0 || state.disturbed || state.ended);
    } else if (action == 'k' && can_send && SSL_version(state.peer) == TLS1_3_VERSION) {
        SSL_key_update(state.peer, SSL_KEY_UPDATE_REQUESTED);
        SSL_do_handshake(state.peer);
    } else if (action == 'c' && can_send) {
        state.peer_closed = SSL_shutdown(state.peer) >= 0;
    } else if (action == 'h') {
        shutdown(state.peer_fd, SHUT_RDWR);
    } else if (action == 'r') {
        peer_read();
    }
    pass_bytes(action == 't' ? size : 0);
    if (action == 'x' && state.wire.len > 0)
        state.wire.data[0] = (char)(state.wire.data[0] ^ (char)size);
    else if (action == 'j')
        buf_add(&state.wire, span_head(rest, size));
}

static void act_as_owner(char action, size_t size)
{
    bool open = state.ready && !state.ended && !state.closed;
    state.acting = true;
    if (action == 'w' && open) {
        socket_write(state.socket, next_bytes(&state.written, size));
    } else if (action == 'p' && open) {
        state.paused = !state.paused;
        socket_set_reading(state.socket, state.paused ? SOCKET_PAUSE : SOCKET_READ);
    } else if (action == 'e' && open) {
        state.ended = true;
        socket_end(state.socket, size % 2);
    } else if (action == 'm') {
        budget_set(0);
        REQUIRE(!socket_charge(state.socket, MIB + state.party->bytes_held));
        budget_set(SIZE_MAX);
    }
    state.free_in_event |= action == 'f';
    state.acting = false;
}

static void open_socket(unsigned options)
{
    static const struct socket_events events = {on_ready, on_data, on_event, on_closed, NULL};
    struct error error;
    SSL *server = tls_server_new(server_context), *client = SSL_new(client_context);
    REQUIRE(server && client);
    SSL_set_connect_state(client);
    SSL_set_max_proto_version(client, options & TLS12 ? TLS1_2_VERSION : TLS1_3_VERSION);
    if (options & DIALLED) {
        // Bound without a name, a Unix socket gets a fresh abstract one.
        struct address address = {.len = sizeof address.local, .local.sun_family = AF_UNIX};
        int listener = socket(AF_UNIX, SOCK_STREAM, 0);
        REQUIRE(bind(listener, &address.any, sizeof(sa_family_t)) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, &address.any, &address.len) == 0);
        state.socket = socket_connect(&address, client, &events, NULL, &error);
        state.peer_fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
        close(listener);
    } else {
        int fds[2];
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
        state.socket = socket_accept(fds[0], server, &events, NULL);
        state.peer_fd = fds[1];
    }
    state.peer = options & DIALLED ? server : client;
    state.party = party_of_address("192.0.2.1");
    REQUIRE(state.socket && state.peer_fd >= 0 && state.party);
    SSL_set_bio(state.peer, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_do_handshake(state.peer);
    socket_assign(state.socket, state.party);
}

static void start_once(void)
{
    struct error error;
    int64_t expiry;
    if (server_context)
        return;
    REQUIRE(loop_init(&error));
    server_context = tls_server_context(&(struct tls_server_options){.min_version = "VersionTLS12"}, &error);
    client_context = tls_context(TLS_client_method());
    REQUIRE(server_context && client_context && tls_use_self_signed(server_context, "a", &expiry, &error));
}

// Unless something was done to it, a socket delivers everything in both directions.
static void require_nothing_lost(void)
{
    if (state.paused && state.socket)
        act_as_owner('p', 0);
    settle();
    if (state.disturbed)
        return;
    REQUIRE(state.ready && (state.ended || state.delivered == state.peer_sent));
    REQUIRE(state.peer_closed ? state.closed || state.ended : state.peer_received == state.written);
    if (state.ended && !state.peer_closed)
        REQUIRE(SSL_get_shutdown(state.peer) & SSL_RECEIVED_SHUTDOWN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_skip((struct span){(const char *)data, size}, 1);
    start_once();
    state = (struct state){0};
    open_socket(size > 0 ? data[0] : 0);
    for (int actions = 0; script.len >= 2 && actions < ACTION_LIMIT; actions++) {
        char action = script.ptr[0];
        size_t amount = (unsigned char)script.ptr[1];
        amount *= amount > 127 ? SIZE_UNIT : 1;
        script = span_skip(script, 2);
        state.disturbed |= span_has(SPAN("hxjfm"), action);
        act_as_peer(action, amount, script);
        if (state.socket)
            act_as_owner(action, amount);
        if (action == 'o')
            take_warm_buffers();
        if (action == '.')
            settle();
        run_loop();
        REQUIRE(action != 'm' || state.closed || !state.socket);
    }
    require_nothing_lost();

    free_socket();
    run_loop();
    REQUIRE(state.party->bytes_held == 0);
    party_unref(state.party);
    SSL_free(state.peer);
    close(state.peer_fd);
    buf_free(&state.wire);
    return 0;
}
