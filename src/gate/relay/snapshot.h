// A snapshot is one upstream answer that several permits read, each at its own pace and in its own party's
// turn. The shelf lists the newest snapshot of each upstream request, for as long as another reader may join.
//
//   Stage     Next      When
//   WAITING   FETCHING  the same request's fetch before it is over or has had its time, and there is room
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
// The others move to a newer answer if that is whole first, so a fetch that hangs holds up nobody else for
// long. A snapshot frees itself once it has no reader, is off the shelf, and is no longer FETCHING.
#pragma once

#include "gate/relay/fetch_source.h"
#include "gate/relay/snapshot_body.h"
#include "lib/base/metrics.h"
#include "lib/net/party_turn.h"

// Zero it, then set the limits.
struct shelf {
    size_t byte_limit;   // for all that the gate pays for
    size_t largest;      // for one snapshot
    struct table listed; // by upstream request
    struct list all;
    size_t bytes;
    size_t readers;
    uint64_t hits, fetches, unshared;
    struct histogram ages; // of the answers that were reused
};

// The source that reads a snapshot. It lives inside its owner.
struct snapshot_reader {
    struct source source;
    struct shelf *shelf;
    int64_t max_age, timeout;
    struct span namespace; // set by an owner who will keep only the Prometheus samples of this one
    struct fetch request;
    struct fetch_source own; // started after all if there is no room, or the answer is too large

    struct snapshot *snapshot;
    struct link link;
    struct snapshot_cursor cursor;
    struct turn turn;
    int64_t joined_at_age; // of the snapshot, or negative if its fetch began no earlier than this request
    bool caused_fetch, has_head, is_paused;
};

// Readies zeroed or stopped memory. `timeout` is how long the upstream may be silent.
struct source *snapshot_reader_init(struct snapshot_reader *reader, struct shelf *shelf, int64_t max_age,
                                    int64_t timeout);

// For a reader with a `namespace`, from `head` to `end`: the compressed view of all its pods, as the first
// who finished it has left it, or else the empty span.
struct span snapshot_reader_find_view(const struct snapshot_reader *reader);
void snapshot_reader_keep_view(struct snapshot_reader *reader, struct span view);

void shelf_write_metrics(const struct shelf *shelf, struct buf *out);
// Every reader must have left.
void shelf_free(struct shelf *shelf);
