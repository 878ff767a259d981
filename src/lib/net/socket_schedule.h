// When a socket is read: it is polled for what its owner wants, and each read takes a turn of the
// socket's party. A schedule lives inside its socket.
#pragma once

#include "lib/net/loop.h"
#include "lib/net/party_turn.h"

// What a read brought, which decides what happens next.
enum read_size {
    READ_SMALL,    // the work that it deferred may wait, to be done together with that of other sockets
    READ_ORDINARY, // that work is done now
    READ_FULL,     // the same, and since more is waiting, the socket is then read again
};

struct schedule;

struct schedule_events {
    enum read_size (*read)(struct schedule *schedule); // once
    void (*writable)(struct schedule *schedule);
    void (*hung_up)(struct schedule *schedule);  // for UV_DISCONNECT and UV_PRIORITIZED
    void (*released)(struct schedule *schedule); // after schedule_close: the memory may go
};

struct schedule {
    uv_poll_t poll;
    const struct schedule_events *events;
    struct party *party; // borrowed from the socket
    int wanted, polled;  // libuv's events
    struct turn turn;
    struct task read_again;
    enum read_size last_read;
    unsigned reads_in_burst;
    unsigned rounds_waited; // for a turn, with input ready
};

// On zeroed memory. If it fails, there is nothing to close.
MUST_USE bool schedule_open(struct schedule *schedule, int fd, const struct schedule_events *events);
// No event that is not wanted is raised.
void schedule_want(struct schedule *schedule, int events);
void schedule_assign(struct schedule *schedule, struct party *party);
// The socket may be closed at once. `released` comes after the deferred tasks of this round.
void schedule_close(struct schedule *schedule);
