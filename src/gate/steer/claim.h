// Which pod holds the kubelet's port, and what is known of the time in which none did. All steers of a node
// share this one file, under a lock. It lives in memory, so a node that has restarted has none.
//
// Pods of different versions read each other's claims: add members, and change none.
#pragma once

#include "gate/steer/notes.h"

#define POD_NAME_SIZE 254

struct claim {
    char owner[POD_NAME_SIZE]; // a pod's name, or ""
    struct buf release;        // its namespace and selector
    bool has_second_pair;      // with which it was confirmed
    bool serving;              // its gate takes callers; if not, any ready gate may have the port
    bool leaving;              // likewise, unless that gate is leaving too
    bool confirmed;            // the API server has come through a gate of this pod
    bool cuts_older;           // as in struct steering
    int64_t checked;           // when the owner last saw that the rules were as it wrote them
    int64_t lease_end;
    int64_t older_since; // when connections from before began to be let past an observing gate, or 0
    struct buf listing;  // of those rules

    struct gap open;       // lasts until NEVER while the port is the kubelet's; otherwise no gap
    struct gap unrecorded; // is over, and not yet in an audit trail
};

// The lock's descriptor, or -1.
int claim_open_lock(const char *dir, struct error *error);
// Takes the lock and reads the claim. False if another steer has kept the lock for a while.
MUST_USE bool claim_begin(const char *dir, const char *disk_dir, int lock, struct claim *claim);
// Writes the claim, and lets go of the lock.
MUST_USE bool claim_commit(const char *dir, int lock, const struct claim *claim, struct error *error);

// Notes on disk that the node is guarded now. After a reboot, the gap starts at the last such time.
MUST_USE bool claim_note_guarded(const char *disk_dir, struct error *error);
void claim_free(struct claim *claim);

static inline bool claim_is_open(const struct claim *claim)
{
    return claim->open.until != 0;
}

// Does nothing if the port is open already.
void claim_note_opening(struct claim *claim, int64_t from, enum gap_reason reason);
// Gaps that wait for the audit trail become one that covers them all.
void claim_add_gap(struct claim *claim, struct gap gap);
