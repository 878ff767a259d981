// Runs work that may block on one of libuv's threads.
#pragma once

#include "lib/net/loop.h"

// It lives inside its owner, who zeroes it and sets the first two.
struct blocking_work {
    void (*run)(struct blocking_work *work);  // on a thread
    void (*done)(struct blocking_work *work); // on the loop; may free the work or start it again
    bool is_running;                          // until `done`. Meanwhile nothing that `run` uses may be freed
    uv_work_t request;
};

void blocking_work_start(struct blocking_work *work);

// For any other use of those threads. At exit libuv waits for them, and a silent name server or a stuck disk
// can hold one for minutes. So while one is in use, the process leaves without waiting.
void blocking_note_start(void);
void blocking_note_end(void);
