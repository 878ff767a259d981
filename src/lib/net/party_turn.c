#include "lib/net/party_turn.h"

#include "lib/net/loop.h"

// A request takes a few rounds, so each busy party delays it by a few of these.
#define SLICE_MICROS 500
// Short slices cut a large transfer into pieces that no longer fit the processor's cache. So a party that has
// had the loop to itself for a while gets long ones, and the next party to come waits for one at most.
#define LONG_SLICE_MICROS 20000
#define ALONE_AFTER (SECOND / 4)
// A party that begins a round with no debt gets this many turns in it, however long they take, so that a few
// answers can leave together.
#define SURE_TURNS 4

static struct fair_queue waiting;
static struct subqueue own_subqueue; // for the gate's own turns
static uint64_t round_number;
static struct digest last_party; // the key of the one that asked for time last
static int64_t alone_since;
static uv_check_t round_end;
static uv_idle_t keep_polling; // while it is active, a poll does not wait for events

static int64_t slice_for(const struct party *party)
{
    if (!span_equal(digest_span(&party->entry.key), digest_span(&last_party))) {
        last_party = party->entry.key;
        alone_since = loop_now();
    }
    return loop_now() - alone_since > ALONE_AFTER ? LONG_SLICE_MICROS : SLICE_MICROS;
}

// A piece of work cannot be interrupted, so what a party took beyond its slice is paid off in later rounds.
static bool has_time_left(struct party *party)
{
    if (!party)
        return true;
    int64_t slice = slice_for(party);
    int64_t rounds = (int64_t)(round_number - party->owed_in_round);
    party->micros_owed = MAX(party->micros_owed - rounds * slice, 0);
    party->owed_in_round = round_number;
    if (rounds > 0 || party->micros_owed == 0)
        party->sure_turns = party->micros_owed == 0 ? SURE_TURNS : 0;
    // No rounds pass while the loop is idle, so a rest as long as the debt pays it too. That earns no sure
    // turns, or two floods would earn them for each other, each resting while the other works.
    if (rounds > 0 && party->micros_owed > 0 &&
        clock_monotonic_micros() - party->last_turn_end > party->micros_owed)
        party->micros_owed = 0;
    return party->sure_turns > 0 || party->micros_owed < slice;
}

static void run_timed(struct turn *turn, struct party *party)
{
    int64_t started = clock_monotonic_micros();
    party_ref(party);
    turn->run(turn);
    if (party) {
        party->last_turn_end = clock_monotonic_micros();
        party->micros_owed += party->last_turn_end - started;
        party->sure_turns--;
    }
    party_unref(party);
}

// Runs no more turns than were waiting, since a turn may queue itself again.
static void serve(struct subqueue *subqueue)
{
    struct party *party = party_ref(CONTAINER_OF(subqueue->members.first, struct turn, link)->party);
    for (size_t left = subqueue->members.count; left > 0 && subqueue->members.first && has_time_left(party);
         left--) {
        struct turn *turn = CONTAINER_OF(subqueue->members.first, struct turn, link);
        turn_cancel(turn);
        run_timed(turn, party);
    }
    party_unref(party);
}

static void on_idle(uv_idle_t *handle)
{
    for (size_t left = waiting.subqueues.count; left > 0 && waiting.subqueues.first; left--) {
        struct link *place = waiting.subqueues.first;
        list_append(&waiting.subqueues, place);
        serve(CONTAINER_OF(place, struct subqueue, place));
    }
    if (fair_queue_is_empty(&waiting))
        uv_idle_stop(handle);
}

static void on_round_end(uv_check_t *handle)
{
    (void)handle;
    round_number++;
}

static void start_counting_rounds(void)
{
    if (round_end.loop)
        return;
    uv_check_init(loop_get(), &round_end);
    uv_check_start(&round_end, on_round_end);
    uv_idle_init(loop_get(), &keep_polling);
}

void turn_queue(struct turn *turn, struct party *party)
{
    if (turn_is_waiting(turn))
        return;
    start_counting_rounds();
    turn->party = party_ref(party);
    fair_queue_push(&waiting, party ? &party->turns : &own_subqueue, &turn->link);
    uv_idle_start(&keep_polling, on_idle);
}

bool turn_take(struct turn *turn, struct party *party)
{
    start_counting_rounds();
    if (turn_is_waiting(turn) || (party && party->turns.members.first) || !has_time_left(party)) {
        turn_queue(turn, party);
        return false;
    }
    run_timed(turn, party);
    return true;
}

void turn_cancel(struct turn *turn)
{
    fair_queue_remove(&turn->link);
    party_unref(turn->party);
    turn->party = NULL;
}
