// A line of a recording as a file or a log store has it. No I/O.
#pragma once

#include "lib/base/json.h"
#include "lib/formats/recording_line.h"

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
