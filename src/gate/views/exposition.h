// Reads one line of Prometheus' text format (0.0.4, with quoted UTF-8 names). The result points into the
// line.
#pragma once

#include "lib/base/span.h"

enum line_kind {
    LINE_IGNORED, // empty, or a free comment
    LINE_HELP,
    LINE_TYPE,
    LINE_SAMPLE,
};

enum label {
    LABEL_NAMESPACE,
    LABEL_POD,
    LABEL_VOLUME_CLAIM,
    LABEL_COUNT,
};

// All text is as written, less its quotes. Each character has only one spelling, so it compares as it is.
struct exposition_line {
    enum line_kind kind;
    struct span name;
    struct span type;                // of LINE_TYPE
    struct span labels[LABEL_COUNT]; // of LINE_SAMPLE; empty when absent
    bool has_stray_bytes;            // in quoted or help text, bytes that are not UTF-8
};

// `text` has no line feed. Also refuses a line that repeats one of the labels above, or has two names.
MUST_USE bool exposition_parse(struct span text, struct exposition_line *line);
