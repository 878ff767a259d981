// The plain source: one request to the upstream, whose answer is passed on as it comes.
#pragma once

#include "gate/relay/source.h"

// It lives inside its owner.
struct fetch_source {
    struct source source;
    struct fetch fetch;
};

// Readies zeroed or stopped memory.
struct source *fetch_source_init(struct fetch_source *own);

// For every kind of source: raises `failed`, with the words for a fetch that has failed in this way.
void source_report_failure(struct source *source, enum failure failure, const char *problem);
