// A place that events go to: a log or a webhook. It takes them without waiting, and reports later what became
// of each. The audit module owns the sinks, and calls them on the loop's thread only.
#pragma once

#include "gate/audit/queue.h"
#include "gate/audit/shares.h"
#include "lib/base/error.h"

struct sink {
    const char *name; // its label in metrics
    const struct sink_ops *ops;
    bool only_sensitive; // it gets the events of allowed sensitive requests, and no others
    uint64_t pending, written;
    uint64_t dropped; // a summary counts as all the requests that it stands for
    // The highest numbers of the events that it was meant to have, that it wrote, and that it dropped.
    uint64_t last_due, last_written, last_dropped;
    // Called once for each event that was taken, perhaps from within `take`. It must not call the sink.
    void (*settled)(void *context, const struct event_line *line, bool written);
    void *context;
};

struct sink_ops {
    bool (*take)(struct sink *sink, const struct event_line *line); // false when there is no room
    void (*hurry)(struct sink *sink); // send what is held without the usual wait
    void (*free)(struct sink *sink);
};

// Hands the line to the sink. One that is not taken counts as dropped, unless it is left to a summary.
bool sink_offer(struct sink *sink, const struct event_line *line);
// Counts a line that the sink was meant to have, and does not get.
void sink_drop(struct sink *sink, const struct event_line *line);
// For the sinks: counts these events as written or dropped, reports them and frees them.
void sink_settle(struct sink *sink, struct list *events);

// Of the `memory` that a sink may hold, this much is its queue. The rest is for batches on their way.
static inline size_t sink_queue_size(size_t memory)
{
    return memory / 4 * 3;
}

struct log_options {
    const char *path;   // "-" for standard output
    uint64_t max_size;  // in bytes; 0 for no rotation
    size_t max_backups; // 0 keeps all
    int64_t min_age;    // no backup is removed sooner, however many there are
};

// Opens the file. The thread that writes it starts later, so that it is born inside the sandbox.
struct sink *log_sink_new(const char *name, const struct log_options *options, size_t memory,
                          struct error *error);
MUST_USE bool log_sink_start(struct sink *sink, struct error *error);
// Brings its counts up to date.
void log_sink_settle(struct sink *sink);
void log_sink_reopen(struct sink *sink);
// As of the last write, or of a second ago.
struct log_space log_sink_space(const struct sink *sink);
// The path if it is a regular file, which rotation and reopening need the folder of; otherwise NULL.
const char *log_sink_file(const struct sink *sink);

// `kubeconfig` names the server, and must outlive the sink.
struct sink *webhook_sink_new(const char *kubeconfig, size_t memory, struct error *error);
