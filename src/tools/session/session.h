// One recording as it is read back: its lines, taken in order, are checked against the digest, unsealed and
// decoded. The archive owns each session. No I/O.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/json.h"
#include "lib/base/table.h"
#include "lib/formats/recording_line.h"
#include "tools/session/decoder.h"

#include <openssl/evp.h>

enum integrity {
    INTEGRITY_VERIFIED,   // its digest is the one in its audit event
    INTEGRITY_UNVERIFIED, // it looks whole, but that event was not given
    INTEGRITY_UNFINISHED, // it has no last line and no such event: it still runs, or its gate was killed
    INTEGRITY_ALTERED,
    INTEGRITY_MISSING, // an event names it, and none of its lines was given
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
    const char *target, *outcome;
    int64_t time; // in seconds since 1970

    // From the audit log alone:
    const char *person, *expected_sha256, *recording_error;
    struct span users; // the names in `person`, each ending in a NUL

    // From the recording alone:
    bool has_lines, ended;
    bool locked;            // it is sealed, and there is no key or the wrong one
    uint64_t micros;        // of its latest line
    int exit_code;          // this and the next are set by session_close
    const char *doubt;      // why the decoded text may differ from what ran
    const char *alteration; // how it is known not to be what the gate wrote

    // While it is read:
    uint64_t next_number;
    EVP_MD_CTX *digest;
    EVP_CIPHER_CTX *cipher;
    struct decoder *decoder;
    char sha256[SHA256_HEX_SIZE];
};

// A line as it was read. It borrows from the JSON.
struct stored_line {
    struct recording_line head;
    struct span data; // in base64
};

// Whether it has the form of those that a gate makes, and so is safe to print.
bool is_audit_id(struct span id);
bool is_recording_line(const cJSON *json);
// False if it is damaged.
MUST_USE bool stored_line_read(const cJSON *json, struct stored_line *line);
// Exactly as the gate wrote it. Returns the length of its head.
size_t stored_line_write(struct buf *out, const struct stored_line *line);

// The line must be the next one. `key` may be NULL; `take` gets the session as its context. False when out of
// memory.
MUST_USE bool session_take_line(struct session *session, const struct stored_line *line, EVP_PKEY *key,
                                moment_fn *take);
// After the last line. It may be called again.
void session_close(struct session *session);
void session_free(struct session *session);

enum integrity session_integrity(const struct session *session);
// False if it was altered, or there is a doubt.
bool session_is_sound(const struct session *session);
// Whether the command asked for a terminal.
bool session_has_terminal(const struct session *session);
// The command, quoted as for a shell; nothing for an attach.
void session_write_command(struct buf *out, const struct session *session);
// A line for each thing that a reader must know before trusting it.
void session_write_remarks(struct buf *out, const struct session *session);
