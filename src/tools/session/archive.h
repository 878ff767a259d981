// All the recordings in a command's input. It sorts mixed lines by recording, puts each recording's lines in
// order, drops repeated ones, and adds what the audit log says. It owns the sessions. No I/O.
#pragma once

#include "tools/logs/event.h"
#include "tools/logs/unwrap.h"
#include "tools/session/session.h"

#define ARCHIVE_SESSION_LIMIT 100000
// For lines that came before their turn, and frames that are not whole yet.
#define ARCHIVE_WAITING_LIMIT (256 * MIB)

// Zero it, and set what is wanted of the first group. It must not move.
struct archive {
    EVP_PKEY *key;
    struct span only; // read only recordings whose ID starts with this
    void (*take)(struct archive *archive, struct session *session, const struct moment *moment);
    void (*closed)(struct archive *archive, struct session *session); // after its last moment

    struct table sessions; // listed in the order in which they were met
    struct table early_lines;
    size_t waiting;
    const char *problem; // a limit that was reached
};

// These two fit a log reader's `peek` and `take`, with the archive as their context.
record_fn archive_take_record;
void archive_take_event(void *context, const struct log_event *event);
// After all input. Fails if some of it could not be kept.
MUST_USE bool archive_finish(struct archive *archive, struct error *error);
void archive_free(struct archive *archive);

// NULL unless the input has lines of it, or an event that names it.
struct session *archive_find(const struct archive *archive, struct span id);
// The next such session; the first after NULL.
struct session *archive_next(const struct archive *archive, const struct session *session);
