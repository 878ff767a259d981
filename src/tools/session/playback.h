// What a session's output looks like once it is safe to send to a terminal, and its two forms: an asciicast,
// and a replay in the reviewer's own terminal.
#pragma once

#include "tools/session/session.h"
#include "tools/session/terminal.h"

#include <stdio.h>

// Zero it, and set the first group.
struct playback {
    FILE *out;
    const struct session *session;
    bool with_input;    // for an asciicast
    double speed;       // for a replay, as is the next
    int64_t idle_limit; // the longest pause; 0 for none

    bool has_terminal, out_of_memory;
    struct terminal_filter filters[CHANNEL_STDERR + 1];
    struct buf text; // of the moment at hand
    uint64_t micros; // of the one before
};

// asciicast v2, which asciinema plays.
void asciicast_begin(struct playback *playback);
moment_fn asciicast_take;

// At the recorded pace. Whatever ends it, the terminal's modes are put back.
void replay_begin(struct playback *playback);
moment_fn replay_take;
void replay_end(struct playback *playback);
