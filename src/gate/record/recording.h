// Records exec and attach tunnels: the bytes of both directions as they are, with their times. Nothing here
// decodes them. Each recording has a thread of its own for its file, so a slow disk holds up nobody else.
//
// The gate owns the recorder, and the recorder owns the recordings. A tunnel borrows its recording from
// recording_start to recording_end; the recording lives on until its file is closed.
//
//   starting  the first line is being written   -> open (`ready`), or failed
//   open      bytes are added and written       -> failed (`failed`, or a false recording_add), or ending
//   failed    nothing more is added             -> ending
//   ending    recording_end was called          -> closed, with the file; or at exit, if the disk is stuck
//   closed    the last audit event is out      -> freed
#pragma once

#include "gate/audit/audit.h"
#include "gate/record/store.h"
#include "lib/formats/recording_line.h"
#include "lib/net/party.h"

#define SHORT_OF_MEMORY "the gate is short of memory"

struct recorder_options {
    struct store_options store; // no folder: nothing is recorded
    const char *key_file;       // may be NULL
    uint64_t max_size;          // of one recording, in bytes
};

// An error names the flag at fault. `audit` must outlive the recorder.
struct recorder *recorder_new(const struct recorder_options *options, struct audit *audit,
                              struct error *error);
// Starts a thread, so call it inside the sandbox.
MUST_USE bool recorder_start(struct recorder *recorder, size_t backlog_limit, struct error *error);
// Once every tunnel has ended, runs the loop until their files are closed or `timeout` has passed. Call it
// before audit_flush. Both accept NULL.
void recorder_flush(struct recorder *recorder, int64_t timeout);
void recorder_free(struct recorder *recorder);

// None is called from within a call below. After recording_end, only `input_recorded` and `closed` are.
struct recording_events {
    void (*ready)(void *owner); // the file exists: forward the request
    // These bytes of the caller's are in the file, and only now may go upstream.
    void (*input_recorded)(void *owner, struct span bytes);
    void (*progressed)(void *owner); // recording_backlog has shrunk
    void (*failed)(void *owner, const char *problem);
    void (*closed)(void *owner); // no other follows, so the owner may free itself
};

// `request` is any event of the request. `party` pays for the memory. NULL, with a constant `problem`, if
// there can be no recording.
struct recording *recording_start(struct recorder *recorder, const struct audit_event *request,
                                  struct party *party, const struct recording_events *events, void *owner,
                                  const char **problem);
// Adds LINE_PROTOCOL, LINE_INPUT or LINE_OUTPUT. If it is false, end the tunnel and pass none of the bytes
// on.
MUST_USE bool recording_add(struct recording *recording, enum line_type type, struct span bytes,
                            const char **problem);

// The bytes that are not in the file yet. Above the limit, read neither side of the tunnel.
size_t recording_backlog(const struct recording *recording);
size_t recording_backlog_limit(const struct recording *recording);

// In place of audit_record, for the request's last event. That is written once the file is closed, with the
// file's name and digest.
void recording_end(struct recording *recording, const struct audit_event *last);
