// The process's one event loop, with timers and deferred work. A round is one poll for events, and all that
// follows from it. Tasks live inside their owners; timers are made and freed by them.
#pragma once

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/list.h"

#include <uv.h>

MUST_USE bool loop_init(struct error *error);
uv_loop_t *loop_get(void);
// Runs until loop_stop, and may be called again afterwards.
void loop_run(void);
// The same, but for no longer than `timeout`. It returns at once when out of memory.
void loop_run_for(int64_t timeout);
void loop_stop(void);
// Finishes closing what was closed, before the process exits.
void loop_close(void);
// Monotonic milliseconds, as of the start of this round.
int64_t loop_now(void);
// Milliseconds since then.
int64_t loop_round_age(void);

// Work that runs when no caller is left on the stack, and before this round ends. Other events may
// come first.
struct task {
    struct link link;
    void (*run)(struct task *task);
};

// A task that is already waiting runs only once.
void loop_defer(struct task *task);
// The same, but only when no ordinary task is left, not even one that was deferred later.
void loop_defer_last(struct task *task);
// The last statement of a callback from libuv: runs the tasks, unless fewer than `batch` have gathered.
void loop_end_event(size_t batch);
// Only from outside the loop, as when shutting down.
void loop_run_deferred(void);

static inline bool task_is_waiting(const struct task *task)
{
    return task->link.list != NULL;
}

static inline void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

// NULL when out of memory. A timer may be freed at any time, its own callback included.
struct timer *timer_new(void (*expired)(void *context), void *context);
// Replaces any earlier start.
void timer_start(struct timer *timer, int64_t delay);
void timer_stop(struct timer *timer);
void timer_free(struct timer *timer);
