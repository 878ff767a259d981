#include "gate/record/event_files.h"

#include "lib/base/log.h"
#include "lib/net/blocking.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define BATCH_EVENTS 32
// A file takes a party's events for this long, and is then closed, so that it can be removed once it is sent.
#define FILE_LIFETIME (10 * SECOND)
#define OPEN_FILE_LIMIT (2 * BATCH_EVENTS)

struct event_file {
    char name[FILE_NAME_SIZE]; // empty for a free place
    struct digest party;
    int64_t closes_at;
    bool must_close;
    struct claim *claim; // NULL until the file is made
    int fd;
    uint64_t size;
};

struct event_files {
    struct sink sink;
    struct store *store;
    struct uploader *uploader;
    struct event_queue queue;
    struct timer *timer;

    // The thread has these while it runs.
    struct blocking_work writing;
    struct list batch;
    struct event_file files[OPEN_FILE_LIMIT];
    const char *problem;
};

static struct event_file *file_of(struct event_files *all, const struct digest *party)
{
    for (struct event_file *file = all->files; file < all->files + OPEN_FILE_LIMIT; file++)
        if (file->name[0] && !file->must_close && digest_equal(&file->party, party))
            return file;
    return NULL;
}

// On a thread

static void close_file(struct event_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    claim_end(file->claim);
    *file = (struct event_file){0};
}

// NULL, or the problem. A request is refused before there is no room for its later events.
static const char *append(struct store *store, struct event_file *file, const struct event_line *line)
{
    if (!file->claim && !(file->claim = store_claim(store, file->name, &file->party)))
        return "memory ran out";
    const char *problem = claim_grow_at_once(file->claim, file->size + line->text.len,
                                             line->awaited ? WRITE_INPUT : WRITE_ENDING);
    if (problem)
        return problem;
    if (file->fd < 0 && (file->fd = folder_create(store_folder(store), file->name, &file->party)) < 0)
        return strerrordesc_np(errno);
    size_t written = folder_append(file->fd, file->size, line->text);
    file->size += written;
    if (written < line->text.len)
        return strerrordesc_np(errno);
    return folder_still_has(store_folder(store), file->name, file->fd)
               ? NULL
               : "its file was removed from the folder";
}

static void write_batch(struct blocking_work *work)
{
    struct event_files *all = CONTAINER_OF(work, struct event_files, writing);
    all->problem = NULL;
    LIST_EACH (link, &all->batch) {
        struct queued_event *event = queued_event_of(link);
        struct event_file *file = file_of(all, &event->line.party);
        const char *problem = append(all->store, file, &event->line);
        event->written = !problem;
        if (problem) {
            all->problem = problem;
            file->closes_at = 0;
        }
    }
    for (struct event_file *file = all->files; file < all->files + OPEN_FILE_LIMIT; file++)
        if (file->must_close)
            close_file(file);
}

// On the loop

// There is always a place, since at most half of them stay open from one batch to the next.
static void name_new_file(struct event_files *all, const struct digest *party)
{
    struct event_file *file = all->files;
    AUTO_BUF struct buf today = {0};
    char id[AUDIT_ID_SIZE];
    while (file->name[0])
        file++;
    audit_id_generate(id);
    clock_write_timestamp(&today, clock_wall_micros());
    *file = (struct event_file){.party = *party, .closes_at = loop_now() + FILE_LIFETIME, .fd = -1};
    snprintf(file->name, sizeof file->name, "%s.%.*s" EVENTS_EXTENSION, id, (int)DAY_LENGTH,
             buf_string(&today));
}

static void start_writing(void *context)
{
    struct event_files *all = context;
    size_t open = 0, closing = 0;
    if (all->writing.is_running)
        return;
    for (struct event_file *file = all->files; file < all->files + OPEN_FILE_LIMIT; file++) {
        file->must_close = file->name[0] && (loop_now() >= file->closes_at || open >= BATCH_EVENTS);
        closing += file->must_close;
        open += file->name[0] && !file->must_close;
    }
    if (open + closing <= BATCH_EVENTS)
        event_queue_take_sensitive(&all->queue, (struct batch_limit){MIB, BATCH_EVENTS}, &all->batch);
    LIST_EACH (link, &all->batch)
        if (!file_of(all, &queued_event_of(link)->line.party))
            name_new_file(all, &queued_event_of(link)->line.party);
    if (all->batch.count > 0 || closing > 0)
        blocking_work_start(&all->writing);
    else if (open > 0)
        timer_start(all->timer, SECOND);
}

static void on_written(struct blocking_work *work)
{
    struct event_files *all = CONTAINER_OF(work, struct event_files, writing);
    if (all->problem)
        log_often("an audit event cannot be kept for the collector: %s", all->problem);
    LIST_EACH (link, &all->batch)
        if (queued_event_of(link)->written)
            uploader_add(all->uploader, file_of(all, &queued_event_of(link)->line.party)->name, false);
    sink_settle(&all->sink, &all->batch);
    start_writing(all);
}

static bool take(struct sink *sink, const struct event_line *line)
{
    struct event_files *all = CONTAINER_OF(sink, struct event_files, sink);
    struct event_line own = *line;
    struct list lost = {0};
    own.category = CATEGORY_SENSITIVE; // a mark too
    bool taken = folder_party_of(line->share_holder, &own.party) && event_queue_add(&all->queue, &own, &lost);
    sink_settle(sink, &lost);
    start_writing(all);
    return taken;
}

static void hurry(struct sink *sink)
{
    (void)sink;
}

static void leave_it(struct blocking_work *work)
{
    (void)work;
}

static void free_sink(struct sink *sink)
{
    struct event_files *all = CONTAINER_OF(sink, struct event_files, sink);
    timer_free(all->timer);
    event_queue_free(&all->queue);
    // A thread that still waits for the disk keeps the rest until the process exits.
    all->writing.done = leave_it;
    if (all->writing.is_running)
        return;
    for (struct event_file *file = all->files; file < all->files + OPEN_FILE_LIMIT; file++)
        if (file->name[0])
            close_file(file);
    free(all);
}

struct sink *event_files_new(struct store *store, struct uploader *uploader, size_t memory)
{
    static const struct sink_ops ops = {take, hurry, free_sink};
    struct event_files *all = calloc(1, sizeof *all);
    if (!all || !(all->timer = timer_new(start_writing, all))) {
        free(all);
        return NULL;
    }
    all->sink = (struct sink){.name = "collector", .ops = &ops, .only_sensitive = true};
    all->store = store;
    all->uploader = uploader;
    all->writing = (struct blocking_work){.run = write_batch, .done = on_written};
    event_queue_init(&all->queue, memory);
    return &all->sink;
}
