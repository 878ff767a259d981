#include "gate/record/recording.h"

#include "gate/audit/shares.h"
#include "gate/record/event_files.h"
#include "gate/record/writer.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/net/party_memory.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define SHORT_OF_MEMORY "the gate is short of memory"
#define THREAD_STACK_SIZE (256 * KIB)
// While one of its files has been closing for this long, or this many are, a party starts no recording. Or
// stuck threads would pile up.
#define STUCK_AFTER (10 * SECOND)
#define CLOSING_LIMIT 64
// A tunnel that is quiet for this long gives its buffers back.
#define QUIET_AFTER SECOND

struct recorder {
    struct recorder_options options;
    struct store *store;
    struct uploader *uploader; // or NULL
    X509 *recipient;
    size_t backlog_limit; // of each recording
    struct list ending;   // recordings, in the order in which their tunnels ended
    uint64_t whole, partial;
    bool flushing;
};

enum recording_state {
    RECORDING_STARTING,
    RECORDING_OPEN,
    RECORDING_FAILED,
    RECORDING_ENDING,
    RECORDING_ABANDONED,
};

struct recording {
    struct recorder *recorder;
    const struct recording_events *events;
    void *owner;
    struct memory_use memory_use;
    int64_t started_micros, ended_at;
    uint64_t output_added;
    struct buf filling; // the next batch
    struct task hand_over;
    struct timer *quiet;
    const char *problem; // why it failed, or NULL
    struct link link;
    enum recording_state state;
    bool has_hole; // a piece was lost for want of memory, so no later one is kept
    bool busy;     // a batch was handed over, and has not been taken back

    // The thread has these from a post of `work` until it sets `batch_done`.
    struct buf batch;
    bool is_last_batch;
    struct writer writer;

    pthread_t thread;
    sem_t work;
    atomic_bool batch_done;
    uv_async_t wake_loop;
};

static void *write_batches(void *context)
{
    struct recording *recording = context;
    for (bool is_last = false; !is_last;) {
        if (sem_wait(&recording->work) != 0)
            continue;
        is_last = recording->is_last_batch;
        writer_write(&recording->writer, buf_span(&recording->batch));
        if (is_last)
            writer_close(&recording->writer);
        recording->batch_done = true;
        uv_async_send(&recording->wake_loop);
    }
    return NULL;
}

// A task, so that all which one round of the loop reads goes in one batch.
static void hand_over(struct task *task)
{
    struct recording *recording = CONTAINER_OF(task, struct recording, hand_over);
    if (recording->busy || (recording->filling.len == 0 && recording->state != RECORDING_ENDING))
        return;
    struct buf spare = recording->batch;
    recording->batch = recording->filling;
    recording->filling = spare;
    recording->is_last_batch = recording->state == RECORDING_ENDING;
    recording->busy = true;
    sem_post(&recording->work);
}

static bool charge_memory(struct recording *recording)
{
    size_t batches = recording->filling.capacity + recording->batch.capacity;
    return memory_use_resize(&recording->memory_use, batches + writer_memory(batches));
}

static void on_quiet(void *context)
{
    struct recording *recording = context;
    if (recording->busy || recording->filling.len > 0)
        return;
    buf_free(&recording->filling);
    buf_free(&recording->batch);
    writer_rest(&recording->writer);
    (void)!charge_memory(recording); // shrinking cannot fail
}

static void report_failure(struct recording *recording, const char *problem)
{
    if (recording->state != RECORDING_STARTING && recording->state != RECORDING_OPEN)
        return;
    recording->state = RECORDING_FAILED;
    recording->problem = problem;
    recording->events->failed(recording->owner, problem);
}

static void on_cut(struct memory_use *memory_use)
{
    report_failure(CONTAINER_OF(memory_use, struct recording, memory_use), SHORT_OF_MEMORY);
}

static void free_memory(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct recording, wake_loop));
}

// Once there is no thread, and the writer is closed.
static void release(struct recording *recording)
{
    memory_use_release(&recording->memory_use);
    task_cancel(&recording->hand_over);
    timer_free(recording->quiet);
    list_remove(&recording->link);
    buf_free(&recording->filling);
    buf_free(&recording->batch);
    sem_destroy(&recording->work);
    uv_close((uv_handle_t *)&recording->wake_loop, free_memory);
}

static void finish(struct recording *recording)
{
    const struct writer *writer = &recording->writer;
    pthread_join(recording->thread, NULL);
    const char *failure = writer->failure[0]      ? writer->failure
                          : writer->input_refused ? writer->input_refused
                                                  : recording->problem;
    const struct recording_note note = {
        .exists = writer->created,
        .sha256 = span_of(writer->sha256),
        .is_partial = writer->failure[0] || writer->output_left_out || recording->has_hole,
        .omitted_bytes = recording->output_added - writer->output_kept,
        .problem = span_of(failure ? failure : writer->output_left_out),
    };
    if (note.exists) {
        ++*(note.is_partial ? &recording->recorder->partial : &recording->recorder->whole);
        uploader_add(recording->recorder->uploader, writer->name, true);
    }
    recording->events->closed(recording->owner, &note, failure != NULL);
    if (recording->recorder->flushing && recording->recorder->ending.count == 1)
        loop_stop();
    release(recording);
}

// Tells the owner what the batch has brought about. Any of these calls may end the recording.
static void report_batch(struct recording *recording)
{
    const struct writer *writer = &recording->writer;
    const char *problem = writer->failure[0] ? writer->failure : writer->input_refused;
    if (problem)
        log_often("a session cannot be recorded: %s", problem);
    struct span rest = buf_span(&recording->batch);
    for (struct piece piece; batch_next(&rest, &piece);) {
        if (piece.type != LINE_START && piece.type != LINE_INPUT)
            continue;
        if (problem) {
            report_failure(recording, problem);
        } else if (piece.type == LINE_INPUT) {
            recording->events->input_recorded(recording->owner, piece.data);
        } else if (recording->state == RECORDING_STARTING) {
            recording->state = RECORDING_OPEN;
            uploader_add(recording->recorder->uploader, writer->name, false);
            recording->events->ready(recording->owner);
        }
    }
}

static void on_batch_done(uv_async_t *handle)
{
    struct recording *recording = CONTAINER_OF(handle, struct recording, wake_loop);
    if (recording->state == RECORDING_ABANDONED || !atomic_exchange(&recording->batch_done, false))
        return;
    report_batch(recording);
    if (recording->is_last_batch) {
        finish(recording);
        return;
    }
    buf_clear(&recording->batch);
    recording->busy = false;
    hand_over(&recording->hand_over);
    timer_start(recording->quiet, QUIET_AFTER);
    if (recording->state == RECORDING_OPEN)
        recording->events->progressed(recording->owner);
}

static void add_piece(struct recording *recording, enum line_type type, struct span data)
{
    uint64_t micros = (uint64_t)(clock_monotonic_micros() - recording->started_micros);
    if (!recording->has_hole)
        batch_add(&recording->filling, &(struct piece){type, micros, data});
    recording->has_hole |= recording->filling.failed;
    loop_defer(&recording->hand_over);
}

static void add_pieces(struct recording *recording, enum line_type type, struct span bytes)
{
    for (; bytes.len > 0; bytes = span_skip(bytes, LINE_DATA_LIMIT))
        add_piece(recording, type, span_head(bytes, LINE_DATA_LIMIT));
}

void recording_add(struct recording *recording, enum line_type type, struct span bytes)
{
    recording->output_added += type == LINE_OUTPUT ? bytes.len : 0;
    add_pieces(recording, type, bytes);
    if (recording->has_hole || !charge_memory(recording))
        memory_use_cut(&recording->memory_use);
}

bool recording_is_behind(const struct recording *recording, size_t more)
{
    return recording->filling.len + recording->batch.len + more > recording->recorder->backlog_limit;
}

void recording_end(struct recording *recording, enum outcome outcome)
{
    recording->state = RECORDING_ENDING;
    recording->ended_at = loop_now();
    list_append(&recording->recorder->ending, &recording->link);
    add_piece(recording, LINE_END, span_of(outcomes[outcome].label));
}

static void abandon(struct recording *recording)
{
    const struct recording_note note = {.exists = true,
                                        .is_partial = true,
                                        .problem =
                                            SPAN("the gate stopped before the disk had taken the file")};
    recording->state = RECORDING_ABANDONED;
    memory_use_release(&recording->memory_use);
    recording->events->closed(recording->owner, &note, true);
}

static bool describe(struct writer *writer, const struct audit_event *request)
{
    const struct span labels[LABEL_SEALED_KEY] = {
        [LABEL_USER] = span_of(request->user ? request->user->username : NULL),
        [LABEL_NODE] = request->node,
        [LABEL_NAMESPACE] = request->object.namespace,
        [LABEL_POD] = request->object.name,
        [LABEL_SUBRESOURCE] = request->object.subresource,
        [LABEL_PERSON] = request->person,
        [LABEL_NAMING] = request->naming,
    };
    bool described = folder_party_of(share_holder(request->party), &writer->party);
    snprintf(writer->name, sizeof writer->name, "%.*s" RECORDING_EXTENSION, SPAN_ARG(request->id));
    clock_write_timestamp(&writer->labels[LABEL_TIME], clock_wall_micros());
    for (enum label label = 0; label < LABEL_SEALED_KEY; label++) {
        log_write_printable(&writer->labels[label], labels[label]);
        described &= !writer->labels[label].failed;
    }
    return described;
}

static bool start_thread(struct recording *recording)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    bool started = pthread_create(&recording->thread, &attributes, write_batches, recording) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static bool has_stuck_file(const struct recording *recording)
{
    size_t closing = 0;
    LIST_EACH (link, &recording->recorder->ending) {
        const struct recording *other = CONTAINER_OF(link, struct recording, link);
        if (digest_equal(&other->writer.party, &recording->writer.party) &&
            (++closing >= CLOSING_LIMIT || loop_now() - other->ended_at > STUCK_AFTER))
            return true;
    }
    return false;
}

// NULL, or the problem.
static const char *begin(struct recording *recording, const struct audit_event *request)
{
    add_piece(recording, LINE_START, span_head(request->uri, LINE_DATA_LIMIT));
    add_pieces(recording, LINE_REQUEST, span_skip(request->uri, LINE_DATA_LIMIT));
    if (recording->has_hole || !describe(&recording->writer, request) ||
        !(recording->quiet = timer_new(on_quiet, recording)) || !charge_memory(recording))
        return SHORT_OF_MEMORY;
    if (has_stuck_file(recording))
        return "the disk does not answer";
    return start_thread(recording) ? NULL : "the gate cannot start another thread";
}

struct recording *recording_start(struct recorder *recorder, const struct audit_event *request,
                                  struct party *party, const struct recording_events *events, void *owner,
                                  const char **problem)
{
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording || uv_async_init(loop_get(), &recording->wake_loop, on_batch_done) != 0) {
        free(recording);
        *problem = SHORT_OF_MEMORY;
        return NULL;
    }
    recording->recorder = recorder;
    recording->events = events;
    recording->owner = owner;
    recording->started_micros = clock_monotonic_micros();
    recording->hand_over.run = hand_over;
    recording->memory_use.cut = on_cut;
    recording->writer.store = recorder->store;
    recording->writer.recipient = recorder->recipient;
    recording->writer.max_size = recorder->options.max_size;
    memory_use_assign(&recording->memory_use, party);
    sem_init(&recording->work, 0, 0);

    if (!(*problem = begin(recording, request)))
        return recording;
    log_often("a session of %.*s cannot be recorded: %s", SPAN_ARG(request->party), *problem);
    writer_close(&recording->writer);
    release(recording);
    return NULL;
}

struct recorder *recorder_new(const struct recorder_options *options, struct collector_link *collector,
                              struct error *error)
{
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        error_set(error, "out of memory");
        return NULL;
    }
    *recorder = (struct recorder){.options = *options};
    recorder->options.store.keeps_unsent = collector != NULL;
    if (!(recorder->store = store_new(&recorder->options.store, error)) ||
        (collector && !(recorder->uploader = uploader_new(collector, options->store.folder, error))))
        error_prefix(error, "--record-sessions-dir");
    else if (options->key_file && !(recorder->recipient = seal_read_recipient(options->key_file, error)))
        error_prefix(error, "--record-sessions-key");
    else
        return recorder;
    recorder_free(recorder);
    return NULL;
}

struct sink *recorder_new_event_sink(struct recorder *recorder, size_t memory)
{
    return event_files_new(recorder->store, recorder->uploader, memory);
}

bool recorder_start(struct recorder *recorder, size_t backlog_limit, struct error *error)
{
    recorder->backlog_limit = backlog_limit;
    uploader_start(recorder->uploader);
    return store_start(recorder->store, error);
}

void recorder_flush(struct recorder *recorder, int64_t timeout)
{
    if (!recorder || recorder->ending.count == 0)
        return;
    recorder->flushing = true;
    loop_run_for(timeout);
    recorder->flushing = false;
    LIST_EACH (link, &recorder->ending)
        abandon(CONTAINER_OF(link, struct recording, link));
    loop_run_deferred();
}

void recorder_flush_uploads(struct recorder *recorder, int64_t timeout)
{
    if (recorder)
        uploader_flush(recorder->uploader, timeout);
}

void recorder_write_metrics(const struct recorder *recorder, struct buf *out)
{
    if (!recorder)
        return;
    metrics_write_family(out, "recordings_total", "counter",
                         "Recordings that were closed, by whether they lack something.");
    metrics_write_sample(out, "recordings_total", recorder->whole, "state=\"whole\"");
    metrics_write_sample(out, "recordings_total", recorder->partial, "state=\"partial\"");
    store_write_metrics(recorder->store, out);
    uploader_write_metrics(recorder->uploader, out);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    uploader_free(recorder->uploader);
    // Threads that are stuck on the disk keep the rest until the process exits.
    if (recorder->ending.count > 0)
        return;
    store_free(recorder->store);
    X509_free(recorder->recipient);
    free(recorder);
}
