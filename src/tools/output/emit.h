// Prints one value as indented JSON or as YAML. A key is NULL at the top and inside a list.
// It writes straight to the caller's stream, and allocates nothing.
#pragma once

#include "tools/output/text.h"

#define EMIT_DEPTH_LIMIT 8

struct emitter {
    FILE *out;
    bool yaml;
    // Zero at first:
    size_t depth;
    struct {
        bool is_list, is_inline, has_items;
    } levels[EMIT_DEPTH_LIMIT];
};

void emit_map(struct emitter *emitter, const char *key);
void emit_list(struct emitter *emitter, const char *key);
// A list of scalars, on one line.
void emit_inline_list(struct emitter *emitter, const char *key);
// Ends the innermost map or list.
void emit_end(struct emitter *emitter);

void emit_string(struct emitter *emitter, const char *key, struct span value);
void emit_number(struct emitter *emitter, const char *key, uint64_t value);
void emit_bool(struct emitter *emitter, const char *key, bool value);
// A list of one string.
void emit_single(struct emitter *emitter, const char *key, struct span value);
// A list of the lines of `text`.
void emit_lines(struct emitter *emitter, const char *key, struct span text);
