// Records exec and attach tunnels: the bytes of both directions as they are, with their times. Nothing here
// decodes them. Each recording has a thread of its own for its file, so a slow disk holds up nobody else.
//
// Input that cannot be stored fails a recording. Output that cannot only makes it partial.
//
//   State     Next      When
//   STARTING  OPEN      the first line is in the file; raises `ready`
//   STARTING  FAILED    it cannot be written; raises `failed`
//   OPEN      FAILED    input cannot be stored, or memory runs out; raises `failed`
//   any       ENDING    recording_end; `closed` follows once the file is, and the recording frees itself
#pragma once

#include "gate/audit/sink.h"
#include "gate/record/store.h"
#include "gate/upstream/collector.h"
#include "lib/net/party.h"

struct recorder_options {
    struct store_options store; // no folder: nothing is recorded
    const char *key_file;       // may be NULL
    uint64_t max_size;          // of one recording's output, in bytes
};

// `collector` is NULL, or outlives the recorder. An error names the flag at fault.
struct recorder *recorder_new(const struct recorder_options *options, struct collector_link *collector,
                              struct error *error);
// With a collector: see event_files.h. Free it before the recorder.
struct sink *recorder_new_event_sink(struct recorder *recorder, size_t memory);
// Starts a thread, so call it inside the sandbox.
MUST_USE bool recorder_start(struct recorder *recorder, size_t backlog_limit, struct error *error);
// These four accept NULL.
// Once every recording has been ended, runs the loop until their files are closed or `timeout` has passed.
// Either way each raises `closed`, so call it before audit_flush.
void recorder_flush(struct recorder *recorder, int64_t timeout);
// After audit_flush: see uploader_flush.
void recorder_flush_uploads(struct recorder *recorder, int64_t timeout);
void recorder_write_metrics(const struct recorder *recorder, struct buf *out);
void recorder_free(struct recorder *recorder);

// None is raised from within a call below.
struct recording_events {
    void (*ready)(void *owner);
    // These bytes of the caller's are in the file, and only now may go upstream.
    void (*input_recorded)(void *owner, struct span bytes);
    void (*progressed)(void *owner); // recording_backlog has shrunk
    void (*failed)(void *owner, const char *problem);
    // The last event. `failed` is false if the recording lacks no more than output past a limit.
    void (*closed)(void *owner, const struct recording_note *note, bool failed);
};

// `request` is any event of the request. `party` pays for the memory. NULL, with a constant `problem`, if
// there can be no recording.
struct recording *recording_start(struct recorder *recorder, const struct audit_event *request,
                                  struct party *party, const struct recording_events *events, void *owner,
                                  const char **problem);
// Adds LINE_PROTOCOL, LINE_INPUT, LINE_OUTPUT or LINE_STATUS.
void recording_add(struct recording *recording, enum line_type type, struct span bytes);

// Whether so much waits for the disk, together with `more`, that no more should be read.
bool recording_is_behind(const struct recording *recording, size_t more);

// After it, only `input_recorded` and `closed` are raised.
void recording_end(struct recording *recording, enum outcome outcome);
