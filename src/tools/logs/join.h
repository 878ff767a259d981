// Finds, for each call at a gate, the API server's calls that it may be: its candidates. It never picks the
// likeliest of several. No I/O.
//
//   1. A candidate has the same key, was let through, and opened within the clock skew of the gate's call.
//   2. Like calls that follow closely on one another are a series. The two clocks differ by one offset
//      throughout, so an offset is ruled out if it leaves one of the gate's calls without a candidate that
//      opened and closed at the same moment. The offsets that remain rule out candidates.
//   3. One request makes one call, so each of the gate's calls is paired with a candidate of its own. If that
//      fails, step 2 is undone. If it fails again, someone went around the API server, and the whole series
//      is in dispute.
#pragma once

#include "lib/base/clock.h"
#include "tools/logs/call_key.h"
#include "tools/logs/held_event.h"
#include "tools/output/tally.h"

// How far one moment may lie apart in the two logs, once the offset is taken away. Below half a second, so
// that calls a second apart can be told apart.
#define JOIN_TOLERANCE 375
// Of the API server's calls that are looked at for one of the gate's.
#define JOIN_CANDIDATE_LIMIT 1000
#define NOT_CLOSED (-1)

// The call opened at some time from `earliest` to `earliest + width`, and closed at `earliest + closed`.
struct call_times {
    int64_t earliest;
    int32_t width, closed;
};

struct api_call {
    uint64_t place; // the key's pod or node path
    uint32_t command, container;
    struct call_times times;
    const struct tally_row *name;
    uint32_t user_agent, address; // as hashes; 0 if not known
    uint32_t details;             // for the owner
    int16_t status;
    uint8_t kind;
    // Set by join_run:
    bool is_paired, is_disputed;
    int32_t reach;  // like `times.width`, but the latest of all calls at this place so far
    uint32_t rival; // 1 + the index of a gate's call that it is a candidate for, or 0
};

struct gate_call {
    struct held_event *event;
    struct call_key key;
    struct call_times times;
    uint32_t user_agent, client, peer;
    uint8_t kind;
    // Set by join_run:
    int32_t lowest_offset, highest_offset; // of the gate's clock from the API server's
    bool is_narrowed : 1;
    bool is_surplus : 1;       // none of its candidates was left to pair it with
    bool has_other_people : 1; // its series has further calls, and several people
};

// Borrows the calls, and sorts them.
struct join {
    struct api_call *api_calls;
    struct gate_call *gate_calls;
    size_t api_count, gate_count;
    int64_t skew;
    bool lacks_commands; // some call's is not known, so it may be any other's
    bool was_crowded;    // set if a call had too many candidates
};

struct candidates {
    struct api_call *items[JOIN_CANDIDATE_LIMIT];
    size_t count;
    bool is_cut;
};

void join_run(struct join *join);
void join_find_candidates(const struct join *join, const struct gate_call *call, struct candidates *found);
