// The connections to one remote, called channels: dialling them, and keeping them between requests.
//
// The pool owns every channel. A user borrows one, and gives it back with channel_keep, channel_hang_up or
// channel_close. The user's party pays for it; an idle one is the gate's own.
//
//   State       Next        When
//   DIALLING    IN_USE      one of the host's addresses has connected, and the handshake is done
//   IN_USE      IDLE        channel_keep
//   IN_USE      HANGING_UP  channel_hang_up
//   IDLE        IN_USE      pool_take
//   any         CLOSED      channel_close; without a user, also a timeout or anything that the peer does
#pragma once

#include "lib/http/http1_parser.h"
#include "lib/net/loop.h"
#include "lib/net/resolve.h"
#include "lib/net/socket.h"
#include "lib/net/tls.h"

// Zeroed memory is an empty pool that keeps nothing.
struct pool {
    struct list idle, hanging_up;
    size_t idle_limit;
    uint64_t connections_made;
};

// One node's kubelet. Its certificate must name the node, and its address must be that of another machine.
struct fetch_node {
    char name[HOST_SIZE], host[HOST_SIZE];
    uint16_t port;
};

// Where a channel leads: to a fetch_node, or with an empty `name` to the remote's own URL.
struct destination {
    const char *name, *host;
    uint16_t port;
};

enum channel_state {
    CHANNEL_DIALLING,
    CHANNEL_IN_USE,
    CHANNEL_IDLE,
    CHANNEL_HANGING_UP,
    CHANNEL_CLOSED,
};

struct channel {
    struct link link; // in one of the pool's lists, while it has no user
    struct pool *pool;
    enum channel_state state;
    struct socket *socket;
    const struct socket_events *events; // the user's; after `closed`, the user must call channel_close
    void *user;                         // NULL once it has given the channel back
    struct party *party;                // borrowed from the user, while dialling
    bool reused;
    struct timer *deadline;
    struct task release;
    struct destination place;

    // Set by the user before channel_dial:
    struct tls_names names;
    uint64_t generation; // of the remote's configuration

    SSL_CTX *tls;
    struct lookup *lookup;
    struct address *addresses; // owned, until one has connected
    size_t address_count, next_address;

    // The user's, for reading an answer. They are here because a user may be freed in the middle of a parse,
    // while a closed channel's memory stays until the stack has unwound.
    struct http1_parser parser;
    struct refusal refusal;
    struct buf head_text;

    char place_text[];
};

// It copies the text of `place`. NULL when out of memory.
struct channel *channel_new(struct pool *pool, struct destination place, const struct socket_events *events,
                            void *user, struct party *party);
// Connects to `socket_path` unless that is "", otherwise to `place`. `tls` is NULL for plain text. `ready` or
// `closed` follows; `closed` may come from within this call.
void channel_dial(struct channel *channel, const char *socket_path, SSL_CTX *tls);
// The idle channel to `node` that was used last, or NULL. A NULL `node` stands for the remote's own URL.
struct channel *pool_take(struct pool *pool, const struct fetch_node *node, void *user, struct party *party);
// States the memory of the channel anew, after `head_text` has changed. False if the budget is cutting it.
bool channel_charge(struct channel *channel);

void channel_keep(struct channel *channel);
// Closes once the backlog has been delivered.
void channel_hang_up(struct channel *channel);
void channel_close(struct channel *channel);

void pool_close_idle(struct pool *pool);
// No channel may still have a user.
void pool_close(struct pool *pool);
