// All the sessions in a command's input. It sorts mixed lines by recording, puts each recording's lines in
// order, and drops repeated ones. facts.h adds what the audit log and the collector say. It owns the
// sessions.
#pragma once

#include "tools/session/session.h"

#define ARCHIVE_SESSION_LIMIT 100000
#define ARCHIVE_TOO_MANY "the input has over 100,000 sessions; select fewer, or give fewer files at a time"
// For lines that came before their turn, and frames that are not whole yet.
#define ARCHIVE_WAITING_LIMIT (256 * MIB)
// For the commands and names of all sessions.
#define ARCHIVE_TEXT_LIMIT (512 * MIB)

// Zero it, and set the first group.
struct archive {
    const struct selection *selection;
    EVP_PKEY *key;       // or NULL; the archive frees it
    uint64_t keep_limit; // how many bytes of each recording are kept for archive_replay
    // For a report, which must also work on a log of more sessions than fit: it forgets those of a gate that
    // does not record, and if need be those that ended well.
    bool may_forget;

    struct table sessions; // listed in the order in which they were met
    struct table early_lines;
    struct spool spool;
    size_t waiting, text_size;
    uint64_t forgotten_unrecorded, unseen_count;
    bool expects_recordings, forgets_whole;
    const char *problem; // a limit that was reached
};

// NULL if there is none.
struct session *archive_find(const struct archive *archive, struct span id);
// A session is known by its ID, unless it has a `scope` too. NULL if it is not wanted, or cannot be kept.
struct session *archive_find_or_add(struct archive *archive, struct span id, struct span scope);
void archive_remove(struct archive *archive, struct session *session);
// Fills an empty place with a copy.
void archive_note(struct archive *archive, struct session *session, const char **place, struct span text);
// Counts text that a session keeps.
void archive_charge(struct archive *archive, size_t size);
void archive_give_up(struct archive *archive, const char *problem);

void archive_take_line(struct archive *archive, const struct stored_line *line);
// After all input.
void archive_finish(struct archive *archive);
// The next session; the first after NULL.
struct session *archive_next(const struct archive *archive, const struct session *session);
// Decodes what was kept of the recording again, until `*stop` is true.
MUST_USE bool archive_replay(struct archive *archive, const struct session *session, moment_fn *take,
                             void *context, const bool *stop, struct error *error);
void archive_free(struct archive *archive);
