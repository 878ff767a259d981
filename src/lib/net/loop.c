#include "lib/net/loop.h"

#include <signal.h>
#include <stdlib.h>

static uv_loop_t loop;
static uv_prepare_t before_poll;
static uv_check_t after_poll;
static struct list deferred, deferred_last;

void loop_run_deferred(void)
{
    for (struct link *link; (link = list_pop(deferred.first ? &deferred : &deferred_last));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
}

void loop_end_event(size_t batch)
{
    if (deferred.count >= batch)
        loop_run_deferred();
}

static void on_before_poll(uv_prepare_t *handle)
{
    (void)handle;
    loop_run_deferred();
}

// Tasks may still read the memory of closed handles, which libuv releases next.
static void on_after_poll(uv_check_t *handle)
{
    (void)handle;
    loop_run_deferred();
}

bool loop_init(struct error *error)
{
    // From 1.45 libuv would use io_uring, whose operations seccomp cannot see.
    setenv("UV_USE_IO_URING", "0", 1);
    signal(SIGPIPE, SIG_IGN);
    int result = uv_loop_init(&loop);
    if (result < 0)
        return fail(error, "cannot start the event loop: %s", uv_strerror(result));
    uv_prepare_init(&loop, &before_poll);
    uv_prepare_start(&before_poll, on_before_poll);
    uv_check_init(&loop, &after_poll);
    uv_check_start(&after_poll, on_after_poll);
    return true;
}

uv_loop_t *loop_get(void)
{
    return &loop;
}

void loop_run(void)
{
    uv_run(&loop, UV_RUN_DEFAULT);
}

void loop_stop(void)
{
    uv_stop(&loop);
}

static void on_time_up(void *context)
{
    (void)context;
    loop_stop();
}

void loop_run_for(int64_t timeout)
{
    struct timer *deadline = timer_new(on_time_up, NULL);
    if (!deadline)
        return;
    timer_start(deadline, timeout);
    loop_run();
    timer_free(deadline);
}

void loop_close(void)
{
    loop_run_deferred();
    uv_close((uv_handle_t *)&before_poll, NULL);
    uv_close((uv_handle_t *)&after_poll, NULL);
    // The first round may only use up a pending loop_stop.
    uv_run(&loop, UV_RUN_NOWAIT);
    uv_run(&loop, UV_RUN_NOWAIT);
}

int64_t loop_now(void)
{
    return (int64_t)uv_now(&loop);
}

int64_t loop_round_age(void)
{
    return (int64_t)(uv_hrtime() / 1000000) - loop_now();
}

void loop_defer(struct task *task)
{
    if (!task_is_waiting(task))
        list_append(&deferred, &task->link);
}

void loop_defer_last(struct task *task)
{
    if (!task_is_waiting(task))
        list_append(&deferred_last, &task->link);
}

// A request starts and stops several deadlines that hardly ever pass. So libuv's timer is left running, and
// is moved only when it would ring too late.
struct timer {
    uv_timer_t handle;
    int64_t due; // or 0 while it is stopped
    void (*expired)(void *context);
};

struct timer *timer_new(void (*expired)(void *context), void *context)
{
    struct timer *timer = malloc(sizeof *timer);
    if (!timer)
        return NULL;
    *timer = (struct timer){.expired = expired};
    uv_timer_init(&loop, &timer->handle);
    timer->handle.data = context;
    return timer;
}

static void on_timer(uv_timer_t *handle)
{
    struct timer *timer = CONTAINER_OF(handle, struct timer, handle);
    if (timer->due > loop_now()) {
        uv_timer_start(handle, on_timer, (uint64_t)(timer->due - loop_now()), 0);
    } else if (timer->due != 0) {
        timer->due = 0;
        timer->expired(handle->data);
        loop_end_event(0);
    }
}

void timer_start(struct timer *timer, int64_t delay)
{
    // Never 0: libuv 1.44 would run a timer that restarts itself without polling in between.
    delay = MIN(MAX(delay, 1), INT64_MAX - loop_now());
    timer->due = loop_now() + delay;
    if (!uv_is_active((uv_handle_t *)&timer->handle) || uv_timer_get_due_in(&timer->handle) > (uint64_t)delay)
        uv_timer_start(&timer->handle, on_timer, (uint64_t)delay, 0);
}

void timer_stop(struct timer *timer)
{
    timer->due = 0;
}

static void on_timer_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct timer, handle));
}

void timer_free(struct timer *timer)
{
    if (timer)
        uv_close((uv_handle_t *)&timer->handle, on_timer_closed);
}
