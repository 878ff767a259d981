#include "gate/record/store.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/formats/recording_line.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_PATTERN \
    "????????"       \
    "-????"          \
    "-????"          \
    "-????"          \
    "-????????????" RECORDING_EXTENSION
// One look at the folder remembers only this many of the oldest files, however many there are.
#define CANDIDATE_LIMIT 256
// While the folder is full, requests do not make the store look again sooner than this.
#define FULL_PAUSE SECOND

struct candidate {
    char name[sizeof NAME_PATTERN];
    int64_t age;
    uint64_t size;
};

struct store {
    struct store_options options;
    DIR *folder;
    _Atomic uint64_t used; // as last measured, and what was claimed since
    bool started;
    pthread_t sweeper;

    pthread_mutex_t lock; // for reading the folder, and all that follows
    pthread_cond_t stopping;
    bool stop;
    int64_t full_until;
    struct candidate oldest[CANDIDATE_LIMIT]; // oldest first
    size_t oldest_count;
};

// A recording's writer holds a lock on its file, which also ends when its process is killed.
static bool remove_unless_open(struct store *store, const char *name)
{
    struct flock lock = {.l_type = F_RDLCK};
    int fd = openat(dirfd(store->folder), name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    bool is_open = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (fd >= 0)
        close(fd);
    return !is_open && unlinkat(dirfd(store->folder), name, 0) == 0;
}

static void remember_if_among_oldest(struct store *store, const struct candidate *file)
{
    size_t place = store->oldest_count;
    while (place > 0 && store->oldest[place - 1].age < file->age)
        place--;
    if (place == CANDIDATE_LIMIT)
        return;
    store->oldest_count = MIN(store->oldest_count + 1, CANDIDATE_LIMIT);
    memmove(store->oldest + place + 1, store->oldest + place,
            (store->oldest_count - place - 1) * sizeof *file);
    store->oldest[place] = *file;
}

// Removes what has expired, measures the rest, and finds the oldest that may go for room.
static void sweep(struct store *store)
{
    uint64_t used_before = store->used, measured = 0;
    int64_t now = clock_wall_micros() / 1000;
    store->oldest_count = 0;
    rewinddir(store->folder);
    for (const struct dirent *entry; (entry = readdir(store->folder));) {
        struct candidate file;
        struct stat status;
        if (fnmatch(NAME_PATTERN, entry->d_name, 0) != 0 ||
            !span_to_string(span_of(entry->d_name), file.name, sizeof file.name) ||
            fstatat(dirfd(store->folder), file.name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        file.age = now - (status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000000);
        file.size = MAX((uint64_t)status.st_size, STORE_BLOCK_SIZE);
        if (store->options.max_age > 0 && file.age > store->options.max_age &&
            remove_unless_open(store, file.name))
            continue;
        measured += file.size;
        if (file.age >= store->options.min_age)
            remember_if_among_oldest(store, &file);
    }
    // Other threads have gone on claiming meanwhile, and their claims stand.
    store->used += measured - used_before;
}

static bool try_claim(struct store *store, uint64_t bytes)
{
    for (uint64_t used = store->used; used + bytes <= store->options.max_total;)
        if (atomic_compare_exchange_weak(&store->used, &used, used + bytes))
            return true;
    return false;
}

// Frees a hundredth of the folder more than is needed, so that the next claims need no sweep.
static size_t remove_oldest(struct store *store, uint64_t needed)
{
    size_t removed = 0;
    needed += store->options.max_total / 100;
    for (size_t i = 0; i < store->oldest_count && store->used + needed > store->options.max_total; i++) {
        if (remove_unless_open(store, store->oldest[i].name)) {
            store->used -= store->oldest[i].size;
            removed++;
        }
    }
    if (removed > 0)
        log_info("removed the %zu oldest recordings to stay within --record-sessions-maxtotal", removed);
    return removed;
}

bool store_claim(struct store *store, uint64_t bytes)
{
    if (try_claim(store, bytes))
        return true;
    pthread_mutex_lock(&store->lock);
    bool claimed = try_claim(store, bytes);
    while (!claimed && clock_monotonic_micros() / 1000 >= store->full_until) {
        sweep(store);
        size_t removed = remove_oldest(store, bytes);
        claimed = try_claim(store, bytes);
        if (!claimed && removed == 0)
            store->full_until = clock_monotonic_micros() / 1000 + FULL_PAUSE;
    }
    pthread_mutex_unlock(&store->lock);
    return claimed;
}

int store_create(struct store *store, const char *name)
{
    int fd = openat(dirfd(store->folder), name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    return fd;
}

static void *sweep_regularly(void *context)
{
    struct store *store = context;
    int64_t max_age = store->options.max_age;
    int64_t interval = max_age > 0 ? MIN(MAX(max_age, SECOND), MINUTE) : MINUTE;
    pthread_mutex_lock(&store->lock);
    while (!store->stop) {
        struct timespec next = {.tv_sec = (clock_wall_micros() / 1000 + interval) / SECOND + 1};
        if (pthread_cond_timedwait(&store->stopping, &store->lock, &next) == ETIMEDOUT)
            sweep(store);
    }
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

struct store *store_new(const struct store_options *options, struct error *error)
{
    DIR *folder = access(options->folder, W_OK | X_OK) == 0 ? opendir(options->folder) : NULL;
    struct store *store = folder ? calloc(1, sizeof *store) : NULL;
    if (!store) {
        error_set(error, "cannot write in %s: %s; create that folder, and let the gate write there",
                  options->folder, strerror(errno));
        if (folder)
            closedir(folder);
        return NULL;
    }
    store->options = *options;
    store->folder = folder;
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->stopping, NULL);
    return store;
}

bool store_start(struct store *store, struct error *error)
{
    sweep(store);
    int result = pthread_create(&store->sweeper, NULL, sweep_regularly, store);
    store->started = result == 0;
    return store->started ||
           fail(error, "cannot start the thread that removes old recordings: %s", strerror(result));
}

void store_free(struct store *store)
{
    if (!store)
        return;
    // A sweep that is stuck on the disk keeps the store until the process exits.
    if (pthread_mutex_timedlock(&store->lock, &(struct timespec){.tv_sec = time(NULL) + 2}) != 0)
        return;
    store->stop = true;
    pthread_cond_signal(&store->stopping);
    pthread_mutex_unlock(&store->lock);
    if (store->started)
        pthread_join(store->sweeper, NULL);
    pthread_cond_destroy(&store->stopping);
    pthread_mutex_destroy(&store->lock);
    closedir(store->folder);
    free(store);
}
