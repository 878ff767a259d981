#include "lib/net/socket_schedule.h"

// A body moves faster if it is read several times in a row, while its buffers are in the processor's cache.
// But other sockets are waiting, so a burst ends after so many reads, or when the round is so many ms old.
#define BURST_READS 10
#define BURST_ROUND_AGE 50
// Small messages are passed on together: answers for one connection then share a packet, and a peer is woken
// once. This limit on the waiting tasks bounds their delay, and the memory that is not yet accounted for.
#define BATCH_LIMIT 32
// A socket that waits for its turn is reported by every poll. Taking it out of the poll and putting it back
// costs about as much as this many reports.
#define ROUNDS_BEFORE_PARKING 8

static void on_poll(uv_poll_t *poll, int status, int events);

static int needed_events(const struct schedule *schedule)
{
    bool parked = schedule->rounds_waited >= ROUNDS_BEFORE_PARKING;
    return parked ? schedule->wanted & ~UV_READABLE : schedule->wanted;
}

// Each change costs system calls, so interest that is no longer needed stays until it has `fired`.
static void update_poll(struct schedule *schedule, int fired)
{
    int needed = needed_events(schedule);
    if (uv_is_closing((uv_handle_t *)&schedule->poll) || !((needed & ~schedule->polled) || (fired & ~needed)))
        return;
    schedule->polled = needed;
    uv_poll_start(&schedule->poll, needed, on_poll);
}

static void read_in_turn(struct turn *turn)
{
    struct schedule *schedule = CONTAINER_OF(turn, struct schedule, turn);
    schedule->rounds_waited = 0;
    schedule->last_read = schedule->wanted & UV_READABLE ? schedule->events->read(schedule) : READ_SMALL;
    update_poll(schedule, 0);
    // Last, because passing the bytes on is what ends the pause that they caused.
    if (schedule->last_read == READ_FULL && ++schedule->reads_in_burst < BURST_READS &&
        !uv_is_closing((uv_handle_t *)&schedule->poll))
        loop_defer_last(&schedule->read_again);
}

static void read_again(struct task *task)
{
    struct schedule *schedule = CONTAINER_OF(task, struct schedule, read_again);
    if ((schedule->wanted & UV_READABLE) && loop_round_age() <= BURST_ROUND_AGE)
        turn_take(&schedule->turn, schedule->party);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct schedule *schedule = CONTAINER_OF(poll, struct schedule, poll);
    if (status < 0) {
        // libuv has stopped polling; trying each operation brings out the real error.
        events = schedule->polled;
        schedule->polled = 0;
    }
    int wanted = events & schedule->wanted;
    bool can_wait = wanted == UV_READABLE;
    if ((wanted & UV_READABLE) && turn_is_waiting(&schedule->turn)) {
        schedule->rounds_waited++;
    } else if (wanted & UV_READABLE) {
        schedule->reads_in_burst = 0;
        if (turn_take(&schedule->turn, schedule->party) && schedule->last_read != READ_SMALL)
            can_wait = false;
    } else if (wanted & (UV_DISCONNECT | UV_PRIORITIZED)) {
        schedule->events->hung_up(schedule);
    }
    if (wanted & schedule->wanted & UV_WRITABLE)
        schedule->events->writable(schedule);
    // An event that was wanted is kept for now: a pause that the read caused usually ends in this round.
    update_poll(schedule, schedule->rounds_waited > 0 ? events : events & ~wanted);
    loop_end_event(can_wait ? BATCH_LIMIT : 0);
}

bool schedule_open(struct schedule *schedule, int fd, const struct schedule_events *events)
{
    schedule->events = events;
    schedule->turn.run = read_in_turn;
    schedule->read_again.run = read_again;
    return uv_poll_init(loop_get(), &schedule->poll, fd) == 0;
}

void schedule_want(struct schedule *schedule, int events)
{
    schedule->wanted = events;
    update_poll(schedule, 0);
}

void schedule_assign(struct schedule *schedule, struct party *party)
{
    if (party != schedule->party && turn_is_waiting(&schedule->turn)) {
        turn_cancel(&schedule->turn);
        turn_queue(&schedule->turn, party);
    }
    schedule->party = party;
}

static void on_closed(uv_handle_t *handle)
{
    struct schedule *schedule = CONTAINER_OF(handle, struct schedule, poll);
    schedule->events->released(schedule);
}

void schedule_close(struct schedule *schedule)
{
    schedule->wanted = 0;
    schedule->party = NULL;
    turn_cancel(&schedule->turn);
    task_cancel(&schedule->read_again);
    uv_close((uv_handle_t *)&schedule->poll, on_closed);
}
