// The sink for a log. A thread of its own takes batches from the queue and writes them, since a file or a
// pipe can block for ever. It hands the events back to the loop, which settles and frees them. The loop is
// not woken for a lone event that nobody waits for.
#include "gate/audit/log_file.h"
#include "lib/base/clock.h"
#include "lib/net/loop.h"

#include <pthread.h>
#include <stdlib.h>

// Events wait for one another this long, or until they fill a batch. It is what a kill -9 can lose.
#define BATCH_WAIT 20
// A file takes long writes more cheaply. But a sensitive event may have to wait for one batch, and a pipe's
// reader can be slow.
#define BATCH_FOR_FILE (256 * KIB)
#define BATCH_FOR_PIPE (64 * KIB)
#define EXIT_WAIT_SECONDS 1
// Files age, and others write and remove them, while the gate has nothing to write.
#define LOOK_INTERVAL SECOND

struct log_sink {
    struct sink sink;
    struct log_file file; // the writer's, once it runs
    const char *regular_path;
    size_t batch_size;
    bool started;
    pthread_t writer;
    uv_async_t progress;
    struct timer *batch_wait, *next_look;
    int64_t last_batch_at;

    pthread_mutex_t lock; // for all that follows
    pthread_cond_t work;
    struct event_queue queue;
    struct list finished; // written or lost, and not yet settled
    bool due;             // the writer is to empty the queue
    bool look;            // the writer is to look at the path and at the disk
    bool is_watched;      // the writer is to wake the loop after every batch
    bool stop;
    struct log_space space;
};

static struct log_sink *log_of(const struct sink *sink)
{
    return CONTAINER_OF(sink, struct log_sink, sink);
}

// The log is in the order of arrival, unless that would make a sensitive event wait.
static void take_batch(struct event_queue *queue, size_t size, struct list *batch)
{
    const struct batch_limit limit = {size, SIZE_MAX};
    if (event_queue_waiting(queue, CATEGORY_SENSITIVE).bytes > size)
        event_queue_take_sensitive(queue, limit, batch);
    if (batch->count == 0)
        event_queue_take_oldest(queue, CATEGORY_SENSITIVE, limit, batch);
}

static void write_batch(struct log_file *file, struct list *batch, struct buf *text)
{
    bool durable = false;
    buf_clear(text);
    LIST_EACH (link, batch) {
        buf_add(text, queued_event_of(link)->line.text);
        durable |= queued_event_of(link)->line.awaited;
    }
    size_t written = log_file_write(file, buf_span(text), durable), end = 0;
    LIST_EACH (link, batch) {
        end += queued_event_of(link)->line.text.len;
        queued_event_of(link)->written = end <= written;
    }
}

static void *write_batches(void *context)
{
    struct log_sink *log = context;
    AUTO_BUF struct buf text = {0};
    pthread_mutex_lock(&log->lock);
    while (!log->stop) {
        if (!log->due && !log->look) {
            pthread_cond_wait(&log->work, &log->lock);
            continue;
        }
        struct list batch = {0};
        bool look = log->look;
        take_batch(&log->queue, log->batch_size, &batch);
        log->due = event_queue_waiting(&log->queue, CATEGORY_SENSITIVE).events > 0;
        log->look = false;
        pthread_mutex_unlock(&log->lock);

        if (look)
            log_file_follow_path(&log->file);
        write_batch(&log->file, &batch, &text);
        // Where shares are divided by it, the measure must not lag behind a flood.
        bool measures = look || log->file.options.min_age > 0;
        struct log_space space = measures ? log_file_measure(&log->file) : log->space;

        pthread_mutex_lock(&log->lock);
        log->space = space;
        const struct queued_event *lone = batch.count == 1 ? queued_event_of(batch.first) : NULL;
        bool can_wait = lone && lone->written && !lone->line.awaited && !log->is_watched;
        LIST_EACH (link, &batch)
            list_append(&log->finished, link);
        if (!log->stop && !can_wait)
            uv_async_send(&log->progress);
    }
    pthread_mutex_unlock(&log->lock);
    return NULL;
}

void log_sink_settle(struct sink *sink)
{
    struct log_sink *log = log_of(sink);
    pthread_mutex_lock(&log->lock);
    sink_settle(sink, &log->finished);
    pthread_mutex_unlock(&log->lock);
}

static void on_progress(uv_async_t *handle)
{
    log_sink_settle(&CONTAINER_OF(handle, struct log_sink, progress)->sink);
}

static void wake_writer(struct log_sink *log, bool *request)
{
    pthread_mutex_lock(&log->lock);
    *request = true;
    pthread_mutex_unlock(&log->lock);
    pthread_cond_signal(&log->work);
}

static void begin_batch(void *context)
{
    struct log_sink *log = context;
    log->last_batch_at = loop_now();
    wake_writer(log, &log->due);
}

static void on_next_look(void *context)
{
    struct log_sink *log = context;
    wake_writer(log, &log->look);
    timer_start(log->next_look, LOOK_INTERVAL);
}

static void hurry(struct sink *sink)
{
    struct log_sink *log = log_of(sink);
    wake_writer(log, &log->is_watched);
    wake_writer(log, &log->due);
}

static bool take(struct sink *sink, const struct event_line *line)
{
    struct log_sink *log = log_of(sink);
    pthread_mutex_lock(&log->lock);
    bool taken = event_queue_add(&log->queue, line, &log->finished);
    // Also here, or finished events would pile up during a long turn of the loop.
    sink_settle(sink, &log->finished);
    struct batch_limit waiting = event_queue_waiting(&log->queue, CATEGORY_SENSITIVE);
    // After a quiet time no others are likely to follow, and waiting would only cost another waking.
    bool is_lone = loop_now() - log->last_batch_at > BATCH_WAIT && waiting.events == 1;
    bool wake = !log->due && (line->awaited || is_lone || waiting.bytes >= log->batch_size);
    pthread_mutex_unlock(&log->lock);

    if (wake)
        begin_batch(log);
    else if (waiting.events == 1)
        timer_start(log->batch_wait, BATCH_WAIT);
    return taken;
}

static void release(uv_handle_t *handle)
{
    struct log_sink *log = CONTAINER_OF(handle, struct log_sink, progress);
    log_file_close(&log->file);
    event_queue_free(&log->queue);
    event_list_free(&log->finished);
    pthread_cond_destroy(&log->work);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

static void free_sink(struct sink *sink)
{
    struct log_sink *log = log_of(sink);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_WAIT_SECONDS;
    wake_writer(log, &log->stop);
    timer_free(log->batch_wait);
    timer_free(log->next_look);
    // A writer that is stuck keeps its memory until the process exits.
    bool stuck = log->started && pthread_timedjoin_np(log->writer, NULL, &deadline) != 0;
    uv_close((uv_handle_t *)&log->progress, stuck ? NULL : release);
}

struct sink *log_sink_new(const char *name, const struct log_options *options, size_t memory,
                          struct error *error)
{
    static const struct sink_ops ops = {take, hurry, free_sink};
    struct log_sink *log = malloc(sizeof *log);
    if (log)
        *log = (struct log_sink){
            .sink = {.name = name, .ops = &ops},
            .file.fd = -1,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .work = PTHREAD_COND_INITIALIZER,
        };
    if (!log || uv_async_init(loop_get(), &log->progress, on_progress) != 0) {
        error_set(error, "out of memory");
        free(log);
        return NULL;
    }
    event_queue_init(&log->queue, sink_queue_size(memory));
    log->batch_wait = timer_new(begin_batch, log);
    log->next_look = timer_new(on_next_look, log);
    if (log->batch_wait && log->next_look ? log_file_open(&log->file, options, error) : fail_memory(error)) {
        log->space = log_file_measure(&log->file);
        log->regular_path = log->file.regular ? options->path : NULL;
        // A batch is held twice, and beside the one before it.
        log->batch_size = MIN(memory / 16, log->file.regular ? BATCH_FOR_FILE : BATCH_FOR_PIPE);
        return &log->sink;
    }
    free_sink(&log->sink);
    return NULL;
}

bool log_sink_start(struct sink *sink, struct error *error)
{
    struct log_sink *log = log_of(sink);
    int result = pthread_create(&log->writer, NULL, write_batches, log);
    log->started = result == 0;
    if (log->regular_path)
        timer_start(log->next_look, LOOK_INTERVAL);
    return log->started || fail(error, "cannot start the audit log's thread: %s", strerror(result));
}

void log_sink_reopen(struct sink *sink)
{
    wake_writer(log_of(sink), &log_of(sink)->look);
}

struct log_space log_sink_space(const struct sink *sink)
{
    struct log_sink *log = log_of(sink);
    pthread_mutex_lock(&log->lock);
    struct log_space space = log->space;
    pthread_mutex_unlock(&log->lock);
    return space;
}

const char *log_sink_file(const struct sink *sink)
{
    return log_of(sink)->regular_path;
}
