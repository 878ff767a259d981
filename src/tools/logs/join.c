#include "tools/logs/join.h"

#include <stdlib.h>

// Stopping early only leaves more offsets, and so more candidates.
#define NARROWING_PASS_LIMIT 16

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct range {
    int64_t low, high; // empty if low is above high
};

struct series {
    struct gate_call *first, *end;
    bool has_several_people;
};

static int64_t latest(const struct call_times *times)
{
    return times->earliest + times->width;
}

static struct range overlap(struct range a, struct range b)
{
    return (struct range){MAX(a.low, b.low), MIN(a.high, b.high)};
}

static struct range offsets_by_opening(const struct gate_call *call, const struct api_call *candidate)
{
    return (struct range){call->times.earliest - latest(&candidate->times),
                          latest(&call->times) - candidate->times.earliest};
}

// Of the call's remaining offsets, those at which the two opened together, and closed together.
static struct range fitting_offsets(const struct gate_call *call, const struct api_call *candidate)
{
    const struct call_times *ours = &call->times, *theirs = &candidate->times;
    struct range opening = offsets_by_opening(call, candidate);
    struct range offsets =
        overlap((struct range){call->lowest_offset, call->highest_offset},
                (struct range){opening.low - JOIN_TOLERANCE, opening.high + JOIN_TOLERANCE});
    int64_t closing = ours->earliest + ours->closed - (theirs->earliest + theirs->closed);
    return ours->closed == NOT_CLOSED || theirs->closed == NOT_CLOSED
               ? offsets
               : overlap(offsets, (struct range){closing - JOIN_TOLERANCE, closing + JOIN_TOLERANCE});
}

// Admission can refuse a request that was authorized. But the API server also reports a failure when its
// client leaves before the kubelet's answer is through, and it rewords the kubelet's refusal of a log.
static bool fits_answer(const struct gate_call *call, const struct api_call *candidate)
{
    int ours = call->event->status, theirs = candidate->status;
    if (theirs < 400 || theirs == ours || ours == 0)
        return true;
    return theirs >= 500 && (ours >= 400 || candidate->kind >= CALL_LOG);
}

static bool is_same_or_unknown(uint32_t a, uint32_t b)
{
    return !a || !b || a == b;
}

// Where the API server relays the client's request, both logs have its user agent and its address. The true
// candidate therefore always stays, whatever the others put in theirs.
static bool fits_client(const struct gate_call *call, const struct api_call *candidate)
{
    return is_same_or_unknown(call->user_agent, candidate->user_agent) &&
           (is_same_or_unknown(call->client, candidate->address) || candidate->address == call->peer);
}

static size_t first_reaching(const struct join *join, uint64_t place, int64_t time)
{
    size_t low = 0;
    for (size_t high = join->api_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct api_call *call = &join->api_calls[middle];
        if (call->place < place || (call->place == place && call->times.earliest + call->reach < time))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void join_find_candidates(const struct join *join, const struct gate_call *call, struct candidates *found)
{
    const uint64_t places[] = {call->key.pod, call->key.node_path};
    size_t count = 0, seen = 0;
    bool any_fits_client = false;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        for (size_t at = first_reaching(join, places[i], call->times.earliest - join->skew);
             at < join->api_count && join->api_calls[at].place == places[i]; at++) {
            struct api_call *next = &join->api_calls[at];
            struct range opening = offsets_by_opening(call, next);
            if (opening.high < -join->skew || ++seen > JOIN_CANDIDATE_LIMIT)
                break;
            if (opening.low <= join->skew && is_same_or_unknown(call->key.command, next->command) &&
                is_same_or_unknown(call->key.container, next->container) && fits_answer(call, next)) {
                found->items[count++] = next;
                any_fits_client |= fits_client(call, next);
            }
        }
    }
    found->is_cut = seen > JOIN_CANDIDATE_LIMIT;
    found->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct range offsets = fitting_offsets(call, found->items[i]);
        if ((!any_fits_client || fits_client(call, found->items[i])) &&
            (!call->is_narrowed || offsets.low <= offsets.high))
            found->items[found->count++] = found->items[i];
    }
}

static int compare_api_calls(const void *left, const void *right)
{
    const struct api_call *a = left, *b = right;
    return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->times.earliest, b->times.earliest);
}

static int compare_keys(const struct join *join, const struct call_key *a, const struct call_key *b)
{
    uint64_t place = a->pod ? a->pod : a->node_path, other = b->pod ? b->pod : b->node_path;
    return place != other || join->lacks_commands ? COMPARE(place, other) : COMPARE(a->command, b->command);
}

static int compare_gate_calls(const void *left, const void *right, void *join)
{
    const struct gate_call *a = left, *b = right;
    int order = compare_keys(join, &a->key, &b->key);
    return order != 0 ? order : COMPARE(a->times.earliest, b->times.earliest);
}

// It takes in each like call that may share a candidate with the calls before it.
static struct series find_series(struct join *join, struct gate_call *first)
{
    struct series series = {first, .end = first};
    const struct tally_row *name = NULL;
    struct candidates found;
    int64_t reach = first->times.earliest;
    for (; series.end < join->gate_calls + join->gate_count && series.end->times.earliest <= reach &&
           compare_keys(join, &first->key, &series.end->key) == 0;
         series.end++) {
        join_find_candidates(join, series.end, &found);
        for (size_t i = 0; i < found.count; i++) {
            reach = MAX(reach, latest(&found.items[i]->times) + join->skew);
            series.has_several_people |= name && name != found.items[i]->name;
            name = found.items[i]->name;
        }
    }
    return series;
}

static void set_offsets(struct gate_call *call, struct range offsets)
{
    call->lowest_offset = (int32_t)offsets.low;
    call->highest_offset = (int32_t)offsets.high;
}

// False if no offset explains the whole series.
static bool narrow(const struct join *join, const struct series *series)
{
    struct range offsets = {-join->skew, join->skew}, before = {0, -1};
    struct candidates found;
    for (size_t pass = 0;
         pass < NARROWING_PASS_LIMIT && (offsets.low != before.low || offsets.high != before.high); pass++) {
        before = offsets;
        for (struct gate_call *call = series->first; call < series->end; call++) {
            struct range fitting = {INT64_MAX, INT64_MIN};
            set_offsets(call, offsets);
            join_find_candidates(join, call, &found);
            for (size_t i = 0; i < found.count; i++) {
                struct range one = fitting_offsets(call, found.items[i]);
                if (one.low <= one.high)
                    fitting = (struct range){MIN(fitting.low, one.low), MAX(fitting.high, one.high)};
            }
            if (found.is_cut || (found.count > 0 && fitting.low > fitting.high))
                return false;
            offsets = found.count > 0 ? fitting : offsets;
        }
    }
    for (struct gate_call *call = series->first; call < series->end; call++) {
        join_find_candidates(join, call, &found);
        call->is_narrowed = found.count > 0;
        set_offsets(call, offsets);
    }
    return true;
}

// Each call takes the candidate that later calls have the least use for. `taken` gets their addresses. False
// if a call that has candidates finds none left.
static bool pair(struct join *join, const struct series *series, struct buf *taken)
{
    struct candidates found;
    bool all_paired = true;
    for (struct gate_call *call = series->first; call < series->end; call++) {
        struct api_call *best = NULL;
        join_find_candidates(join, call, &found);
        for (size_t i = 0; i < found.count; i++)
            if (!found.items[i]->is_paired &&
                (!best || latest(&found.items[i]->times) < latest(&best->times)))
                best = found.items[i];
        if (best) {
            best->is_paired = true;
            buf_add(taken, (struct span){(const char *)&best, sizeof(struct api_call *)});
        }
        join->was_crowded |= found.is_cut;
        call->is_surplus = !best && !found.is_cut && (found.count > 0 || call->is_narrowed);
        all_paired &= !call->is_surplus;
    }
    return all_paired;
}

static void settle(struct join *join, const struct series *series, struct buf *taken)
{
    struct candidates found;
    buf_clear(taken);
    bool all_paired = series->has_several_people && narrow(join, series) && pair(join, series, taken);
    if (!all_paired) {
        for (size_t i = 0; i < taken->len / sizeof(struct api_call *); i++)
            ((struct api_call **)(void *)taken->data)[i]->is_paired = false;
        for (struct gate_call *call = series->first; call < series->end; call++)
            call->is_narrowed = false;
        all_paired = pair(join, series, taken);
    }
    for (struct gate_call *call = series->first; call < series->end; call++) {
        call->has_other_people = series->has_several_people && series->end - series->first > 1;
        join_find_candidates(join, call, &found);
        for (size_t i = 0; i < found.count; i++) {
            found.items[i]->rival = (uint32_t)(call - join->gate_calls) + 1;
            found.items[i]->is_disputed |= !all_paired;
        }
    }
}

void join_run(struct join *join)
{
    AUTO_BUF struct buf taken = {0};
    join->skew = MIN(join->skew, INT32_MAX);
    if (join->api_count == 0)
        return;
    qsort(join->api_calls, join->api_count, sizeof *join->api_calls, compare_api_calls);
    for (struct api_call *call = join->api_calls; call < join->api_calls + join->api_count; call++) {
        call->reach = call->times.width;
        if (call > join->api_calls && call[-1].place == call->place)
            call->reach =
                (int32_t)MAX(call->reach, call[-1].times.earliest + call[-1].reach - call->times.earliest);
    }
    if (join->gate_count > 0)
        qsort_r(join->gate_calls, join->gate_count, sizeof *join->gate_calls, compare_gate_calls, join);
    for (size_t next = 0; next < join->gate_count;) {
        struct series series = find_series(join, &join->gate_calls[next]);
        settle(join, &series, &taken);
        next = (size_t)(series.end - join->gate_calls);
    }
}
