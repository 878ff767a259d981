// One HTTP/1.1 request to a remote, whose answer comes in pieces or is a tunnel. The owner provides the
// memory of the fetch; the connection is borrowed from the remote's pool.
//
//   Stage      Next       When
//   DIALLING   ASKED      there is a connection, and the request has been written to it
//   ASKED      ANSWERING  the first byte comes back
//   ASKED      DIALLING   a reused connection turns out to have been closed
//   ANSWERING  DIALLING   the answer is 401 and we have a newer credential (only once)
//   ANSWERING  TUNNEL     the answer is 101
//   any        OVER       `end`, `failed`, fetch_cancel or fetch_hang_up
#pragma once

#include "lib/http/message.h"
#include "lib/http/remote.h"
#include "lib/net/loop.h"

// No event is raised from within a function of this interface. The fetch is over before `end` or `failed`.
struct fetch_events {
    void (*head)(void *owner, const struct head *response);
    void (*data)(void *owner, struct span bytes);
    void (*drained)(void *owner); // a tunnel has sent its backlog
    void (*end)(void *owner);
    void (*failed)(void *owner, enum failure failure, const char *problem);
};

enum fetch_stage {
    FETCH_OVER,
    FETCH_DIALLING,
    FETCH_ASKED,
    FETCH_ANSWERING,
    FETCH_TUNNEL,
};

// The owner sets the first group, and keeps what it points to until the fetch is over.
struct fetch {
    const struct fetch_events *events;
    void *owner;
    struct remote *remote;
    struct party *party; // pays for the connection, and its reads take that party's turns; NULL for the gate
    const struct fetch_node *node; // in place of the remote's own URL, or NULL
    struct span method, target, body;
    struct span headers; // whole lines; Host, Authorization, the length and the upgrade are added
    struct span upgrade; // a protocol to switch to
    bool repeatable;     // may be sent twice; only such a request risks a pooled connection
    bool may_stall;      // its owner may leave it paused for long

    enum fetch_stage stage;
    struct channel *channel;
    bool retried;
    unsigned interim_answers;
    size_t body_sent;
    struct task report_failure;
    enum failure failure;
    struct buf problem; // until it is reported
};

void fetch_start(struct fetch *fetch);
// Safe at any time, also on zeroed memory.
void fetch_cancel(struct fetch *fetch);
void fetch_pause(struct fetch *fetch, bool paused);

// For a tunnel. fetch_hang_up ends the fetch, and still delivers the backlog.
void fetch_write(struct fetch *fetch, struct span bytes);
size_t fetch_backlog(const struct fetch *fetch);
void fetch_hang_up(struct fetch *fetch);
