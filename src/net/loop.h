// The process's one event loop, with timers and deferred work.
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"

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
// Monotonic milliseconds, as of the start of this turn.
int64_t loop_now(void);
// Milliseconds since then.
int64_t loop_turn_age(void);

// Work that runs when no caller is left on the stack, and before this turn of the loop ends. Other events may
// come first.
struct task {
    struct link link;
    void (*run)(struct task *task);
};

// A task that is already waiting runs only once.
void loop_defer(struct task *task);
void loop_run_deferred(void);
size_t loop_deferred_count(void);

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
