#include "gate/listen/server.h"

#include "gate/listen/http1_server.h"
#include "gate/listen/http2_server.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/listener.h"
#include "lib/net/tls.h"

#include <stdlib.h>
#include <unistd.h>

// A newcomer has this long to show who it is before it may have to make room.
#define EVICTION_AGE (2 * SECOND)
// At exit, how long tunnels have to take their last words.
#define LAST_WORDS_TIMEOUT (5 * SECOND)
#define LAST_WORDS_POLL_INTERVAL (SECOND / 50)

struct server {
    struct server_options options;
    struct listener *secure_listener, *local_listener;
    SSL_CTX *const *tls;
    struct list connections;
    struct table origins;
    void (*drained)(void *context);
    void *drained_context;
    uint64_t accepted, over_total_limit, over_address_limit, failed_handshakes;
};

static void note_closed(struct server *server)
{
    if (server->drained && server->connections.count == 0)
        server->drained(server->drained_context);
}

static void on_ready(void *owner)
{
    struct connection *connection = owner;
    if (connection->tls) {
        connection->peer.leaf = SSL_get0_peer_certificate(connection->tls);
        connection->peer.chain = SSL_get_peer_cert_chain(connection->tls);
    }
    connection->protocol = tls_chose_http2(connection->tls) ? &http2_protocol : &http1_protocol;
    timer_start(connection->deadline, connection->options->request_timeout);
    connection->state = connection->protocol->open(connection);
    if (!connection->state)
        connection_close(connection, OUTCOME_OUT_OF_MEMORY);
}

static void on_data(void *owner, struct span bytes)
{
    struct connection *connection = owner;
    connection->protocol->data(connection->state, bytes);
}

static void on_sent(void *owner)
{
    struct connection *connection = owner;
    if (!connection->ending)
        connection->protocol->sent(connection->state);
}

static void on_closed(void *owner, enum failure failure, const char *problem)
{
    struct connection *connection = owner;
    // A probe that only opens and closes the port is not worth a line.
    if (!connection->protocol && failure == FAILURE_TLS) {
        connection->server->failed_handshakes++;
        log_often("handshake with %s failed: %s", connection->peer.ip, problem);
    }
    connection_close(connection,
                     failure == FAILURE_OUT_OF_MEMORY ? OUTCOME_OUT_OF_MEMORY : OUTCOME_CALLER_LEFT);
}

static void on_must_end(void *owner)
{
    connection_wind_up(owner, OUTCOME_OUT_OF_MEMORY);
}

static void on_deadline(void *context)
{
    struct connection *connection = context;
    connection->server->failed_handshakes += !connection->protocol;
    if (connection->protocol && !connection->ending)
        connection->protocol->deadline(connection->state);
    else
        connection_close(connection, OUTCOME_CALLER_STALLED);
}

static bool may_be_evicted(const struct connection *connection)
{
    return !connection->peer.authenticated && (connection->stranger.list == &connection->origin->older ||
                                               loop_now() - connection->accepted_at >= EVICTION_AGE);
}

// Closes the oldest stranger, of `origin` unless that is NULL, so that nobody without a credential can occupy
// every place.
static bool evict_stranger(struct server *server, const struct origin *origin)
{
    LIST_EACH (link, &server->connections) {
        struct connection *oldest = CONTAINER_OF(link, struct connection, link);
        if ((!origin || oldest->origin == origin) && may_be_evicted(oldest)) {
            connection_close(oldest, OUTCOME_CALLER_STALLED);
            return true;
        }
    }
    return false;
}

// 0, except while a connection to close is being chosen.
PARTY_PART(size_t, connections_of)

static struct party *user_of(const struct connection *connection, const struct origin *origin)
{
    return connection->peer.authenticated && (!origin || connection->origin == origin) ? connection->party
                                                                                       : NULL;
}

// Closes the oldest connection of the user that has most, at `origin` unless that is NULL, so that no user
// can occupy every place either. A user with only a few keeps them.
static bool evict_from_largest_user(struct server *server, const struct origin *origin)
{
    struct connection *victim = NULL;
    size_t most = NEWCOMER_LIMIT;
    LIST_EACH (link, &server->connections) {
        struct party *user = user_of(CONTAINER_OF(link, struct connection, link), origin);
        if (user)
            ++*connections_of(user);
    }
    LIST_EACH (link, &server->connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        struct party *user = user_of(connection, origin);
        if (user && *connections_of(user) > most) {
            most = *connections_of(user);
            victim = connection;
        }
        if (user)
            *connections_of(user) = 0;
    }
    if (victim) {
        party_note_shed(victim->party, RESOURCE_REQUESTS);
        connection_close(victim, OUTCOME_CALLER_STALLED);
    }
    return victim != NULL;
}

static bool make_room(struct server *server, const struct origin *origin)
{
    return evict_stranger(server, origin) || evict_from_largest_user(server, origin);
}

static bool within_limits(struct server *server, const struct connection *connection)
{
    if (connection->origin->connections > server->options.max_connections_per_address) {
        server->over_address_limit++;
        log_often("closed a connection from %s: --max-connections-per-address is reached",
                  connection->peer.ip);
        return make_room(server, connection->origin);
    }
    if (server->connections.count <= server->options.max_connections)
        return true;
    server->over_total_limit++;
    log_often("closed a connection when %s came: --max-connections is reached", connection->peer.ip);
    return make_room(server, NULL);
}

static void accept_connection(struct server *server, int fd, const struct address *address, bool local)
{
    static const struct socket_events events = {on_ready, on_data, on_sent, on_closed, on_must_end};
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    *connection = (struct connection){
        .server = server,
        .tell_server_closed = note_closed,
        .options = &server->options,
        .deadline = timer_new(on_deadline, connection),
        .peer.local = local,
        .accepted_at = loop_now(),
    };
    list_append(&server->connections, &connection->link);
    address_format_ip(address, connection->peer.ip);

    SSL *tls = NULL;
    if (connection->deadline && digest_of(span_of(connection->peer.ip), &connection->peer.key) &&
        (connection->origin = origin_enter(&server->origins, &connection->peer.key, connection->peer.ip)) &&
        within_limits(server, connection) && (local || (tls = tls_server_new(*server->tls))))
        connection->socket = socket_accept(fd, tls, &events, connection);
    else
        close(fd);
    if (!connection->socket) {
        connection_close(connection, OUTCOME_OUT_OF_MEMORY);
        return;
    }

    server->accepted++;
    connection->tls = tls;
    connection_welcome(connection);
    connection_charge(connection, 0);
    if (local)
        on_ready(connection);
    else
        timer_start(connection->deadline, server->options.handshake_timeout);
}

static void accept_secure(void *context, int fd, const struct address *address)
{
    accept_connection(context, fd, address, false);
}

static void accept_local(void *context, int fd, const struct address *address)
{
    accept_connection(context, fd, address, true);
}

struct server *server_new(const struct server_options *options)
{
    struct server *server = calloc(1, sizeof *server);
    if (server)
        server->options = *options;
    return server;
}

bool server_listen_secure(struct server *server, int fd, SSL_CTX *const *tls)
{
    server->tls = tls;
    server->secure_listener = listener_new(fd, accept_secure, server);
    return server->secure_listener != NULL;
}

bool server_listen_local(struct server *server, int fd)
{
    server->local_listener = listener_new(fd, accept_local, server);
    return server->local_listener != NULL;
}

static void stop_listening(struct server *server)
{
    listener_free(server->secure_listener);
    listener_free(server->local_listener);
    server->secure_listener = server->local_listener = NULL;
}

void server_drain(struct server *server, void (*drained)(void *context), void *context)
{
    stop_listening(server);
    LIST_EACH (link, &server->connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        connection->draining = true;
        if (!connection->protocol)
            connection_close(connection, OUTCOME_SHUTDOWN);
        else if (!connection->ending)
            connection->protocol->drain(connection->state);
    }
    server->drained = drained;
    server->drained_context = context;
    if (server->connections.count == 0)
        drained(context);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    stop_listening(server);
    server->drained = NULL;
    LIST_EACH (link, &server->connections)
        connection_wind_up(CONTAINER_OF(link, struct connection, link), OUTCOME_SHUTDOWN);
    loop_run_deferred();
    for (int64_t waited = 0; server->connections.count > 0; waited += LAST_WORDS_POLL_INTERVAL) {
        loop_run_for(LAST_WORDS_POLL_INTERVAL);
        LIST_EACH (link, &server->connections) {
            struct connection *connection = CONTAINER_OF(link, struct connection, link);
            if (waited >= LAST_WORDS_TIMEOUT || socket_is_delivered(connection->socket))
                connection_close(connection, OUTCOME_SHUTDOWN);
        }
    }
    loop_run_deferred();
    table_free(&server->origins);
    free(server);
}

void server_write_metrics(const struct server *server, struct buf *out)
{
    metrics_write_single(out, "open_connections", "gauge", "Open connections from callers.",
                         server->connections.count);
    metrics_write_single(out, "connections_total", "counter", "Connections accepted from callers.",
                         server->accepted);
    const char *refused = "connections_refused_total";
    metrics_write_family(out, refused, "counter", "Connections closed at a limit or in their handshake.");
    metrics_write_sample(out, refused, server->over_total_limit, "reason=\"max_connections\"");
    metrics_write_sample(out, refused, server->over_address_limit, "reason=\"max_connections_per_address\"");
    metrics_write_sample(out, refused, server->failed_handshakes, "reason=\"handshake\"");
}
