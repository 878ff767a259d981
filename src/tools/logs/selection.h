// What the user asked about: whom, where and when. No I/O.
#pragma once

#include "lib/base/document.h"
#include "tools/logs/event.h"
#include "tools/output/emit.h"

// From flags. An empty list, and a NULL, select all.
struct selection {
    struct strings users, namespaces, pods, nodes;
    const char *since_text, *until_text;
    const char *id; // the start of a session's
    // Set by selection_read_times, in seconds since 1970. `until` is itself left out.
    int64_t since, until;
};

// Days, and dates without a time, are those of the local time zone.
MUST_USE bool selection_read_times(struct selection *selection, struct error *error);
bool selection_has_time(const struct selection *selection, int64_t time);
bool selection_has_node(const struct selection *selection, struct span node);
bool selection_has_pod(const struct selection *selection, struct span namespace, struct span pod);
// `others` are further names, each ending in a NUL, of which any will do.
bool selection_has_user(const struct selection *selection, struct span user, struct span others);
bool selection_is_narrowed(const struct selection *selection);

// A sentence that states the period and its time zone, or nothing if no time was given.
void selection_describe_period(const struct selection *selection, struct buf *out);
// The members since, until and timeZone, where they apply.
void selection_emit_period(struct emitter *emitter, const struct selection *selection);
