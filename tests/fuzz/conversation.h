// Plays a script against the real server, as both the caller and the owner of its calls.
//
// A script is what the caller sends, broken up by "|>" and one letter:
//   w, W  the oldest open call writes a little, or 48 KiB     e  it ends whole       b  it breaks off
//   u     it switches protocols, if the caller asked          p  it pauses or resumes its tunnel
//   n     it goes to the back of the line                     i  calls are answered at once, or no longer
//   s     the caller stops reading, or starts again           r  it repeats its last bytes 40 times
//   x     it hangs up                                         t  the deadline passes
//   d     the server drains                                   q  the server stops
//   m     the memory budget runs out, until the next m        a  the oldest call gets a party of its own
// Any other letter only splits the bytes into two reads.
#pragma once

#include "gate/listen/call.h"
#include "lib/base/list.h"

#define ANSWER_LIMIT 250

// Each byte of a body is the index of its answer.
struct answer {
    struct call *call; // while it is open
    struct link link;
    int status; // 0 until it has begun
    size_t written;
    bool bodiless, whole, paused, expects_drain;
};

struct conversation {
    struct answer answers[ANSWER_LIMIT];
    size_t count; // calls beyond the limit are broken off at once
    struct span output;
};

// Requires that each call ends or is reported gone exactly once, that limits hold, and that a connection
// without calls does not stay open. The result is valid until the next run.
const struct conversation *conversation_run(struct span script, bool http2);
