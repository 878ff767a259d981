// A snapshot is one upstream answer that several permits read, each at its own pace and in its own party's
// turn. The shelf lists the newest snapshot of each upstream request, for as long as another reader may join.
//
//   Stage     Next      When
//   WAITING   FETCHING  the fetch before it, of the same request, is over or has had its time
//   FETCHING  WHOLE     the answer has ended
//   FETCHING  PIPED     it is too large: the first reader streams the rest, and the others fetch their own
//   FETCHING  FAILED    the fetch fails, and so does each reader
//   PIPED     WHOLE     the answer has ended (or FAILED, likewise)
//
//   Stage          On the shelf                    Who pays
//   WAITING        yes                             the gate
//   FETCHING       until a newer one is needed     the gate
//   WHOLE          a 200, until it is too old      the gate while it is on the shelf, then the first reader
//   PIPED, FAILED  no                              the first reader
//
// Only the first reader reads while the answer arrives, since one who has begun cannot start again elsewhere.
// A snapshot frees itself once it has no reader, is off the shelf, and is no longer FETCHING.
#pragma once

#include "gate/relay/snapshot_body.h"
#include "lib/base/metrics.h"
#include "lib/http/fetch.h"
#include "lib/net/party_turn.h"

// Zero it, then set the limits.
struct shelf {
    size_t byte_limit;   // for all that the gate pays for
    size_t largest;      // for one snapshot
    struct table listed; // by upstream request
    struct list all;
    size_t bytes;
    uint64_t hits, fetches;
    struct histogram ages; // of the answers that were reused
};

// It lives inside its owner, who zeroes it and sets the first group.
struct snapshot_reader {
    // What it would fetch on its own. Its events are raised as they would be for that fetch, and it is
    // started after all if the answer turns out too large to share.
    struct fetch *fetch;
    int64_t max_age, timeout;

    char age[24]; // in whole seconds if it reuses an answer, and otherwise empty
    struct snapshot *snapshot;
    struct link link;
    struct snapshot_cursor cursor;
    struct turn turn;
    bool has_head, is_paused;
};

// Joins or begins a snapshot. If there is no room for one, it starts the reader's own fetch.
void snapshot_read(struct shelf *shelf, struct snapshot_reader *reader);
// These four are safe at any time, also on zeroed memory.
// Whether it gets nothing until the answer is whole. Meanwhile the snapshot's own timeout stands for its.
bool snapshot_holds_back(const struct snapshot_reader *reader);
void snapshot_pause(struct snapshot_reader *reader, bool paused);
// Has the answer not be reused, since the reader could make no sense of it.
void snapshot_distrust(const struct snapshot_reader *reader);
void snapshot_leave(struct snapshot_reader *reader);

void shelf_write_metrics(const struct shelf *shelf, struct buf *out);
// Every reader must have left.
void shelf_free(struct shelf *shelf);
