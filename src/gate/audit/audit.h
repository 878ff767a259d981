// The audit trail's front door. It passes each event through the audit policy, counts a party's excess
// refusals in summaries, numbers the rest, and offers them to the sinks without ever waiting for one. It owns
// the sinks; a receipt belongs to the request that waits for it.
#pragma once

#include "gate/audit/sink.h"
#include "lib/base/list.h"
#include "lib/formats/event.h"

struct audit_options {
    struct sink *collector_sink; // or NULL; the audit takes it over, also if it fails
    struct log_options log;      // no path: no log
    const char *policy_file, *webhook_config_file;
    const char *sensitive_log_path; // rotated like the log; may be NULL
    int64_t sensitive_min_age;      // for which that log keeps each event
    bool never_refuses;             // as under --observe-only: nobody waits for a receipt
    const char *gate_name;          // in each event's sequence; NULL for the host's name
    size_t memory_limit;            // for all that auditing holds, in bytes; 0 for the default
};

// An error names the flag at fault.
struct audit *audit_new(const struct audit_options *options, struct error *error);
// Starts the threads that write the logs.
MUST_USE bool audit_start(struct audit *audit, struct error *error);
void audit_free(struct audit *audit);

// A refusal that a sink cannot take goes into a summary. Any other such event is counted as dropped.
void audit_record(struct audit *audit, const struct audit_event *event);

struct audit_receipt {
    void (*done)(struct audit_receipt *receipt, bool written);
    // Why it was not written: its party has used up its share of the sensitive log. Nothing was recorded, so
    // the request is one to refuse with 429.
    bool over_share;

    struct link link;
    uint64_t number;   // of its event
    size_t sinks_left; // that have yet to write it
    bool lost;
};

// Marks a time in which the node was unguarded, in every sink and whatever the policy says. False if a sink
// had no room for it.
bool audit_record_unguarded(struct audit *audit, struct span node, int64_t from_micros, int64_t until_micros,
                            struct span reason);

// Records a sensitive request's first event, whatever stages the policy omits, and says whether every sink
// wrote it. The level None counts as written. `done` may be called before this returns.
void audit_record_first(struct audit *audit, const struct audit_event *event, struct audit_receipt *receipt);
// Safe at any time, also on zeroed memory.
void audit_receipt_cancel(struct audit_receipt *receipt);

// Ends the trail with the summaries and a mark, and runs the loop until the sinks have caught up or
// `timeout` has passed.
void audit_flush(struct audit *audit, int64_t timeout);
void audit_reopen(struct audit *audit);
// Each log's path if it is a regular file, or NULL.
const char *audit_log_file(const struct audit *audit);
const char *audit_sensitive_log_file(const struct audit *audit);
void audit_write_metrics(const struct audit *audit, struct buf *out);
