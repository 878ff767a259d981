#include "lib/net/blocking.h"

#include <stdlib.h>
#include <unistd.h>

static size_t running;

static void leave_without_waiting(int exit_code, void *unused)
{
    (void)unused;
    if (running > 0 && fflush(NULL) == 0)
        _exit(exit_code);
}

void blocking_note_start(void)
{
    static bool registered;
    registered = registered || on_exit(leave_without_waiting, NULL) == 0;
    running++;
}

void blocking_note_end(void)
{
    running--;
}

static void run(uv_work_t *request)
{
    struct blocking_work *work = CONTAINER_OF(request, struct blocking_work, request);
    work->run(work);
}

static void on_done(uv_work_t *request, int status)
{
    (void)status;
    struct blocking_work *work = CONTAINER_OF(request, struct blocking_work, request);
    blocking_note_end();
    work->is_running = false;
    work->done(work);
    loop_end_event(0);
}

void blocking_work_start(struct blocking_work *work)
{
    work->is_running = true;
    uv_queue_work(loop_get(), &work->request, run, on_done);
    blocking_note_start();
}
