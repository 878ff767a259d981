#include "gate/record/store.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"

#include <pthread.h>
#include <stdlib.h>

// What even the smallest file takes on a disk.
#define BLOCK_SIZE (4 * KIB)
// The thread keeps this part of the folder free, and looks again when half of that has been written.
#define KEPT_FREE 16
// After a sweep it rests this many times as long, so that a large folder takes little of a processor.
#define REST_FACTOR 4

enum removal {
    REMOVED_EXPIRED,
    REMOVED_OLD,
    REMOVED_YOUNG,
    REMOVAL_COUNT,
};

// While the store has a claim, that counts in place of its file, which may be growing.
struct claim {
    struct table_entry entry; // by the file's name
    struct store *store;
    struct counted_file file;
};

struct store {
    struct store_options options;
    struct folder folder;
    bool started;
    pthread_t sweeper;

    pthread_mutex_t lock; // for all that follows, and never held while the disk works
    pthread_cond_t work, progress;
    struct room room; // as last measured, and what was claimed since
    struct table claims;
    uint64_t claimed_since_sweep;
    uint64_t sweeps_begun, sweeps_ended;
    uint64_t awaited_sweep, awaited_sweep_of_any_file; // the latest that a writer waits for
    int64_t full_until; // a sweep has made too little room, so nobody waits for another before this
    bool stop;
    uint64_t removed[REMOVAL_COUNT];
};

static uint64_t in_whole_blocks(uint64_t size)
{
    return MAX((size + BLOCK_SIZE - 1) / BLOCK_SIZE, 1) * BLOCK_SIZE;
}

// A name starts with a random UUID, so it needs no hashing.
static struct digest key_of(const char *name)
{
    struct digest key;
    memcpy(&key, name, sizeof key);
    return key;
}

static struct claim *claim_at(struct link *link)
{
    return CONTAINER_OF(link, struct claim, entry.age);
}

// Sweeping. These are called with the lock, and give it up while they wait for the disk.

static void forget_ended_claims(struct store *store)
{
    LIST_EACH (link, &store->claims.by_age) {
        struct claim *claim = claim_at(link);
        if (claim->file.class != FILES_OPEN) {
            table_remove(&store->claims, &claim->entry);
            free(claim);
        }
    }
}

static struct counted_file classify(const struct store *store, const struct folder_entry *entry)
{
    enum file_class class = entry->age < store->options.min_age                   ? FILES_YOUNG
                            : entry->size > room_small_size(store->room.capacity) ? FILES_OLD_LARGE
                                                                                  : FILES_OLD_SMALL;
    if (store->options.keeps_unsent && !entry->is_sent)
        class = FILES_OPEN;
    return (struct counted_file){entry->party, class, in_whole_blocks(entry->size), entry->age};
}

static bool remove_if_due(struct store *store, const char *name, struct counted_file *file)
{
    bool has_expired = store->options.max_age > 0 && file->age > store->options.max_age;
    if (file->class == FILES_OPEN || (!has_expired && !room_plans_to_remove(&store->room, file)))
        return false;
    pthread_mutex_unlock(&store->lock);
    bool removed = folder_remove_unless_open(&store->folder, name);
    if (removed && !has_expired && file->class == FILES_YOUNG)
        log_warning(
            "removed the recording %s before --record-sessions-minage, to make room for a caller that holds little",
            name);
    pthread_mutex_lock(&store->lock);
    if (removed) {
        room_note_removed(&store->room, file);
        store->removed[has_expired                  ? REMOVED_EXPIRED
                       : file->class == FILES_YOUNG ? REMOVED_YOUNG
                                                    : REMOVED_OLD]++;
        pthread_cond_broadcast(&store->progress);
    } else {
        file->class = FILES_OPEN; // by another gate
    }
    return removed;
}

static bool next_file(struct store *store, struct folder_entry *entry)
{
    pthread_mutex_unlock(&store->lock);
    bool found = folder_next(&store->folder, entry);
    pthread_mutex_lock(&store->lock);
    return found && !store->stop;
}

// A table cannot simply be copied, since its entries point at it.
static void replace_room(struct room *room, struct room *measured)
{
    room_free(room);
    *room = *measured;
    LIST_EACH (link, &room->shares.by_age)
        link->list = &room->shares.by_age;
}

// Removes what has expired and what is planned, and measures the rest. True if it removed any.
static bool walk(struct store *store)
{
    struct room measured = {.capacity = store->room.capacity};
    bool removed_any = false;
    forget_ended_claims(store);
    for (struct folder_entry entry; next_file(store, &entry);) {
        struct digest key = key_of(entry.name);
        struct counted_file file = classify(store, &entry);
        if (table_find(&store->claims, &key))
            continue;
        if (remove_if_due(store, entry.name, &file))
            removed_any = true;
        else
            room_count(&measured, &file);
    }
    LIST_EACH (link, &store->claims.by_age)
        room_count(&measured, &claim_at(link)->file);
    replace_room(&store->room, &measured);
    return removed_any;
}

// A plan comes to nothing if its files turn out to be open, which the next one knows.
static void make_room(struct store *store, uint64_t wanted, bool any_file)
{
    for (int in_vain = 0; in_vain < 3 && room_plan_removal(&store->room, wanted, any_file);)
        in_vain += !walk(store);
}

static void sweep(struct store *store)
{
    uint64_t number = ++store->sweeps_begun, removed_before = store->removed[REMOVED_OLD];
    store->claimed_since_sweep = 0;
    walk(store);
    make_room(store, store->room.capacity / KEPT_FREE, false);
    if (store->awaited_sweep_of_any_file >= number)
        make_room(store, room_small_size(store->room.capacity), true);
    if (store->removed[REMOVED_OLD] > removed_before)
        log_info("removed %llu old recordings to stay within --record-sessions-maxtotal",
                 (unsigned long long)(store->removed[REMOVED_OLD] - removed_before));
    store->sweeps_ended = number;
    pthread_cond_broadcast(&store->progress);
}

static bool has_grown_much(const struct store *store)
{
    return store->claimed_since_sweep > store->room.capacity / KEPT_FREE / 2;
}

static void *sweep_when_needed(void *context)
{
    struct store *store = context;
    int64_t max_age = store->options.max_age;
    int64_t interval = max_age > 0 ? MIN(MAX(max_age, SECOND), MINUTE) : MINUTE;
    int64_t rested_at = 0, due_at = 0;
    pthread_mutex_lock(&store->lock);
    while (!store->stop) {
        int64_t began = clock_monotonic(), next = has_grown_much(store) ? rested_at : due_at;
        if (began < next && store->awaited_sweep <= store->sweeps_ended) {
            struct timespec until = {next / SECOND, next % SECOND * 1000000};
            pthread_cond_clockwait(&store->work, &store->lock, CLOCK_MONOTONIC, &until);
            continue;
        }
        sweep(store);
        rested_at = clock_monotonic() + REST_FACTOR * (clock_monotonic() - began);
        due_at = rested_at + interval;
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

// Claims

struct claim *store_claim(struct store *store, const char *name, const struct digest *party)
{
    struct claim *claim = malloc(sizeof *claim);
    if (!claim)
        return NULL;
    *claim = (struct claim){.entry.key = key_of(name), .store = store, .file = {*party, FILES_OPEN, 0, 0}};
    pthread_mutex_lock(&store->lock);
    bool added = table_add(&store->claims, &claim->entry);
    pthread_mutex_unlock(&store->lock);
    if (added)
        return claim;
    free(claim);
    return NULL;
}

static void ask_for_sweep(struct store *store, uint64_t number, enum room_verdict verdict)
{
    store->awaited_sweep = MAX(store->awaited_sweep, number);
    if (verdict == ROOM_AFTER_ANY_REMOVAL)
        store->awaited_sweep_of_any_file = MAX(store->awaited_sweep_of_any_file, number);
    pthread_cond_signal(&store->work);
}

// Waits for no more than one whole sweep.
static enum room_verdict judge_after_removals(struct store *store, const struct write_request *request)
{
    uint64_t awaited = store->sweeps_begun + 1;
    enum room_verdict verdict;
    while ((verdict = room_judge(&store->room, request)) == ROOM_AFTER_ANY_REMOVAL ||
           (verdict == ROOM_AFTER_REMOVAL && clock_monotonic() >= store->full_until)) {
        if (store->sweeps_ended >= awaited || store->stop) {
            store->full_until = clock_monotonic() + 10 * SECOND;
            break;
        }
        ask_for_sweep(store, awaited, verdict);
        pthread_cond_wait(&store->progress, &store->lock);
    }
    return verdict;
}

static enum room_verdict judge_at_once(struct store *store, const struct write_request *request)
{
    enum room_verdict verdict = room_judge(&store->room, request);
    if (verdict == ROOM_AFTER_ANY_REMOVAL)
        ask_for_sweep(store, store->sweeps_begun + 1, verdict);
    return verdict == ROOM_AFTER_REMOVAL || verdict == ROOM_AFTER_ANY_REMOVAL ? ROOM_FREE : verdict;
}

static const char *grow(struct claim *claim, uint64_t size, struct write_request request,
                        enum room_verdict (*judge)(struct store *store, const struct write_request *request))
{
    struct store *store = claim->store;
    if (in_whole_blocks(size) <= claim->file.size)
        return NULL;
    struct counted_file more = {claim->file.party, FILES_OPEN, in_whole_blocks(size) - claim->file.size, 0};
    pthread_mutex_lock(&store->lock);
    request.party = more.party;
    request.bytes = more.size;
    enum room_verdict verdict = judge(store, &request);
    if (verdict == ROOM_FREE) {
        room_count(&store->room, &more);
        claim->file.size += more.size;
        store->claimed_since_sweep += more.size;
        if (has_grown_much(store))
            pthread_cond_signal(&store->work);
    }
    pthread_mutex_unlock(&store->lock);
    return verdict == ROOM_FREE ? NULL
           : verdict == ROOM_SHARE_USED_UP
               ? "this caller has used up its share of --record-sessions-maxtotal"
               : "the folder has reached --record-sessions-maxtotal, and none in it is old enough to go";
}

const char *claim_grow(struct claim *claim, uint64_t size, enum write_kind kind, uint64_t session_bytes)
{
    return grow(claim, size, (struct write_request){.kind = kind, .session_bytes = session_bytes},
                judge_after_removals);
}

const char *claim_grow_at_once(struct claim *claim, uint64_t size, enum write_kind kind)
{
    return grow(claim, size, (struct write_request){.kind = kind}, judge_at_once);
}

void claim_end(struct claim *claim)
{
    if (!claim)
        return;
    struct store *store = claim->store;
    pthread_mutex_lock(&store->lock);
    claim->file.class = FILES_YOUNG;
    // No sweep may come for long, and a flood of refused sessions must leave nothing behind.
    if (store->sweeps_begun == store->sweeps_ended || claim->file.size == 0) {
        table_remove(&store->claims, &claim->entry);
        free(claim);
    }
    pthread_mutex_unlock(&store->lock);
}

// The store itself

struct store *store_new(const struct store_options *options, struct error *error)
{
    struct store *store = malloc(sizeof *store);
    if (store)
        *store = (struct store){.options = *options,
                                .room.capacity = options->max_total,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .work = PTHREAD_COND_INITIALIZER,
                                .progress = PTHREAD_COND_INITIALIZER};
    if (store ? folder_open(&store->folder, options->folder, error) : fail_memory(error))
        return store;
    free(store);
    return NULL;
}

bool store_start(struct store *store, struct error *error)
{
    pthread_mutex_lock(&store->lock);
    walk(store);
    pthread_mutex_unlock(&store->lock);
    int result = pthread_create(&store->sweeper, NULL, sweep_when_needed, store);
    store->started = result == 0;
    return store->started ||
           fail(error, "cannot start the thread that removes old recordings: %s", strerror(result));
}

void store_free(struct store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->lock);
    store->stop = true;
    pthread_cond_signal(&store->work);
    pthread_mutex_unlock(&store->lock);
    // A sweep or a writer that is stuck on the disk keeps the store until the process exits.
    if (store->started &&
        pthread_timedjoin_np(store->sweeper, NULL, &(struct timespec){.tv_sec = time(NULL) + 3}) != 0)
        return;
    pthread_mutex_lock(&store->lock);
    forget_ended_claims(store);
    bool is_in_use = table_count(&store->claims) > 0;
    pthread_mutex_unlock(&store->lock);
    if (is_in_use)
        return;
    table_free(&store->claims);
    room_free(&store->room);
    folder_close(&store->folder);
    free(store);
}

const struct folder *store_folder(const struct store *store)
{
    return &store->folder;
}

void store_write_metrics(struct store *store, struct buf *out)
{
    static const char *const reasons[REMOVAL_COUNT] = {"expired", "old", "young"};
    pthread_mutex_lock(&store->lock);
    metrics_write_single(out, "recording_capacity_bytes", "gauge", "--record-sessions-maxtotal.",
                         store->room.capacity);
    metrics_write_single(out, "recording_used_bytes", "gauge", "The size of all recordings in the folder.",
                         store->room.used);
    metrics_write_single(out, "recording_room_bytes", "gauge",
                         "How much more may be recorded before large sessions lose their output.",
                         room_left(&store->room));
    metrics_write_family(out, "recordings_removed_total", "counter",
                         "Recordings that were removed at their age, or before it to make room.");
    for (enum removal reason = 0; reason < REMOVAL_COUNT; reason++)
        metrics_write_sample(out, "recordings_removed_total", store->removed[reason], "reason=\"%s\"",
                             reasons[reason]);
    pthread_mutex_unlock(&store->lock);
}
