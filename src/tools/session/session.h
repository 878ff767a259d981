// One exec or attach, with its recording as it is read back: the lines, taken in order, are checked against
// the digest, unsealed and decoded. The archive owns each session. No I/O.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/table.h"
#include "lib/formats/exec_status.h"
#include "tools/logs/selection.h"
#include "tools/session/decoder.h"
#include "tools/session/spool.h"
#include "tools/session/stored_line.h"

#include <openssl/evp.h>

#define MICROS_PER_SECOND 1000000

enum integrity {
    INTEGRITY_VERIFIED,   // it is whole, and its digest is the one in its audit event
    INTEGRITY_STORED,     // the collector has all of it, and it was not fetched
    INTEGRITY_UNVERIFIED, // it looks whole, but that event was not given
    INTEGRITY_PARTIAL,    // the gate could not keep all of it
    INTEGRITY_UNFINISHED, // it has no last line and no such event: it still runs, or its gate was killed
    INTEGRITY_ALTERED,
    INTEGRITY_MISSING,    // a gate's log has the session, and none of its lines was given
    INTEGRITY_UNRECORDED, // no gate saw it, or the one that did made no recording
    INTEGRITY_NOT_GIVEN,  // the command was given no recordings at all, and needs none
    INTEGRITY_COUNT,
};

extern const char *const integrity_names[INTEGRITY_COUNT];

struct session {
    struct table_entry entry;
    struct arena arena;
    const char *id;

    // From the recording, or else from the audit log or the collector. NULL where none says.
    const char *labels[LABEL_SEALED_KEY];
    const char *outcome;
    const char *failure; // what the caller was told, if it got no exit code
    const char *lack;    // why the recording is partial
    struct buf target;   // the path and query
    int64_t started;     // in microseconds since 1970
    uint64_t omitted;    // bytes of output
    int exit_code;
    bool was_opened, is_partial;

    // From the audit log or the collector alone:
    const char *person, *expected_sha256, *claimed_command;
    struct span users; // the names in `person`, each ending in a NUL
    enum attribution attribution;
    uint64_t duration; // in microseconds
    bool has_gate_event, has_last_event, names_recording;
    bool awaits_rest;     // the collector has not received its end
    enum integrity state; // in place of INTEGRITY_MISSING, if `has_state`
    bool has_state;

    // From the recording alone:
    bool has_lines, has_limit, ended;
    bool locked;            // it is sealed, and there is no key or the wrong one
    uint64_t micros;        // of its latest line
    uint64_t opened_micros; // when the kubelet answered
    unsigned columns, rows; // the terminal's first size; 0 if the caller never said
    const char *doubt;      // why the decoded text may differ from what ran; set by session_close
    const char *alteration; // how it is known not to be what the gate wrote
    struct kept_lines kept; // for the archive

    // While it is read:
    moment_fn *take; // optional
    void *context;
    uint64_t next_number;
    EVP_MD_CTX *digest;
    EVP_CIPHER_CTX *cipher;
    struct decoder *decoder;
    char sha256[SHA256_HEX_SIZE];
};

// NULL when out of memory.
struct session *session_new(struct span id);
// The line must be the next one. `key` may be NULL. Leaves in `text` the line as the gate wrote it. False
// when out of memory.
MUST_USE bool session_take_line(struct session *session, const struct stored_line *line, EVP_PKEY *key,
                                struct buf *text);
// After the last line. It may be called again.
void session_close(struct session *session);
void session_free(struct session *session);

enum integrity session_integrity(const struct session *session);
// Whether its digest is the one in its audit event, which also holds for a partial one.
bool session_matches_digest(const struct session *session);
// How it is known not to be what the gate wrote, or NULL.
const char *session_alteration(const struct session *session);
// False if it was altered, or there is a doubt.
bool session_is_sound(const struct session *session);
// Whether it is sound, and lacks nothing as far as is known.
bool session_is_whole(const struct session *session);
// Whether it was ended by something other than its command or its caller.
bool session_was_cut(const struct session *session);
// Whether the command asked for a terminal.
bool session_has_terminal(const struct session *session);
// The command, quoted as for a shell; nothing for an attach.
void session_write_command(struct buf *out, const struct session *session);
struct span session_container(const struct session *session);
// Without a name, all that is known is who called the gate.
struct span session_person(const struct session *session);
// By ID, place and time, which its first line or any of its events tells.
bool session_may_be_selected(const struct session *session, const struct selection *selection);
bool session_is_selected(const struct session *session, const struct selection *selection);

static inline struct span session_label(const struct session *session, enum label label)
{
    return span_of(session->labels[label]);
}

// In seconds since 1970.
static inline int64_t session_time(const struct session *session)
{
    return session->started / MICROS_PER_SECOND;
}

// In microseconds, as far as is known.
static inline uint64_t session_duration(const struct session *session)
{
    return session->ended ? session->micros : MAX(session->micros, session->duration);
}
