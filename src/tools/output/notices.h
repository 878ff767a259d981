// What a command says beside its result, and above all what that result lacks.
#pragma once

#include "tools/output/emit.h"

// Zeroed memory has none. Both buffers hold lines.
struct notices {
    struct buf all;
    struct buf lacks; // those of `all` that make the result incomplete
    bool is_failure;  // some input could not be read or kept, so the exit code is 1
};

void notices_add(struct notices *notices, const char *format, ...) PRINTF_LIKE(2);
// For input that could not be read or kept.
void notices_add_failure(struct notices *notices, const char *format, ...) PRINTF_LIKE(2);
// For what the input itself lacks.
void notices_add_lacks(struct notices *notices, const struct buf *lines);
bool notices_failed(const struct notices *notices);
// For the head of a result, so that a copy of it says so too.
void notices_print_lacks(FILE *out, const struct notices *notices);
// The members `complete` and `notices`.
void notices_emit(struct emitter *emitter, const struct notices *notices);
void notices_free(struct notices *notices);

// Prints each line of `lines` on standard error, as a message of the program.
void print_notices(struct span lines);
