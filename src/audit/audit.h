// Sends events through the audit policy to the sinks, without ever waiting for one.
#pragma once

#include "audit/event.h"
#include "audit/sink.h"
#include "base/list.h"

#define SINK_LIMIT 2

struct audit_options {
    struct log_options log; // no path: no log
    const char *policy_file, *webhook_config_file;
    const char *sensitive_log_path; // rotated like the log; may be NULL
    size_t memory_limit;            // for all that auditing holds, in bytes; 0 for the default
};

// An error names the flag at fault.
struct audit *audit_new(const struct audit_options *options, struct error *error);
// Starts the thread that writes the log.
MUST_USE bool audit_start(struct audit *audit, struct error *error);
void audit_free(struct audit *audit);

// An event that a sink cannot take is counted as dropped.
void audit_record(struct audit *audit, const struct audit_event *event);

struct audit_receipt {
    void (*done)(struct audit_receipt *receipt, bool written);
    struct link link;
    uint64_t numbers[SINK_LIMIT];
};

// Records an event whatever stages the policy omits, and says whether every sink wrote it. The level None
// counts as written. `done` may be called before this returns.
void audit_record_first(struct audit *audit, const struct audit_event *event, struct audit_receipt *receipt);
// Safe at any time, also on zeroed memory.
void audit_receipt_cancel(struct audit_receipt *receipt);

// Runs the loop until the sinks have caught up, or `timeout` has passed.
void audit_flush(struct audit *audit, int64_t timeout);
void audit_reopen(struct audit *audit);
// The log's path if it is a regular file, or NULL.
const char *audit_log_file(const struct audit *audit);
void audit_write_metrics(const struct audit *audit, struct buf *out);
