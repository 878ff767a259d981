// Tells what a line of a log is, from the text in front of its JSON. No I/O, and all results borrow from the
// line.
//
// Tools put all sorts of labels in front of a record, so any prefix is accepted, with one exception. A
// program's log message can end in text that a caller chose, and that text must not pass for a record.
#pragma once

#include "lib/base/span.h"

enum line_kind {
    LINE_TEXT,      // no JSON, or JSON that a message quotes
    LINE_GATE_LOG,  // a message of the gate's own
    LINE_JSON,      // `content` starts like JSON
    LINE_TORN_JSON, // the rest of some JSON whose start is lost
    LINE_RUNTIME,   // `content` is what a container wrote: TIME stdout|stderr P|F CONTENT
};

struct line {
    enum line_kind kind;
    struct span prefix, content;
    // LINE_RUNTIME:
    struct span stream;
    bool is_partial; // the stream's next record continues it
};

// `is_wrapped`: the line was taken out of another log's record, where text in front is more likely a message.
struct line line_classify(struct span text, bool is_wrapped);
// Whether the text starts like a JSON object with members, or like a list of objects.
bool starts_like_json(struct span text);
// Whether a log field of this name, such as userAgent, holds what a caller or a tenant wrote.
bool names_callers_text(struct span name);
