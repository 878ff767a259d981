#include "lib/http/pool.h"

#include <stdlib.h>

#define CONNECT_TIMEOUT (5 * SECOND)
// Below the kubelet's 90 s, so that it is we who close.
#define IDLE_TIMEOUT (75 * SECOND)
#define HANG_UP_TIMEOUT (10 * SECOND)
// An idle channel keeps a buffer that fits an ordinary head, and no more.
#define KEPT_HEAD_SIZE (2 * KIB)

bool channel_charge(struct channel *channel)
{
    return socket_charge(channel->socket, sizeof *channel + channel->head_text.capacity);
}

// Giving back

static void release(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, release);
    SSL_CTX_free(channel->tls);
    buf_free(&channel->head_text);
    free(channel->addresses);
    free(channel);
}

void channel_close(struct channel *channel)
{
    list_remove(&channel->link);
    if (channel->lookup)
        resolve_cancel(channel->lookup);
    socket_free(channel->socket);
    timer_free(channel->deadline);
    channel->lookup = NULL;
    channel->socket = NULL;
    channel->deadline = NULL;
    channel->user = NULL;
    channel->state = CHANNEL_CLOSED;
    loop_defer(&channel->release);
}

void channel_keep(struct channel *channel)
{
    struct pool *pool = channel->pool;
    channel->user = NULL;
    channel->state = CHANNEL_IDLE;
    channel->reused = true;
    if (channel->head_text.capacity > KEPT_HEAD_SIZE)
        buf_free(&channel->head_text);
    if (!channel_charge(channel)) { // or its next user would suffer the cut
        channel_close(channel);
        return;
    }
    socket_assign(channel->socket, NULL);
    socket_set_reading(channel->socket, SOCKET_READ);
    timer_start(channel->deadline, IDLE_TIMEOUT);
    list_append(&pool->idle, &channel->link);
    if (pool->idle.count > pool->idle_limit)
        channel_close(CONTAINER_OF(pool->idle.first, struct channel, link));
}

void channel_hang_up(struct channel *channel)
{
    channel->user = NULL;
    channel->state = CHANNEL_HANGING_UP;
    socket_end(channel->socket, true);
    timer_start(channel->deadline, HANG_UP_TIMEOUT);
    list_append(&channel->pool->hanging_up, &channel->link);
}

static void close_all(struct list *channels)
{
    LIST_EACH (link, channels)
        channel_close(CONTAINER_OF(link, struct channel, link));
}

void pool_close_idle(struct pool *pool)
{
    close_all(&pool->idle);
}

void pool_close(struct pool *pool)
{
    close_all(&pool->idle);
    close_all(&pool->hanging_up);
}

// The socket's events, which go to the user while there is one

static void dial_next(struct channel *channel, enum failure failure, const char *problem);

static void on_ready(void *owner)
{
    struct channel *channel = owner;
    timer_stop(channel->deadline);
    free(channel->addresses);
    channel->addresses = NULL;
    channel->state = CHANNEL_IN_USE;
    channel->events->ready(channel->user);
}

static void on_data(void *owner, struct span bytes)
{
    struct channel *channel = owner;
    if (channel->user)
        channel->events->data(channel->user, bytes);
    else
        channel_close(channel); // nothing was asked
}

static void on_sent(void *owner)
{
    struct channel *channel = owner;
    if (channel->user)
        channel->events->sent(channel->user);
}

static void on_closed(void *owner, enum failure failure, const char *problem)
{
    struct channel *channel = owner;
    if (channel->state == CHANNEL_DIALLING && failure != FAILURE_OUT_OF_MEMORY)
        dial_next(channel, failure, problem);
    else if (channel->user)
        channel->events->closed(channel->user, failure, problem);
    else
        channel_close(channel);
}

// Dialling

// Tries the next address. If none is left, the user is told of the last failure.
static void dial_next(struct channel *channel, enum failure failure, const char *problem)
{
    static const struct socket_events events = {on_ready, on_data, on_sent, on_closed, NULL};
    struct error error;
    socket_free(channel->socket);
    channel->socket = NULL;
    while (!channel->socket && channel->next_address < channel->address_count) {
        const struct address *address = &channel->addresses[channel->next_address++];
        failure = FAILURE_CONNECTION;
        if (channel->place.name[0] && !address_is_routable(address)) {
            problem = "the node's address is loopback or link-local, which a gateway refuses";
            continue;
        }
        SSL *tls = channel->tls ? tls_client_new(channel->tls, &channel->names) : NULL;
        if (channel->tls && !tls) {
            failure = FAILURE_OUT_OF_MEMORY;
            problem = "out of memory";
            break;
        }
        channel->socket = socket_connect(address, tls, &events, channel, &error);
        problem = error.text;
    }
    if (!channel->socket) {
        channel->events->closed(channel->user, failure, problem);
        return;
    }
    timer_start(channel->deadline, CONNECT_TIMEOUT);
    socket_assign(channel->socket, channel->party);
    channel_charge(channel);
}

static void on_resolved(void *context, const struct address *addresses, size_t count, const char *problem)
{
    struct channel *channel = context;
    channel->lookup = NULL;
    channel->address_count = count;
    memcpy(channel->addresses, addresses, count * sizeof *addresses);
    dial_next(channel, FAILURE_CONNECTION, problem);
}

static void on_deadline(void *context)
{
    struct channel *channel = context;
    if (channel->state == CHANNEL_DIALLING)
        dial_next(channel, FAILURE_TIMEOUT, "no answer within 5s");
    else
        channel_close(channel);
}

struct channel *channel_new(struct pool *pool, struct destination place, const struct socket_events *events,
                            void *user, struct party *party)
{
    size_t name_size = strlen(place.name) + 1, host_size = strlen(place.host) + 1;
    struct channel *channel = calloc(1, sizeof *channel + name_size + host_size);
    if (!channel || !(channel->deadline = timer_new(on_deadline, channel))) {
        free(channel);
        return NULL;
    }
    channel->place =
        (struct destination){memcpy(channel->place_text, place.name, name_size),
                             memcpy(channel->place_text + name_size, place.host, host_size), place.port};
    channel->pool = pool;
    channel->events = events;
    channel->user = user;
    channel->party = party;
    channel->release.run = release;
    pool->connections_made++;
    return channel;
}

void channel_dial(struct channel *channel, const char *socket_path, SSL_CTX *tls)
{
    // A reload may replace the remote's context while the name is being resolved.
    if (tls)
        SSL_CTX_up_ref(tls);
    channel->tls = tls;
    channel->addresses = calloc(RESOLVE_ADDRESS_LIMIT, sizeof *channel->addresses);
    if (!channel->addresses)
        channel->address_count = 0;
    else if (address_from_path(socket_path, channel->addresses) ||
             address_from_ip(channel->place.host, channel->place.port, channel->addresses))
        channel->address_count = 1;
    else
        channel->lookup = resolve_start(channel->place.host, channel->place.port, on_resolved, channel);
    if (channel->lookup)
        timer_start(channel->deadline, CONNECT_TIMEOUT);
    else
        dial_next(channel, FAILURE_OUT_OF_MEMORY, "out of memory");
}

// Reusing

static bool leads_to(const struct channel *channel, const struct fetch_node *node)
{
    if (!node)
        return !channel->place.name[0];
    return strcmp(channel->place.name, node->name) == 0 && strcmp(channel->place.host, node->host) == 0 &&
           channel->place.port == node->port;
}

struct channel *pool_take(struct pool *pool, const struct fetch_node *node, void *user, struct party *party)
{
    for (struct link *link = pool->idle.last; link; link = link->previous) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        if (leads_to(channel, node)) {
            list_remove(link);
            timer_stop(channel->deadline);
            channel->user = user;
            socket_assign(channel->socket, party);
            channel->state = CHANNEL_IN_USE;
            return channel;
        }
    }
    return NULL;
}
