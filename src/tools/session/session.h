// One recording as it is read back: its lines, taken in order, are checked against the digest, unsealed and
// decoded. The archive owns each session. No I/O.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/table.h"
#include "tools/session/decoder.h"
#include "tools/session/stored_line.h"

#include <openssl/evp.h>

#define EXIT_CODE_UNKNOWN (-1)

enum integrity {
    INTEGRITY_VERIFIED,   // it is whole, and its digest is the one in its audit event
    INTEGRITY_UNVERIFIED, // it looks whole, but that event was not given
    INTEGRITY_PARTIAL,    // the gate could not keep all of it
    INTEGRITY_UNFINISHED, // it has no last line and no such event: it still runs, or its gate was killed
    INTEGRITY_ALTERED,
    INTEGRITY_MISSING,    // a gate's log has the session, and none of its lines was given
    INTEGRITY_UNRECORDED, // no gate saw it, or the one that did made no recording
    INTEGRITY_COUNT,
};

extern const char *const integrity_names[INTEGRITY_COUNT];

struct session {
    struct table_entry entry;
    struct archive *archive;
    void *extra; // for the archive's owner
    struct arena arena;
    const char *id;

    // From the recording, or else from the audit log. NULL where neither says.
    const char *labels[LABEL_SEALED_KEY];
    const char *outcome;
    const char *failure; // what the caller was told, if it got no exit code
    const char *lack;    // why the recording is partial
    struct buf target;   // the path and query
    int64_t time;        // in seconds since 1970
    uint64_t micros;     // how long it lasted, as far as is known
    uint64_t omitted;    // bytes of output
    int exit_code;
    bool was_opened, is_partial;

    // From the audit log alone:
    const char *person, *expected_sha256;
    struct span users; // the names in `person`, each ending in a NUL
    bool has_gate_event, has_last_event, names_recording;

    // From the recording alone:
    bool has_lines, has_limit, ended;
    bool locked;            // it is sealed, and there is no key or the wrong one
    const char *doubt;      // why the decoded text may differ from what ran; set by session_close
    const char *alteration; // how it is known not to be what the gate wrote

    // While it is read:
    uint64_t next_number;
    EVP_MD_CTX *digest;
    EVP_CIPHER_CTX *cipher;
    struct decoder *decoder;
    char sha256[SHA256_HEX_SIZE];
};

// The line must be the next one. `key` may be NULL; `take` gets the session as its context. False when out of
// memory.
MUST_USE bool session_take_line(struct session *session, const struct stored_line *line, EVP_PKEY *key,
                                moment_fn *take);
// `text` is what came on the error stream. False when out of memory.
MUST_USE bool session_take_status(struct session *session, struct span text);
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
