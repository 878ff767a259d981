#include "tools/logs/gaps.h"

#include "lib/formats/sequence.h"

#include <inttypes.h>
#include <stdlib.h>

// Room for over two million stretches. A whole log needs one for each run, and a sensitive log one for each
// event.
#define HELD_LIMIT (128 * MIB)
#define DESCRIBED_GAP_LIMIT 20

// Numbers that are all accounted for: from `first` up to, and not including, `end`.
struct stretch {
    uint64_t first, end;
    uint64_t sensitive_before, sensitive_at_end;
    int64_t first_time, last_time;
};

struct gate_run {
    struct table_entry entry;
    int64_t start, last_time;
    int64_t first_start; // of all runs of its gate
    bool is_of_node;     // its name is that of the node that it serves
    bool has_stopped, has_sensitive, has_ordinary;
    struct buf stretches;
    size_t count_when_merged;
    char gate[];
};

static struct stretch *stretches_of(const struct gate_run *run, size_t *count)
{
    *count = run->stretches.len / sizeof(struct stretch);
    return (struct stretch *)(void *)run->stretches.data;
}

static struct event_gap *gaps_in(const struct buf *list, size_t *count)
{
    *count = list->len / sizeof(struct event_gap);
    return (struct event_gap *)(void *)list->data;
}

static struct gate_run *find_or_add_run(struct gaps *gaps, const struct sequence *sequence, int64_t start)
{
    struct digest key;
    if (!digest_parts((struct span[]){sequence->gate, sequence->start}, 2, &key))
        return NULL;
    struct table_entry *known = table_find(&gaps->runs, &key);
    if (known)
        return CONTAINER_OF(known, struct gate_run, entry);
    struct gate_run *run = calloc(1, sizeof *run + sequence->gate.len + 1);
    if (!run)
        return NULL;
    *run = (struct gate_run){.entry.key = key, .start = start};
    memcpy(run->gate, sequence->gate.ptr, sequence->gate.len);
    gaps->held += KIB;
    if (table_add(&gaps->runs, &run->entry))
        return run;
    free(run);
    return NULL;
}

// Takes in a stretch that starts within `stretch` or right after it.
static bool absorb(struct stretch *stretch, const struct stretch *next)
{
    if (next->first < stretch->first || next->first > stretch->end)
        return false;
    if (next->end > stretch->end) {
        stretch->end = next->end;
        stretch->sensitive_at_end = next->sensitive_at_end;
        stretch->last_time = next->last_time;
    }
    return true;
}

static int compare_stretches(const void *a, const void *b)
{
    const struct stretch *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

static void merge(struct gaps *gaps, struct gate_run *run)
{
    size_t count, kept = 0;
    struct stretch *stretches = stretches_of(run, &count);
    qsort(stretches, count, sizeof *stretches, compare_stretches);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || !absorb(&stretches[kept - 1], &stretches[i]))
            stretches[kept++] = stretches[i];
    gaps->held -= (count - kept) * sizeof *stretches;
    run->stretches.len = kept * sizeof *stretches;
    run->count_when_merged = kept;
}

static bool add_stretch(struct gaps *gaps, struct gate_run *run, const struct stretch *stretch)
{
    size_t count;
    struct stretch *stretches = stretches_of(run, &count);
    if (count > 0 && absorb(&stretches[count - 1], stretch))
        return true;
    buf_add(&run->stretches, (struct span){(const char *)stretch, sizeof *stretch});
    if (run->stretches.failed)
        return false;
    gaps->held += sizeof *stretch;
    if (count > 2 * run->count_when_merged + 16)
        merge(gaps, run);
    return gaps->held <= HELD_LIMIT;
}

// An event whose sequence cannot be read is left out, and so shows as missing.
void gaps_add(struct gaps *gaps, const struct log_event *event)
{
    struct sequence sequence;
    int64_t start, time, until;
    if (gaps->overflowed || !sequence_parse(event->sequence, &sequence) ||
        !time_parse(sequence.start, &start))
        return;
    if (!time_parse(event->stage_time, &time))
        time = event->time;
    bool is_mark = event->mark.len > 0;
    const struct stretch stretch = {.first = sequence.first,
                                    .end = sequence.number + !is_mark,
                                    .sensitive_before = sequence.sensitive_before,
                                    .sensitive_at_end = sequence.sensitive_before + sequence.is_sensitive,
                                    .first_time = time,
                                    .last_time = time};
    struct gate_run *run = find_or_add_run(gaps, &sequence, start);
    if ((gaps->overflowed = !run || !add_stretch(gaps, run, &stretch)))
        return;
    run->last_time = MAX(run->last_time, time);
    run->is_of_node |= span_equal(event->node, sequence.gate);
    run->has_stopped |= span_is(event->mark, MARK_STOPPED);
    run->has_sensitive |= sequence.is_sensitive;
    run->has_ordinary |= !sequence.is_sensitive && !is_mark;
    // One of no length says that the port was given back. The next gate, if there is one, says until when.
    if (span_is(event->mark, MARK_UNGUARDED) && time_parse_millis(event->stage_time, &until) &&
        until > event->millis) {
        const struct event_gap open = {run, .from = event->time, .to = time};
        buf_add(&gaps->unguarded, (struct span){(const char *)&open, sizeof open});
        gaps->held += sizeof open;
    }
}

static bool is_selected(const struct selection *selection, const struct event_gap *gap)
{
    return !selection || (selection_has_time(selection, MAX(gap->from, MIN(gap->to, selection->since))) &&
                          (!gap->run->is_of_node || selection_has_node(selection, span_of(gap->run->gate))));
}

static void note_gap(struct gaps *gaps, struct event_gap gap)
{
    const struct gate_run *run = gap.run;
    bool is_counted = gap.count > 0;
    gap.to = MAX(gap.from, gap.to);
    if (!is_selected(gaps->selection, &gap))
        return;
    if (gaps->only_sensitive || (run->has_sensitive && !run->has_ordinary)) {
        gaps->not_given += gaps->only_sensitive ? 0 : gap.count - gap.sensitive;
        gap.count = gap.sensitive;
    }
    if (is_counted && gap.count == 0)
        return;
    gaps->missing += gap.count;
    buf_add(&gaps->found, (struct span){(const char *)&gap, sizeof gap});
}

static void find_gaps_within(struct gaps *gaps, struct gate_run *run)
{
    merge(gaps, run);
    size_t count;
    const struct stretch *stretches = stretches_of(run, &count);
    struct stretch before = {.end = 1, .last_time = run->start};
    for (size_t i = 0; i < count; before = stretches[i++]) {
        const struct stretch *after = &stretches[i];
        uint64_t missing = after->first - before.end;
        uint64_t sensitive = after->sensitive_before - MIN(before.sensitive_at_end, after->sensitive_before);
        if (missing > 0)
            note_gap(gaps, (struct event_gap){run, missing, MIN(sensitive, missing), before.last_time,
                                              after->first_time});
    }
}

static int compare_runs(const void *a, const void *b)
{
    const struct gate_run *left = *(struct gate_run *const *)a, *right = *(struct gate_run *const *)b;
    int order = strcmp(left->gate, right->gate);
    return order != 0 ? order : (left->start > right->start) - (left->start < right->start);
}

// A run without its last mark may simply be running, unless another took its place after its last event.
static void find_broken_end(struct gaps *gaps, struct gate_run *const *runs, size_t count)
{
    const struct gate_run *run = runs[0];
    for (size_t i = 1; i < count && !run->has_stopped && strcmp(runs[i]->gate, run->gate) == 0; i++)
        if (runs[i]->start >= run->last_time) {
            note_gap(gaps, (struct event_gap){run, .from = run->last_time, .to = runs[i]->start});
            return;
        }
}

static int compare_gaps(const void *a, const void *b)
{
    const struct event_gap *left = a, *right = b;
    int order = strcmp(left->run->gate, right->run->gate);
    if (order == 0)
        order = (left->from > right->from) - (left->from < right->from);
    return order != 0 ? order : (left->to > right->to) - (left->to < right->to);
}

// The time before a node's first gate in these logs is not one that they claim to cover. Several
// marks may share a beginning, such as those of two sinks, and the longest counts.
static void settle_unguarded(struct gaps *gaps)
{
    size_t count, kept = 0;
    struct event_gap *open = gaps_in(&gaps->unguarded, &count);
    if (count > 0)
        qsort(open, count, sizeof *open, compare_gaps);
    for (size_t i = 0; i < count; i++) {
        bool is_outdone = i + 1 < count && open[i + 1].from == open[i].from &&
                          strcmp(open[i + 1].run->gate, open[i].run->gate) == 0;
        bool is_covered =
            open[i].from >= open[i].run->first_start || open[i].run->start > open[i].run->first_start;
        if (!is_outdone && is_covered && is_selected(gaps->selection, &open[i]))
            open[kept++] = open[i];
    }
    gaps->unguarded.len = kept * sizeof *open;
}

void gaps_finish(struct gaps *gaps)
{
    size_t count = 0;
    struct gate_run **runs =
        gaps->overflowed ? NULL : calloc(table_count(&gaps->runs) + 1, sizeof(struct gate_run *));
    if ((gaps->overflowed = !runs))
        return;
    LIST_EACH (link, &gaps->runs.by_age)
        runs[count++] = CONTAINER_OF(link, struct gate_run, entry.age);
    qsort(runs, count, sizeof(struct gate_run *), compare_runs);
    for (size_t i = 0; i < count; i++) {
        bool follows = i > 0 && strcmp(runs[i - 1]->gate, runs[i]->gate) == 0;
        runs[i]->first_start = follows ? runs[i - 1]->first_start : runs[i]->start;
        find_gaps_within(gaps, runs[i]);
        find_broken_end(gaps, runs + i, count - i);
    }
    free(runs);
    settle_unguarded(gaps);
    gaps->overflowed = gaps->found.failed || gaps->unguarded.failed;
}

static void describe_gap(const struct event_gap *gap, struct buf *out)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    time_format(gap->from, from);
    time_format(gap->to, to);
    if (gap->count == 0)
        buf_printf(
            out,
            "events of the gate %s may be missing after %s: another started at %s, and no event says that this one stopped\n",
            gap->run->gate, from, to);
    else
        buf_printf(out,
                   "%" PRIu64 " event%s of the gate %s %s missing between %s and %s, %" PRIu64
                   " of them sensitive\n",
                   gap->count, gap->count == 1 ? "" : "s", gap->run->gate, gap->count == 1 ? "is" : "are",
                   from, to, gap->sensitive);
}

static void describe_unguarded(const struct gaps *gaps, struct buf *out)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    size_t count;
    const struct event_gap *open = gaps_in(&gaps->unguarded, &count);
    for (size_t i = 0; i < MIN(count, DESCRIBED_GAP_LIMIT); i++) {
        time_format(open[i].from, from);
        time_format(open[i].to, to);
        buf_printf(out, "the node %s was unguarded from %s to %s, so calls in that time may have no event\n",
                   open[i].run->gate, from, to);
    }
    if (count > DESCRIBED_GAP_LIMIT)
        buf_printf(out, "nodes were unguarded %zu times; audit report --output json lists them all\n", count);
}

void gaps_describe(const struct gaps *gaps, struct buf *out)
{
    size_t count;
    const struct event_gap *found = gaps_in(&gaps->found, &count);
    if (gaps->overflowed)
        buf_add_text(out, "events may be missing: these logs are in too many pieces to count them\n");
    for (size_t i = 0; i < MIN(count, DESCRIBED_GAP_LIMIT); i++)
        describe_gap(&found[i], out);
    if (count > DESCRIBED_GAP_LIMIT)
        buf_printf(out,
                   "in all, %" PRIu64
                   " events are missing in %zu gaps; audit report --output json lists every gap\n",
                   gaps->missing, count);
    if (!gaps->overflowed)
        describe_unguarded(gaps, out);
    if (gaps->not_given > 0)
        buf_printf(out,
                   "for some gates these logs have only the sensitive events, and not their %" PRIu64
                   " others\n",
                   gaps->not_given);
}

void gaps_emit(struct emitter *emitter, const struct gaps *gaps)
{
    char time[TIME_TEXT_SIZE];
    size_t count;
    const struct event_gap *found = gaps_in(&gaps->found, &count);
    if (gaps->overflowed)
        return;
    emit_number(emitter, "missingEvents", gaps->missing);
    emit_number(emitter, "eventsNotGiven", gaps->not_given);
    emit_list(emitter, "gaps");
    for (size_t i = 0; i < count; i++) {
        emit_map(emitter, NULL);
        emit_string(emitter, "gate", span_of(found[i].run->gate));
        emit_string(emitter, "from", time_format(found[i].from, time));
        emit_string(emitter, "to", time_format(found[i].to, time));
        if (found[i].count > 0) {
            emit_number(emitter, "events", found[i].count);
            emit_number(emitter, "sensitive", found[i].sensitive);
        }
        emit_end(emitter);
    }
    emit_end(emitter);
    found = gaps_in(&gaps->unguarded, &count);
    emit_list(emitter, "unguarded");
    for (size_t i = 0; i < count; i++) {
        emit_map(emitter, NULL);
        emit_string(emitter, "node", span_of(found[i].run->gate));
        emit_string(emitter, "from", time_format(found[i].from, time));
        emit_string(emitter, "to", time_format(found[i].to, time));
        emit_end(emitter);
    }
    emit_end(emitter);
}

void gaps_free(struct gaps *gaps)
{
    for (struct table_entry *entry; (entry = table_oldest(&gaps->runs));) {
        struct gate_run *run = CONTAINER_OF(entry, struct gate_run, entry);
        table_remove(&gaps->runs, entry);
        buf_free(&run->stretches);
        free(run);
    }
    table_free(&gaps->runs);
    buf_free(&gaps->found);
    buf_free(&gaps->unguarded);
}
