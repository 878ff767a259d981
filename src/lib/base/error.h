// A failure in words, for the person who has to mend it.
#pragma once

#include "lib/base/compiler.h"

struct error {
    char text[640];
};

void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
// Puts "CONTEXT: " in front of the text.
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

// Both are false, so that a failing function ends in `return fail(error, ...)`.
#define fail(error, ...) (error_set(error, __VA_ARGS__), false)
#define fail_in(error, ...) (error_prefix(error, __VA_ARGS__), false)
#define fail_memory(error) fail(error, "out of memory")
