// Where a relay's answer comes from. There are three kinds: a fetch of its own (fetch_source.h), an answer
// that it shares with others (snapshot.h), and a tunnel (tunnel.h). Each has a `struct source` inside.
#pragma once

#include "lib/http/fetch.h"

// None is raised from within an operation, and none after `end`, `failed` or `stop`.
struct source_events {
    void (*head)(void *owner, const struct head *answer);
    void (*data)(void *owner, struct span bytes);
    void (*end)(void *owner);
    void (*failed)(void *owner, enum outcome outcome, const char *message);
};

struct source {
    const struct source_ops *ops;
    const struct source_events *events; // set by the owner, as is `owner`
    void *owner;
    char age[24]; // in whole seconds if it reuses an answer, and otherwise empty
};

struct source_ops {
    // Of `request`, the fields from `remote` on are set. What they point to lasts until `stop`.
    void (*start)(struct source *source, const struct fetch *request);
    void (*pause)(struct source *source, bool paused);
    // `distrusted`: the owner could make no sense of the answer, so nobody else should get it.
    void (*stop)(struct source *source, bool distrusted);
    // Whether it waits for something other than the upstream, under a deadline of its own.
    bool (*is_held_back)(const struct source *source);
};
