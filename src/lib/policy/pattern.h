// A path with captures, such as /exec/{namespace}/{pod}/{container} or /logs/{path...}.
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/policy/path.h"

enum part_kind {
    PART_LITERAL,
    PART_LABEL,     // {namespace}, {container}, {uid}
    PART_SUBDOMAIN, // {pod}
    PART_SEGMENT,   // any other {name}
    PART_REST,      // {name...}: one or more segments
};

struct part {
    enum part_kind kind;
    struct span text; // the literal, or the capture's name
};

struct pattern {
    const char *text;
    struct part *parts;
    size_t count;
};

// Some of a path's segments.
struct segments {
    const struct span *items;
    size_t count;
    bool trailing_slash;
};

// The pattern borrows `text`.
MUST_USE bool pattern_parse(const char *text, struct arena *arena, struct pattern *pattern,
                            struct error *error);
// The part that captures `name`, or NULL.
const struct part *pattern_find(const struct pattern *pattern, struct span name);
bool pattern_matches(const struct pattern *pattern, struct segments segments);
bool patterns_overlap(const struct pattern *a, const struct pattern *b);
// Writes `form` with what `matched` captured from `segments`.
void pattern_write(struct buf *out, const struct pattern *form, const struct pattern *matched,
                   struct segments segments);
