// Runs blocking work on libuv's threads, so that a slow volume never holds up the witness. Parties take
// turns, and each has one job running at most. So a node's files have one writer, and no party can occupy the
// threads.
#pragma once

#include "lib/net/blocking.h"
#include "lib/net/party.h"

// It lives inside its owner, who zeroes it and sets the first two. It must last until `done`, or job_cancel.
struct job {
    void (*work)(struct job *job); // on a thread
    void (*done)(struct job *job); // on the loop; may free the job or start it again

    struct party *party; // NULL unless it waits or runs
    struct link link;
    struct blocking_work blocking;
};

// Before the first job, and before anything else uses libuv's threads.
void jobs_init(void);
void job_start(struct job *job, struct party *party);
// False if it is running, and then `done` still follows. Safe on a job that was not started.
MUST_USE bool job_cancel(struct job *job);
// Runs the loop until no job waits or runs.
void jobs_finish(void);
