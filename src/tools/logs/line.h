// Tells what a line of a log is, from the text in front of its JSON. No I/O, and all results borrow from the
// line.
//
// Tools put all sorts of labels in front of an entry, so any prefix is accepted, with one exception. A
// program's log message can end in text that a caller chose, and that text must not pass for an entry.
#pragma once

#include "lib/base/span.h"

enum log_line_kind {
    LOG_LINE_TEXT,      // no JSON, or JSON that a message quotes
    LOG_LINE_GATE_LOG,  // a message of the gate's own
    LOG_LINE_JSON,      // `content` starts like JSON
    LOG_LINE_TORN_JSON, // the rest of some JSON whose start is lost
    LOG_LINE_RUNTIME,   // `content` is what a container wrote: TIME stdout|stderr P|F CONTENT
};

struct log_line {
    enum log_line_kind kind;
    struct span prefix, content;
    // LOG_LINE_RUNTIME:
    struct span stream;
    bool is_partial; // the stream's next entry continues it
};

// `is_wrapped`: the line was taken out of another log's entry, where text in front is more likely a message.
struct log_line line_classify(struct span text, bool is_wrapped);
// Whether the text starts like a JSON object with members, or like a list of objects, which may be strings.
bool starts_like_json(struct span text);
// Whether a log field of this name, such as userAgent, holds what a caller or a tenant wrote.
bool names_callers_text(struct span name);
