// The start of each recording as plain text, for the page of audit report. It owns its archive and the texts.
#pragma once

#include "tools/session/archive.h"

#define TRANSCRIPT_SIZE_LIMIT (256 * KIB)
#define TRANSCRIPTS_HELD_LIMIT (64 * MIB)

// It must not move.
struct transcripts {
    struct archive archive; // feed this, finish it, and give it the key if there is one
    size_t held;
};

void transcripts_init(struct transcripts *transcripts);
// Fits the page's transcript_source. False if the input has no recording with this audit ID.
bool transcripts_find(void *context, struct span id, struct buf *text, struct buf *remark);
void transcripts_free(struct transcripts *transcripts);
