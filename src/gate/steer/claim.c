#include "gate/steer/claim.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define GUARDED_FILE "last-guarded" // only its time counts
#define LOCK_ATTEMPTS 100
#define LOCK_PAUSE_MICROS 10000

int claim_open_lock(const char *dir, struct error *error)
{
    char path[PATH_SIZE];
    note_path(path, dir, ".", "lock");
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        error_set(error, "cannot open %s: %s", path, strerror(errno));
    return fd;
}

static bool set_lock(int lock, short type)
{
    return fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = type}) == 0;
}

bool claim_note_guarded(const char *disk_dir, struct error *error)
{
    char path[PATH_SIZE];
    note_path(path, disk_dir, ".", GUARDED_FILE);
    return file_replace(path, &(struct buf){.data = ""}, error);
}

// Never later than the node's start, and just that if it has never been guarded.
static int64_t last_guarded(const char *disk_dir)
{
    char path[PATH_SIZE];
    note_path(path, disk_dir, ".", GUARDED_FILE);
    int64_t micros = file_version_of(path).modified_nanos / 1000;
    return micros > 0 ? MIN(node_uptime() - (clock_wall_micros() - micros) / 1000, 0) : 0;
}

void claim_free(struct claim *claim)
{
    buf_free(&claim->release);
    buf_free(&claim->listing);
}

bool claim_begin(const char *dir, const char *disk_dir, int lock, struct claim *claim)
{
    for (int left = LOCK_ATTEMPTS; !set_lock(lock, F_WRLCK); usleep(LOCK_PAUSE_MICROS))
        if (--left == 0)
            return false;
    char path[PATH_SIZE];
    note_path(path, dir, ".", "claim");
    AUTO_JSON cJSON *json = note_load(path);
    claim_free(claim);
    *claim = (struct claim){
        .has_second_pair = note_flag(json, "secondPair"),
        .older_since = note_number(json, "olderSince", NEVER),
        .serving = note_flag(json, "serving"),
        .leaving = note_flag(json, "leaving"),
        .confirmed = note_flag(json, "confirmed"),
        .cuts_older = note_flag(json, "cutsOlder"),
        .checked = note_number(json, "checked", node_uptime()),
        .lease_end = note_number(json, "leaseEnd", NEVER),
        .open = gap_read(json, "open"),
        .unrecorded = gap_read(json, "unrecorded"),
    };
    snprintf(claim->owner, sizeof claim->owner, "%.*s", SPAN_ARG(span_of(json_get_string(json, "owner"))));
    buf_add_text(&claim->listing, json_get_string(json, "listing"));
    buf_add_text(&claim->release, json_get_string(json, "release"));
    if (!json)
        claim_note_opening(claim, last_guarded(disk_dir), GAP_NODE_STARTED);
    return true;
}

bool claim_commit(const char *dir, int lock, const struct claim *claim, struct error *error)
{
    char path[PATH_SIZE];
    AUTO_BUF struct buf text = {0};
    note_path(path, dir, ".", "claim");
    buf_printf(&text,
               "{\"serving\":%d,\"leaving\":%d,\"confirmed\":%d,\"cutsOlder\":%d,\"checked\":%" PRId64
               ",\"leaseEnd\":%" PRId64,
               claim->serving, claim->leaving, claim->confirmed, claim->cuts_older, claim->checked,
               claim->lease_end);
    buf_printf(&text, ",\"secondPair\":%d,\"olderSince\":%" PRId64, claim->has_second_pair,
               claim->older_since);
    gap_write(&text, "open", &claim->open);
    gap_write(&text, "unrecorded", &claim->unrecorded);
    json_write_member(&text, "owner", span_of(claim->owner));
    json_write_member(&text, "release", buf_span(&claim->release));
    json_write_member(&text, "listing", buf_span(&claim->listing));
    buf_add_text(&text, "}\n");
    bool written = file_replace(path, &text, error);
    set_lock(lock, F_UNLCK);
    return written;
}

void claim_note_opening(struct claim *claim, int64_t from, enum gap_reason reason)
{
    if (!claim_is_open(claim))
        claim->open = (struct gap){from, NEVER, reason};
}

void claim_add_gap(struct claim *claim, struct gap gap)
{
    if (claim->unrecorded.until == 0 || gap.from < claim->unrecorded.from)
        claim->unrecorded = gap;
    else
        claim->unrecorded.until = gap.until;
}
