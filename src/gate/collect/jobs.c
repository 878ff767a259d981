#include "gate/collect/jobs.h"

#include <stdlib.h>

// A bucket takes long over each file, but takes many at once.
#define THREAD_COUNT 8

struct party_jobs {
    struct list waiting;
    struct link turn; // among the parties that have a job waiting and none running
    bool is_running;
};

PARTY_PART(struct party_jobs, jobs_of)

static struct list turns;
static size_t running;

static void start_next_jobs(void);

static void take_place_in_turn(struct party_jobs *jobs)
{
    if (jobs->waiting.count == 0 || jobs->is_running)
        list_remove(&jobs->turn);
    else if (!jobs->turn.list)
        list_append(&turns, &jobs->turn);
}

static void work(struct blocking_work *blocking)
{
    struct job *job = CONTAINER_OF(blocking, struct job, blocking);
    job->work(job);
}

static void on_worked(struct blocking_work *blocking)
{
    struct job *job = CONTAINER_OF(blocking, struct job, blocking);
    struct party *party = job->party;
    running--;
    jobs_of(party)->is_running = false;
    take_place_in_turn(jobs_of(party));
    job->party = NULL;
    job->done(job);
    party_unref(party);
    start_next_jobs();
}

static void start_next_jobs(void)
{
    while (running < THREAD_COUNT && turns.count > 0) {
        struct party_jobs *jobs = CONTAINER_OF(list_pop(&turns), struct party_jobs, turn);
        struct job *job = CONTAINER_OF(list_pop(&jobs->waiting), struct job, link);
        jobs->is_running = true;
        running++;
        job->blocking = (struct blocking_work){.run = work, .done = on_worked};
        blocking_work_start(&job->blocking);
    }
}

void jobs_init(void)
{
    // One more than the jobs have, for looking up the API server's name.
    setenv("UV_THREADPOOL_SIZE", "9", true);
    _Static_assert(THREAD_COUNT + 1 == 9, "as in the variable");
}

void job_start(struct job *job, struct party *party)
{
    job->party = party_ref(party);
    list_append(&jobs_of(party)->waiting, &job->link);
    take_place_in_turn(jobs_of(party));
    start_next_jobs();
}

bool job_cancel(struct job *job)
{
    if (!job->link.list)
        return !job->party;
    list_remove(&job->link);
    take_place_in_turn(jobs_of(job->party));
    party_unref(job->party);
    job->party = NULL;
    return true;
}

void jobs_finish(void)
{
    while (running > 0)
        uv_run(loop_get(), UV_RUN_ONCE);
}
