#include "gate/listen/connection.h"

#include <stdlib.h>

static void release(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, release);
    if (connection->state)
        connection->protocol->free(connection->state);
    identity_unref(connection->peer.proof.identity);
    party_unref(connection->peer.address_party);
    party_unref(connection->party);
    free(connection);
}

void connection_close(struct connection *connection, enum outcome why)
{
    if (!connection->link.list)
        return;
    list_remove(&connection->link);
    list_remove(&connection->stranger);
    connection->ending = true;
    if (connection->state)
        connection->protocol->closed(connection->state, why);
    socket_free(connection->socket);
    connection->socket = NULL;
    timer_free(connection->deadline);
    origin_leave(connection->origin);
    connection->release.run = release;
    loop_defer(&connection->release);
    connection->tell_server_closed(connection->server);
}

void connection_end(struct connection *connection, enum lingering linger)
{
    if (connection->ending)
        return;
    connection->ending = true;
    socket_end(connection->socket, linger != LINGER_NOT);
    timer_start(connection->deadline, linger != LINGER_NOT ? linger : STALLED_CALLER_TIMEOUT);
}

void connection_become_tunnel(struct connection *connection)
{
    connection->is_tunnel = true;
    if (connection->socket)
        socket_expect_last_words(connection->socket);
}

void connection_wind_up(struct connection *connection, enum outcome why)
{
    if (connection->is_tunnel && !connection->ending)
        connection->protocol->closed(connection->state, why);
    if (!connection->is_tunnel || !connection->ending)
        connection_close(connection, why);
}

// Who pays

static void set_party(struct connection *connection, struct party *party)
{
    struct party *former = connection->party;
    connection->party = party_ref(party);
    if (connection->socket && !connection->lent)
        socket_assign(connection->socket, party);
    party_unref(former);
}

static void move_to_older(struct connection *connection)
{
    list_append(&connection->origin->older, &connection->stranger);
    set_party(connection, origin_older_party(connection->origin));
}

void connection_welcome(struct connection *connection)
{
    struct origin *origin = connection->origin;
    connection->peer.address_party = party_ref(origin->party);
    set_party(connection, origin->party);
    list_append(&origin->newcomers, &connection->stranger);
    if (origin->newcomers.count > NEWCOMER_LIMIT)
        move_to_older(CONTAINER_OF(origin->newcomers.first, struct connection, stranger));
}

void connection_note_request(struct connection *connection)
{
    const struct list *place = connection->stranger.list;
    if (connection->has_asked && place && place == &connection->origin->newcomers)
        move_to_older(connection);
    connection->has_asked = true;
}

void connection_assign_for_call(struct call *call, struct party *party)
{
    struct connection *connection = CONTAINER_OF(call->peer, struct connection, peer);
    connection->peer.authenticated = true;
    if (connection->stranger.list || !party)
        set_party(connection, party);
    list_remove(&connection->stranger);
}

void connection_lend(struct connection *connection, struct party *party)
{
    connection->lent = true;
    if (connection->socket)
        socket_assign(connection->socket, party);
}

void connection_take_back(struct connection *connection)
{
    connection->lent = false;
    set_party(connection, connection->party);
}

bool connection_charge(struct connection *connection, size_t state_bytes)
{
    return connection->socket && socket_charge(connection->socket, sizeof *connection + state_bytes);
}
