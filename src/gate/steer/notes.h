// What the two containers of an inline gate tell each other. Each has a folder that only it can write, and
// keeps one note there. Files outlive a restart of either side, and give steer no socket to listen on.
//
//   DIR/steer/note, and what steer found of the kubelet
//   DIR/serve/note, and DIR/serve/alive, which serve keeps locked
#pragma once

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/net/address.h"

#define STEER_FOLDER "steer"
#define SERVE_FOLDER "serve"
#define NOTE_FILE "note"
#define ALIVE_FILE "alive"
#define KUBELET_URL_FILE "kubelet-url" // written last, so it says that the other files are there
#define PATH_SIZE 1024
// A gate has the configured ports, or else those this much higher.
#define SECOND_PAIR_OFFSET 2

// Milliseconds since the node started. All instants in notes are of this clock.
int64_t node_uptime(void);

enum gap_reason {
    GAP_NODE_STARTED, // no gate had run since then
    GAP_LEASE_ENDED,
    GAP_RULES_REMOVED,
    GAP_GIVEN_BACK,
    GAP_OLDER_CONNECTIONS, // which an observing gate lets run on
    GAP_REASON_COUNT,
};

extern const char *const gap_reason_names[GAP_REASON_COUNT];

// A time in which callers could reach the kubelet without passing a gate. `until` is 0 for no gap.
struct gap {
    int64_t from, until;
    enum gap_reason reason;
};

struct serve_note {
    bool has_second_pair; // of ports. steer takes no number from serve, which could name any of the node's.
    bool enforces;
    bool ready;           // for callers
    bool confirmed;       // a call from the API server has come through it
    int64_t gap_recorded; // the end of the last gap that is in the audit trail
    struct error problem; // why it is not ready, or not confirmed
};

enum hold {
    HOLD_NONE,
    HOLD_STEERED,  // the kubelet's port leads to this pod's gate
    HOLD_REPLACED, // it leads to another pod's
    HOLD_GIVEN_BACK,
    HOLD_COUNT,
};

struct steer_note {
    enum hold hold;
    bool leaving; // steer was told to end, and still needs its gate
    struct gap gap;
    uint64_t older_connections;
    struct error problem; // why the node is not guarded; empty if it is
};

// Readers leave a zeroed note if there is none. They bound every value, since the other side wrote it.
MUST_USE bool serve_note_write(const char *dir, const struct serve_note *note, struct error *error);
void serve_note_read(const char *dir, struct serve_note *note);
MUST_USE bool steer_note_write(const char *dir, const struct steer_note *note, struct error *error);
void steer_note_read(const char *dir, struct steer_note *note);
// Whether that side has written its note lately, as it does every second for as long as it works.
bool note_is_fresh(const char *dir, const char *side);

MUST_USE bool kubelet_url_read(const char *dir, struct file_set *files, struct url *url, struct error *error);

// The lock lasts as long as the process.
MUST_USE bool serve_mark_alive(const char *dir, struct error *error);
bool serve_is_alive(const char *dir);

// Parts, also for the node's claim

void note_path(char path[PATH_SIZE], const char *dir, const char *side, const char *name);
// A reader sees the old contents or the new. Only the owner may read the file.
MUST_USE bool file_replace(const char *path, const struct buf *contents, struct error *error);
// NULL if the file is missing or is not JSON.
cJSON *note_load(const char *path);
// 0 unless the member is a number from 0 to `max`.
int64_t note_number(const cJSON *note, const char *name, int64_t max);
bool note_flag(const cJSON *note, const char *name);
void gap_write(struct buf *out, const char *name, const struct gap *gap);
struct gap gap_read(const cJSON *note, const char *name);

// Far beyond any uptime, and still exact in JSON.
#define NEVER (INT64_C(1) << 50)
