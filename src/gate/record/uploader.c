#include "gate/record/uploader.h"

#include "lib/base/backoff.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/blocking.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define PIECE_SIZE MIB
// Each piece is a file at the collector, so one that grows slowly is sent only this often.
#define PIECE_INTERVAL (2 * SECOND)
#define UPLOAD_TIMEOUT (30 * SECOND)
#define SEARCH_INTERVAL MINUTE
#define SEARCH_BATCH 64
// A file that does not fit is found again by a search.
#define FILE_LIMIT 4096

struct outgoing {
    struct link link;
    char name[FILE_NAME_SIZE];
    char day[DAY_LENGTH + 1]; // empty until it has been read
    uint64_t stored;          // by the collector
    bool asks_first;          // the collector may have some of it already
    int64_t due;
};

enum finding {
    FOUND_PIECE,
    FOUND_NOTHING_YET,
    FOUND_END, // or nothing that can be sent
};

struct uploader {
    struct collector_link *collector;
    struct list files; // in the order of their turns
    struct timer *timer;
    unsigned failures;
    int64_t paused_until, search_due;
    bool is_flushing;
    uint64_t bytes_sent, calls_failed, files_refused;

    // One of these three runs at a time.
    struct transfer *transfer;
    struct blocking_work reading, searching;

    // The threads' own, while they run.
    struct folder folder;
    struct outgoing *file;
    enum finding finding;
    struct buf piece;
    char found[SEARCH_BATCH][FILE_NAME_SIZE];
    size_t found_count;
};

static struct outgoing *file_at(struct link *link)
{
    return CONTAINER_OF(link, struct outgoing, link);
}

static bool holds_events(const struct outgoing *file)
{
    return span_ends_with(span_of(file->name), SPAN(EVENTS_EXTENSION));
}

// On a thread

// A recording has it near its start, before any text of a caller's.
static bool read_day(struct outgoing *file, int fd)
{
    const struct span label = SPAN("\"started\":\"");
    char head[256] = "";
    const char *day = file->name + AUDIT_ID_SIZE;
    if (!holds_events(file)) {
        const char *found =
            pread(fd, head, sizeof head - DAY_LENGTH - 1, 0) > 0 ? strstr(head, label.ptr) : NULL;
        day = found ? found + label.len : "";
    }
    return strspn(day, "0123456789-") == DAY_LENGTH &&
           span_to_string((struct span){day, DAY_LENGTH}, file->day, sizeof file->day);
}

// Leaves whole lines in the piece. The errno of a failure, or 0.
static int read_lines(struct buf *piece, int fd, uint64_t offset)
{
    if (!buf_reserve(piece, PIECE_SIZE))
        return ENOMEM;
    ssize_t len = pread(fd, piece->data, PIECE_SIZE, (off_t)offset);
    if (len < 0)
        return errno;
    const char *last = memrchr(piece->data, '\n', (size_t)len);
    piece->len = last ? (size_t)(last + 1 - piece->data) : 0;
    return last || (size_t)len < PIECE_SIZE ? 0 : EMSGSIZE;
}

static enum finding read_piece(struct uploader *uploader, struct outgoing *file, int fd, bool is_open)
{
    if (!file->day[0] && !read_day(file, fd))
        return is_open ? FOUND_NOTHING_YET : FOUND_END;
    if (file->asks_first)
        return FOUND_PIECE;
    int problem = read_lines(&uploader->piece, fd, file->stored);
    if (problem != 0) {
        log_warning("%s cannot be sent to the collector: %s", file->name, strerrordesc_np(problem));
        return FOUND_END;
    }
    if (uploader->piece.len > 0 || is_open)
        return uploader->piece.len > 0 ? FOUND_PIECE : FOUND_NOTHING_YET;
    if (holds_events(file))
        folder_remove_unless_open(&uploader->folder, file->name);
    else
        folder_mark_sent(fd);
    return FOUND_END;
}

static void read_file(struct blocking_work *work)
{
    struct uploader *uploader = CONTAINER_OF(work, struct uploader, reading);
    bool is_open; // learnt before reading, so that the last lines are not missed
    int fd = folder_open_to_read(&uploader->folder, uploader->file->name, &is_open);
    uploader->finding = fd < 0 ? FOUND_END : read_piece(uploader, uploader->file, fd, is_open);
    if (fd >= 0)
        close(fd);
}

// Goes on where the last search stopped.
static void search(struct blocking_work *work)
{
    struct uploader *uploader = CONTAINER_OF(work, struct uploader, searching);
    struct folder_entry entry;
    for (uploader->found_count = 0;
         uploader->found_count < SEARCH_BATCH && folder_next(&uploader->folder, &entry);)
        if (!entry.is_sent)
            snprintf(uploader->found[uploader->found_count++], FILE_NAME_SIZE, "%s", entry.name);
}

// On the loop

static void go_on(void *context)
{
    struct uploader *uploader = context;
    if (uploader->transfer || uploader->reading.is_running || uploader->searching.is_running)
        return;
    int64_t now = loop_now(), next = uploader->search_due;
    // A search waits for the files that are due only if they are many, so that no one file can keep it off.
    bool is_search_due = !uploader->is_flushing && MAX(uploader->search_due, uploader->paused_until) <= now;
    bool searches_first = is_search_due && uploader->files.count < 2 * SEARCH_BATCH;
    for (struct link *link = uploader->files.first; link && !searches_first; link = link->next) {
        if (MAX(file_at(link)->due, uploader->paused_until) <= now) {
            uploader->file = file_at(link);
            list_append(&uploader->files, link);
            blocking_work_start(&uploader->reading);
            return;
        }
        next = MIN(next, file_at(link)->due);
    }
    if (uploader->is_flushing)
        loop_stop();
    else if (is_search_due)
        blocking_work_start(&uploader->searching);
    else
        timer_start(uploader->timer, MAX(next, uploader->paused_until) - now);
}

// NULL if there is no room.
static struct outgoing *find_or_add(struct uploader *uploader, const char *name, bool asks_first)
{
    LIST_EACH (link, &uploader->files)
        if (strcmp(file_at(link)->name, name) == 0)
            return file_at(link);
    struct outgoing *file = uploader->files.count < FILE_LIMIT ? calloc(1, sizeof *file) : NULL;
    if (file) {
        snprintf(file->name, sizeof file->name, "%s", name);
        file->asks_first = asks_first;
        list_append(&uploader->files, &file->link);
    }
    return file;
}

static void forget(struct outgoing *file)
{
    list_remove(&file->link);
    free(file);
}

static void on_searched(struct blocking_work *work)
{
    struct uploader *uploader = CONTAINER_OF(work, struct uploader, searching);
    for (size_t i = 0; i < uploader->found_count; i++)
        find_or_add(uploader, uploader->found[i], true);
    if (uploader->found_count < SEARCH_BATCH)
        uploader->search_due = loop_now() + SEARCH_INTERVAL;
    go_on(uploader);
}

static void pause_after_failure(struct uploader *uploader, int64_t retry_after)
{
    static const struct backoff backoff = {SECOND / 2, 8 * SECOND};
    uploader->calls_failed++;
    uploader->paused_until = loop_now() + backoff_pause(backoff, ++uploader->failures, retry_after);
}

static void on_answer(void *context, const struct transfer_result *result)
{
    struct uploader *uploader = context;
    struct outgoing *file = uploader->file;
    AUTO_JSON cJSON *answer = result->status == 200 ? json_parse(result->body) : NULL;
    double stored = cJSON_GetNumberValue(json_get_member(answer, "stored"));
    uploader->transfer = NULL;
    collector_note_result(uploader->collector, result, "take evidence");
    if (stored >= 0 && stored < (double)INT64_MAX && (file->asks_first || (uint64_t)stored != file->stored)) {
        uploader->bytes_sent +=
            !file->asks_first && (uint64_t)stored > file->stored ? (uint64_t)stored - file->stored : 0;
        uploader->failures = 0;
        file->stored = (uint64_t)stored;
        file->asks_first = false;
    } else if (result->status == 400) { // it stays in the folder, and is offered again after the next search
        uploader->files_refused++;
        forget(file);
    } else {
        file->due = 0;
        pause_after_failure(uploader, result->retry_after);
    }
    go_on(uploader);
}

static void send_piece(struct uploader *uploader, const struct outgoing *file)
{
    char path[160];
    snprintf(path, sizeof path, COLLECTOR_PATH "/%s/%s/%.*s/%llu",
             holds_events(file) ? "events" : "recordings", file->day, AUDIT_ID_SIZE - 1, file->name,
             (unsigned long long)file->stored);
    const struct transfer_request request = {.method = "POST",
                                             .path = span_of(path),
                                             .body = buf_span(&uploader->piece),
                                             .timeout = UPLOAD_TIMEOUT,
                                             .size_limit = 4 * KIB};
    if (!(uploader->transfer = transfer_start(uploader->collector->remote, &request, on_answer, uploader)))
        pause_after_failure(uploader, 0);
}

static void on_read(struct blocking_work *work)
{
    struct uploader *uploader = CONTAINER_OF(work, struct uploader, reading);
    struct outgoing *file = uploader->file;
    if (uploader->finding == FOUND_PIECE)
        send_piece(uploader, file);
    if (uploader->finding == FOUND_END)
        forget(file);
    else if (!file->asks_first && uploader->piece.len < PIECE_SIZE / 2)
        file->due = loop_now() + PIECE_INTERVAL;
    buf_free(&uploader->piece);
    go_on(uploader);
}

void uploader_add(struct uploader *uploader, const char *name, bool is_closed)
{
    if (!uploader)
        return;
    struct outgoing *file = find_or_add(uploader, name, false);
    if (!file)
        uploader->search_due = 0;
    else if (is_closed)
        file->due = 0;
    go_on(uploader);
}

struct uploader *uploader_new(struct collector_link *collector, const char *folder, struct error *error)
{
    struct uploader *uploader = calloc(1, sizeof *uploader);
    if (!uploader || !(uploader->timer = timer_new(go_on, uploader))) {
        free(uploader);
        error_set(error, "out of memory");
        return NULL;
    }
    uploader->collector = collector;
    uploader->reading = (struct blocking_work){.run = read_file, .done = on_read};
    uploader->searching = (struct blocking_work){.run = search, .done = on_searched};
    if (folder_open(&uploader->folder, folder, error))
        return uploader;
    uploader_free(uploader);
    return NULL;
}

void uploader_start(struct uploader *uploader)
{
    if (uploader)
        timer_start(uploader->timer, 0);
}

void uploader_flush(struct uploader *uploader, int64_t timeout)
{
    if (!uploader)
        return;
    LIST_EACH (link, &uploader->files)
        file_at(link)->due = 0;
    uploader->is_flushing = true;
    timer_start(uploader->timer, 0);
    loop_run_for(timeout);
}

void uploader_write_metrics(const struct uploader *uploader, struct buf *out)
{
    if (!uploader)
        return;
    metrics_write_single(out, "upload_bytes_total", "counter",
                         "Evidence that the collector has acknowledged.", uploader->bytes_sent);
    metrics_write_single(out, "upload_open_files", "gauge",
                         "Files that are still growing, or waiting for the collector.",
                         uploader->files.count);
    metrics_write_family(out, "upload_failures_total", "counter",
                         "Uploads that failed, or whose file the collector refused.");
    metrics_write_sample(out, "upload_failures_total", uploader->calls_failed, "reason=\"failed\"");
    metrics_write_sample(out, "upload_failures_total", uploader->files_refused, "reason=\"refused\"");
}

static void leave_it(struct blocking_work *work)
{
    (void)work;
}

void uploader_free(struct uploader *uploader)
{
    if (!uploader)
        return;
    transfer_cancel(uploader->transfer);
    timer_free(uploader->timer);
    // A thread that still waits for the disk keeps the rest until the process exits.
    uploader->reading.done = uploader->searching.done = leave_it;
    if (uploader->reading.is_running || uploader->searching.is_running)
        return;
    LIST_EACH (link, &uploader->files)
        forget(file_at(link));
    folder_close(&uploader->folder);
    free(uploader);
}
