// The calls of both sides, which wait for the join until all input is read, since the logs come in any order.
// It owns them. No I/O.
#pragma once

#include "tools/logs/join.h"

#define CALLS_SIZE_LIMIT (176 * MIB)

// Zeroed memory with a size limit is an empty set.
struct calls {
    size_t size_limit;

    struct buf at_api_server, at_gates; // of struct api_call, and of struct gate_call
    struct tally names;                 // of each person: who logged in, and whom they impersonated
    struct buf details;                 // of the API server's tunnels
    struct table unsettled;             // tunnels whose opening or closing is still to be read
    size_t size;
    bool has_kind[CALL_KIND_COUNT]; // in the API server's log
    bool lacks_commands;
    uint64_t api_calls_left_out, gate_calls_left_out, tunnels_left_out;
    bool out_of_memory;
};

// These two take one event of each request. The second is false if there is no room.
void calls_add_api_call(struct calls *calls, const struct log_event *event);
bool calls_add_gate_call(struct calls *calls, const struct log_event *event);
// Takes every event, after those two, for the times at which tunnels opened and closed.
void calls_note_stage(struct calls *calls, const struct log_event *event);
// It borrows the calls, so none may be added afterwards.
struct join calls_join(struct calls *calls, int64_t skew);
// The API server's event of a tunnel, as far as it was kept. It borrows from `calls`.
struct log_event calls_read_tunnel(const struct calls *calls, const struct api_call *call);
void calls_free(struct calls *calls);
