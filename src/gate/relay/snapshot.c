#include "gate/relay/snapshot.h"

#include "lib/base/arena.h"
#include "lib/base/log.h"
#include "lib/net/party_memory.h"

#include <stdlib.h>

// Requests that come during a fetch which is too old for them share the next. That starts when this one is
// over, or else this long after it, so that one that hangs holds nobody up.
#define LONGEST_WAIT (SECOND / 2)
// A fetch that is silent for this long may hang. Nobody joins it any more, and if several wait for it,
// another begins.
#define LONGEST_SILENCE (2 * SECOND)
// A kubelet writes its metrics 4 KiB at a time, and being woken for each piece costs both sides more than the
// bytes do. So after less than a full read, a fetch rests for a moment.
#define FULL_READ (96 * KIB)
#define REST 4
#define ROOM_POLL_INTERVAL (SECOND / 20)
// A party with more turns waiting than this is slow through its own doing, and nobody waits for it.
#define PROMPT_PARTY_TURNS 4
// A shared fetch is the gate's own work and outlasts its readers, so one party may have begun only this many.
#define FETCHES_OF_ONE_PARTY 16
// What a snapshot takes besides its body: itself, its request, the answer's head and a connection.
#define OVERHEAD (64 * KIB)

enum snapshot_stage {
    WAITING,
    FETCHING,
    PIPED,
    WHOLE,
    FAILED,
};

struct snapshot {
    struct table_entry entry; // while it is on the shelf
    struct link link;
    struct shelf *shelf;
    enum snapshot_stage stage;
    struct list readers;
    struct party *starter; // while WAITING or FETCHING
    int64_t started, max_age, timeout;
    int64_t last_heard; // while FETCHING
    size_t bytes_heard; // in that millisecond
    bool is_resting;
    struct timer
        *timer; // WAITING: until it may start; FETCHING: for its rest or silence; WHOLE: until it is too old
    struct memory_use memory_use;
    size_t shelf_bytes; // its part of shelf->bytes
    struct task release;

    struct arena texts; // of the request and of the head
    struct fetch_node node;
    struct fetch fetch;
    struct head head; // its status is 0 until it has come
    struct snapshot_body body;
    enum failure failure;
    struct error problem;
};

PARTY_PART(size_t, fetches_begun_by)

static struct snapshot_reader *reader_of(struct link *link)
{
    return CONTAINER_OF(link, struct snapshot_reader, link);
}

static struct snapshot *snapshot_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct snapshot, entry) : NULL;
}

static size_t size_of(const struct snapshot *snapshot)
{
    return OVERHEAD + snapshot->body.memory;
}

static bool is_on_shelf(const struct snapshot *snapshot)
{
    return snapshot->entry.age.list != NULL; // the table keeps its entries in a list by age
}

// Paying and freeing

static void release(struct task *task)
{
    struct snapshot *snapshot = CONTAINER_OF(task, struct snapshot, release);
    timer_free(snapshot->timer);
    snapshot_body_free(&snapshot->body);
    arena_free(&snapshot->texts);
    free(snapshot);
}

static void set_shelf_bytes(struct snapshot *snapshot, size_t bytes)
{
    snapshot->shelf->bytes = snapshot->shelf->bytes - snapshot->shelf_bytes + bytes;
    snapshot->shelf_bytes = bytes;
}

static void forget_starter(struct snapshot *snapshot)
{
    if (snapshot->starter)
        --*fetches_begun_by(snapshot->starter);
    party_unref(snapshot->starter);
    snapshot->starter = NULL;
}

static void close_snapshot(struct snapshot *snapshot)
{
    forget_starter(snapshot);
    table_remove(&snapshot->shelf->listed, &snapshot->entry);
    list_remove(&snapshot->link);
    timer_stop(snapshot->timer);
    fetch_cancel(&snapshot->fetch);
    set_shelf_bytes(snapshot, 0);
    memory_use_release(&snapshot->memory_use);
    loop_defer(&snapshot->release);
}

// After any change to its size, its stage or its readers: has the right party pay, or closes it. A fetch
// goes on without readers, or a caller could force fetches by asking and leaving.
static void settle(struct snapshot *snapshot)
{
    if (is_on_shelf(snapshot) || snapshot->stage == FETCHING) {
        set_shelf_bytes(snapshot, size_of(snapshot));
        memory_use_resize_own(&snapshot->memory_use, size_of(snapshot));
    } else if (snapshot->readers.first) {
        set_shelf_bytes(snapshot, 0);
        memory_use_assign(&snapshot->memory_use, reader_of(snapshot->readers.first)->request.party);
        if (!memory_use_resize(&snapshot->memory_use, size_of(snapshot)))
            memory_use_cut(&snapshot->memory_use);
    } else {
        close_snapshot(snapshot);
    }
}

static void take_off_shelf(struct snapshot *snapshot)
{
    table_remove(&snapshot->shelf->listed, &snapshot->entry);
    settle(snapshot);
}

// The oldest whole answers give way.
static bool make_room(struct shelf *shelf, size_t bytes)
{
    LIST_EACH (link, &shelf->listed.by_age) {
        struct snapshot *snapshot = snapshot_of(CONTAINER_OF(link, struct table_entry, age));
        if (shelf->bytes + bytes <= shelf->byte_limit)
            break;
        if (snapshot->stage == WHOLE)
            take_off_shelf(snapshot);
    }
    return shelf->bytes + bytes <= shelf->byte_limit;
}

// Reading

static void wake(struct snapshot_reader *reader)
{
    if (!reader->is_paused)
        turn_queue(&reader->turn, reader->request.party);
}

static void wake_those_who_may_read(struct snapshot *snapshot)
{
    LIST_EACH (link, &snapshot->readers) {
        wake(reader_of(link));
        if (snapshot->stage != WHOLE && snapshot->stage != FAILED)
            break;
    }
}

static void detach(struct snapshot_reader *reader)
{
    turn_cancel(&reader->turn);
    list_remove(&reader->link);
    reader->snapshot = NULL;
    reader->shelf->readers--;
}

static void attach(struct snapshot_reader *reader, struct snapshot *snapshot)
{
    reader->snapshot = snapshot;
    reader->shelf->readers++;
    list_append(&snapshot->readers, &reader->link);
    if (snapshot->head.status != 0)
        wake(reader);
}

static void fetch_alone(struct snapshot_reader *reader)
{
    struct source *own = &reader->own.source;
    own->events = reader->source.events;
    own->owner = reader->source.owner;
    reader->shelf->unshared++;
    own->ops->start(own, &reader->request);
}

static void leave(struct snapshot_reader *reader)
{
    struct snapshot *snapshot = reader->snapshot;
    if (!snapshot)
        return;
    if (snapshot->memory_use.is_cut && snapshot->readers.first == &reader->link)
        memory_use_release(&snapshot->memory_use); // the cut was meant for this reader
    detach(reader);
    if (snapshot->stage == FETCHING)
        wake_those_who_may_read(snapshot);
    settle(snapshot);
}

static void fail_reader(struct snapshot_reader *reader, enum failure failure, const char *problem)
{
    leave(reader);
    source_report_failure(&reader->source, failure, problem);
}

// Only the reader who was paying for it loses it. The next one pays from now on.
static void on_cut(struct memory_use *memory_use)
{
    struct snapshot *snapshot = CONTAINER_OF(memory_use, struct snapshot, memory_use);
    fail_reader(reader_of(snapshot->readers.first), FAILURE_OUT_OF_MEMORY, "out of memory");
}

// Only once the reader is served, since until then it may have to fetch for itself.
static void count_reuse(struct snapshot_reader *reader)
{
    reader->shelf->hits += !reader->caused_fetch;
    if (reader->joined_at_age < 0)
        return;
    snprintf(reader->source.age, sizeof reader->source.age, "%lld",
             (long long)(reader->joined_at_age / SECOND));
    histogram_observe(&reader->shelf->ages, reader->joined_at_age * 1000);
}

// One step: the head, or one piece of the body, or the end.
static void read_on(struct turn *turn)
{
    struct snapshot_reader *reader = CONTAINER_OF(turn, struct snapshot_reader, turn);
    struct snapshot *snapshot = reader->snapshot;
    const struct source_events *events = reader->source.events;
    if (snapshot->stage == FAILED) {
        fail_reader(reader, snapshot->failure, snapshot->problem.text);
        return;
    }
    if (snapshot->head.status == 0 || (snapshot->stage != WHOLE && snapshot->readers.first != &reader->link))
        return;
    if (!reader->has_head) {
        reader->has_head = true;
        count_reuse(reader);
        wake(reader);
        events->head(reader->source.owner, &snapshot->head);
        return;
    }
    struct span piece = snapshot->stage == WHOLE && reader->namespace.len > 0
                            ? snapshot_body_sift(&snapshot->body, &reader->cursor, reader->namespace)
                            : snapshot_body_read(&snapshot->body, &reader->cursor);
    if (snapshot->stage == PIPED) {
        snapshot_body_drop_read(&snapshot->body, &reader->cursor);
        fetch_pause(&snapshot->fetch, piece.len > 0);
        settle(snapshot);
    }
    if (piece.len > 0) {
        wake(reader);
        events->data(reader->source.owner, piece);
    } else if (snapshot->stage == WHOLE) {
        events->end(reader->source.owner); // first, since the reader may yet distrust the answer
        leave(reader);
    }
}

// Fetching

static void set_resting(struct snapshot *snapshot, bool is_resting)
{
    snapshot->is_resting = is_resting;
    fetch_pause(&snapshot->fetch, is_resting);
    timer_start(snapshot->timer, is_resting ? REST : MIN(snapshot->timeout, LONGEST_SILENCE));
}

static void note_heard(struct snapshot *snapshot, size_t bytes)
{
    snapshot->bytes_heard = bytes + (snapshot->last_heard == loop_now() ? snapshot->bytes_heard : 0);
    snapshot->last_heard = loop_now();
    set_resting(snapshot, snapshot->bytes_heard < FULL_READ);
}

static void start_fetch(struct snapshot *snapshot)
{
    snapshot->stage = FETCHING;
    snapshot->started = snapshot->last_heard = loop_now();
    snapshot->shelf->fetches++;
    set_resting(snapshot, false);
    fetch_start(&snapshot->fetch);
}

static void leave_fetching(struct snapshot *snapshot, enum snapshot_stage stage)
{
    int64_t life_left = snapshot->started + snapshot->max_age - loop_now();
    struct snapshot *next = snapshot_of(table_find(&snapshot->shelf->listed, &snapshot->entry.key));
    if (next && next->stage == WAITING)
        timer_start(next->timer, 0);
    snapshot->stage = stage;
    forget_starter(snapshot);
    wake_those_who_may_read(snapshot);
    if (stage == WHOLE && snapshot->head.status == 200 && life_left > 0 && next == snapshot) {
        timer_start(snapshot->timer, life_left);
    } else {
        timer_stop(snapshot->timer);
        take_off_shelf(snapshot);
    }
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    struct snapshot *snapshot = owner;
    snapshot->failure = failure;
    error_set(&snapshot->problem, "%s", problem);
    fetch_cancel(&snapshot->fetch);
    leave_fetching(snapshot, FAILED);
}

static bool keep_text(struct snapshot *snapshot, struct span *text)
{
    text->ptr = arena_string(&snapshot->texts, *text);
    return text->ptr != NULL;
}

static bool keep_head(struct snapshot *snapshot, const struct head *answer)
{
    struct header *headers = arena_alloc(&snapshot->texts, answer->count, sizeof *headers);
    for (size_t i = 0; headers && i < answer->count; i++) {
        headers[i] = answer->headers[i];
        if (!keep_text(snapshot, &headers[i].value))
            return false;
    }
    snapshot->head = *answer;
    snapshot->head.headers = headers;
    return headers != NULL;
}

static void on_head(void *owner, const struct head *answer)
{
    if (keep_head(owner, answer))
        wake_those_who_may_read(owner);
    else
        on_failed(owner, FAILURE_OUT_OF_MEMORY, "out of memory");
}

static void pipe_to_first_reader(struct snapshot *snapshot)
{
    if (snapshot->readers.count > 1)
        log_often(
            "the answer to %.*s is too large to share within --memory-limit, so each caller fetches its own",
            SPAN_ARG(snapshot->fetch.target));
    while (snapshot->readers.count > 1) {
        struct snapshot_reader *reader = reader_of(snapshot->readers.last);
        detach(reader);
        fetch_alone(reader);
    }
    fetch_pause(&snapshot->fetch, true);
    leave_fetching(snapshot, PIPED);
}

static void on_data(void *owner, struct span bytes)
{
    struct snapshot *snapshot = owner;
    struct shelf *shelf = snapshot->shelf;
    if (!snapshot_body_add(&snapshot->body, bytes)) {
        on_failed(snapshot, FAILURE_OUT_OF_MEMORY, "out of memory");
        return;
    }
    settle(snapshot);
    wake_those_who_may_read(snapshot);
    if (snapshot->stage == PIPED)
        fetch_pause(&snapshot->fetch, true);
    else if (snapshot->body.memory > shelf->largest || !make_room(shelf, 0))
        pipe_to_first_reader(snapshot);
    else
        note_heard(snapshot, bytes.len);
}

static bool asks_the_same(const struct snapshot *a, const struct snapshot *b)
{
    return a != b && digest_equal(&a->entry.key, &b->entry.key);
}

// The readers who still wait for an earlier fetch of the same request take this answer instead.
static void take_over_readers(struct snapshot *whole)
{
    for (struct link *link = whole->link.previous; link; link = link->previous) {
        struct snapshot *earlier = CONTAINER_OF(link, struct snapshot, link);
        if (earlier->stage != FETCHING || !asks_the_same(earlier, whole))
            continue;
        LIST_EACH (place, &earlier->readers) {
            struct snapshot_reader *reader = reader_of(place);
            if (reader->has_head)
                continue;
            detach(reader);
            reader->joined_at_age = -1;
            attach(reader, whole);
        }
    }
}

static void on_end(void *owner)
{
    struct snapshot *snapshot = owner;
    if (snapshot->stage == FETCHING && snapshot->head.status == 200)
        take_over_readers(snapshot);
    leave_fetching(snapshot, WHOLE);
}

static bool has_prompt_reader(const struct snapshot *snapshot)
{
    LIST_EACH (link, &snapshot->readers) {
        const struct snapshot_reader *reader = reader_of(link);
        if (turn_is_waiting(&reader->turn) && turns_waiting(reader->request.party) <= PROMPT_PARTY_TURNS)
            return true;
    }
    return false;
}

// Answers can be fetched faster than they are filtered. Those that wait only for the gate's own work stay
// within the shelf's limit, or they would pile up until their readers were cut. A caller that reads slowly
// holds nobody up.
static bool must_wait_for_room(const struct snapshot *next)
{
    size_t being_filtered = 0, expected = 0;
    LIST_EACH (link, &next->shelf->all) {
        const struct snapshot *other = CONTAINER_OF(link, struct snapshot, link);
        if (other->stage != WHOLE || !has_prompt_reader(other))
            continue;
        being_filtered += size_of(other);
        expected = asks_the_same(other, next) ? size_of(other) : expected;
    }
    return expected > 0 && being_filtered + expected > next->shelf->byte_limit;
}

static void start_when_there_is_room(struct snapshot *snapshot)
{
    if (must_wait_for_room(snapshot))
        timer_start(snapshot->timer, ROOM_POLL_INTERVAL);
    else
        start_fetch(snapshot);
}

static struct snapshot *snapshot_new(const struct digest *key, const struct snapshot_reader *reader);

static void on_silence(struct snapshot *snapshot)
{
    int64_t time_left = snapshot->last_heard + snapshot->timeout - loop_now();
    if (time_left <= 0) {
        on_failed(snapshot, FAILURE_TIMEOUT, "it sent nothing within the route's timeout");
        return;
    }
    timer_start(snapshot->timer, time_left);
    if (!is_on_shelf(snapshot))
        return;
    take_off_shelf(snapshot);
    struct snapshot *second = snapshot->readers.count > 1
                                  ? snapshot_new(&snapshot->entry.key, reader_of(snapshot->readers.last))
                                  : NULL;
    if (second)
        start_fetch(second);
}

static void on_timer(void *context)
{
    struct snapshot *snapshot = context;
    if (snapshot->stage == FETCHING && snapshot->is_resting)
        set_resting(snapshot, false);
    else if (snapshot->stage == FETCHING)
        on_silence(snapshot);
    else if (snapshot->stage == WAITING && snapshot->readers.first)
        start_when_there_is_room(snapshot);
    else
        take_off_shelf(snapshot);
}

// Joining

static struct snapshot *snapshot_new(const struct digest *key, const struct snapshot_reader *reader)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = on_end, .failed = on_failed};
    const struct fetch *wanted = &reader->request;
    struct shelf *shelf = reader->shelf;
    if (wanted->party && *fetches_begun_by(wanted->party) >= FETCHES_OF_ONE_PARTY)
        return NULL;
    struct snapshot *snapshot = make_room(shelf, OVERHEAD) ? calloc(1, sizeof *snapshot) : NULL;
    if (!snapshot)
        return NULL;
    snapshot->entry.key = *key;
    snapshot->shelf = shelf;
    snapshot->max_age = reader->max_age;
    snapshot->timeout = reader->timeout;
    snapshot->memory_use.cut = on_cut;
    snapshot->release.run = release;
    if (wanted->node)
        snapshot->node = *wanted->node;
    snapshot->fetch = (struct fetch){
        .events = &events,
        .owner = snapshot,
        .remote = wanted->remote,
        .node = wanted->node ? &snapshot->node : NULL,
        .method = SPAN("GET"),
        .target = wanted->target,
        .headers = wanted->headers,
        .repeatable = true,
        .may_stall = wanted->may_stall,
    };
    if (!(snapshot->timer = timer_new(on_timer, snapshot)) || !keep_text(snapshot, &snapshot->fetch.target) ||
        !keep_text(snapshot, &snapshot->fetch.headers) || !table_add(&shelf->listed, &snapshot->entry)) {
        release(&snapshot->release);
        return NULL;
    }
    list_append(&shelf->all, &snapshot->link);
    if ((snapshot->starter = party_ref(wanted->party)))
        ++*fetches_begun_by(snapshot->starter);
    settle(snapshot);
    return snapshot;
}

// The snapshot that the reader may have, which is begun if need be. NULL if there is no room.
static struct snapshot *find_or_begin(const struct digest *key, struct snapshot_reader *reader)
{
    struct snapshot *newest = snapshot_of(table_find(&reader->shelf->listed, key));
    int64_t age = newest ? loop_now() - newest->started : 0;
    if (newest && (newest->stage == WAITING || age < reader->max_age)) {
        reader->joined_at_age = newest->stage == WAITING ? -1 : age;
        return newest;
    }
    bool waits = newest && newest->stage == FETCHING && age < LONGEST_WAIT;
    if (newest)
        take_off_shelf(newest);
    struct snapshot *snapshot = snapshot_new(key, reader);
    reader->caused_fetch = true;
    if (snapshot && waits)
        timer_start(snapshot->timer, LONGEST_WAIT - age);
    else if (snapshot)
        start_when_there_is_room(snapshot);
    return snapshot;
}

// The reader as a source

static struct snapshot_reader *reader_of_source(const struct source *source)
{
    return CONTAINER_OF(source, struct snapshot_reader, source);
}

static void start(struct source *source, const struct fetch *request)
{
    struct snapshot_reader *reader = reader_of_source(source);
    const struct span parts[] = {span_of(request->node ? request->node->name : NULL), request->target,
                                 request->headers};
    struct digest key;
    reader->request = *request;
    struct snapshot *snapshot =
        digest_parts(parts, COUNT_OF(parts), &key) ? find_or_begin(&key, reader) : NULL;
    if (!snapshot) {
        fetch_alone(reader);
        return;
    }
    snapshot->max_age = MAX(snapshot->max_age, reader->max_age);
    attach(reader, snapshot);
}

static void pause_reading(struct source *source, bool paused)
{
    struct snapshot_reader *reader = reader_of_source(source);
    reader->is_paused = paused;
    if (paused)
        turn_cancel(&reader->turn);
    else if (reader->snapshot)
        wake(reader);
    fetch_pause(&reader->own.fetch, paused);
}

static void stop(struct source *source, bool distrusted)
{
    struct snapshot_reader *reader = reader_of_source(source);
    if (distrusted && reader->snapshot)
        take_off_shelf(reader->snapshot);
    leave(reader);
    fetch_cancel(&reader->own.fetch);
}

// Until its snapshot is whole, which has a timeout of its own.
static bool is_held_back(const struct source *source)
{
    const struct snapshot_reader *reader = reader_of_source(source);
    const struct snapshot *snapshot = reader->snapshot;
    return snapshot && (snapshot->stage == WAITING || (snapshot->stage == FETCHING && !reader->has_head));
}

struct source *snapshot_reader_init(struct snapshot_reader *reader, struct shelf *shelf, int64_t max_age,
                                    int64_t timeout)
{
    static const struct source_ops ops = {start, pause_reading, stop, is_held_back};
    *reader = (struct snapshot_reader){.source.ops = &ops,
                                       .shelf = shelf,
                                       .max_age = max_age,
                                       .timeout = timeout,
                                       .turn.run = read_on,
                                       .joined_at_age = -1};
    fetch_source_init(&reader->own);
    return &reader->source;
}

struct span snapshot_reader_find_view(const struct snapshot_reader *reader)
{
    return reader->snapshot ? snapshot_body_find_view(&reader->snapshot->body, reader->namespace) : SPAN("");
}

void snapshot_reader_keep_view(struct snapshot_reader *reader, struct span view)
{
    struct snapshot *snapshot = reader->snapshot;
    const struct shelf *shelf = reader->shelf;
    if (!snapshot || !is_on_shelf(snapshot) || shelf->bytes >= shelf->byte_limit)
        return;
    snapshot_body_keep_view(&snapshot->body, reader->namespace, view, shelf->byte_limit - shelf->bytes);
    settle(snapshot);
}

void shelf_write_metrics(const struct shelf *shelf, struct buf *out)
{
    metrics_write_single(out, "snapshot_fetches_total", "counter",
                         "Upstream answers that were fetched to be shared.", shelf->fetches);
    metrics_write_single(out, "snapshot_hits_total", "counter",
                         "Requests that were served from a fetch which another had caused.", shelf->hits);
    metrics_write_single(
        out, "snapshot_unshared_total", "counter",
        "Requests that fetched for themselves, because the answer or the number of answers was too large to share.",
        shelf->unshared);
    metrics_write_single(out, "snapshot_readers", "gauge",
                         "Requests that wait for a shared answer or read one.", shelf->readers);
    metrics_write_family(out, "snapshot_age_seconds", "histogram",
                         "How old a shared answer was when it was reused.");
    metrics_write_histogram(out, "snapshot_age_seconds", "", &shelf->ages);
}

void shelf_free(struct shelf *shelf)
{
    LIST_EACH (link, &shelf->all)
        close_snapshot(CONTAINER_OF(link, struct snapshot, link));
    loop_run_deferred();
    table_free(&shelf->listed);
}
