#include "gate/record/recording.h"

#include "gate/audit/rations.h"
#include "gate/record/writer.h"
#include "lib/base/log.h"
#include "lib/net/party_memory.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#define THREAD_STACK_SIZE (256 * KIB)
// While a file has been closing for this long, its caller starts no recording. Or stuck threads would pile
// up.
#define STUCK_AFTER (10 * SECOND)
// A party's open recordings are added up whenever one of them has grown by this much.
#define OPEN_COUNT_STEP (128 * KIB)
// A tunnel that is quiet for this long gives its buffers back.
#define QUIET_AFTER SECOND

struct recorder {
    struct recorder_options options;
    struct audit *audit;
    struct store *store;
    X509 *recipient;
    size_t backlog_limit; // of each recording
    struct table rations; // what each party may still write
    struct list open;     // recordings whose tunnels have not ended
    struct list ending;   // recordings, in the order in which their tunnels ended
    bool flushing;
};

enum recording_state {
    RECORDING_STARTING,
    RECORDING_OPEN,
    RECORDING_FAILED,
    RECORDING_ENDING,
    RECORDING_CLOSED,
};

struct recording {
    struct recorder *recorder;
    enum recording_state state;
    const struct recording_events *events;
    void *owner;
    struct holding holding;
    struct digest ration_holder;
    int64_t started_micros, ended_at;
    uint64_t size_bound; // of the file, once all that was added is in it
    struct buf filling;  // the next batch
    struct task hand_over;
    struct timer *quiet;
    const char *problem; // why the tunnel had to end, or NULL
    struct pending_event *last_event;
    struct link link;
    bool busy; // a batch was handed over, and has not been taken back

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
    return holding_resize(&recording->holding, batches + writer_memory(batches));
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

static void on_cut(struct holding *holding)
{
    report_failure(CONTAINER_OF(holding, struct recording, holding), SHORT_OF_MEMORY);
}

static void free_memory(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct recording, wake_loop));
}

// Once there is no thread, and the writer is closed.
static void release(struct recording *recording)
{
    holding_release(&recording->holding);
    task_cancel(&recording->hand_over);
    timer_free(recording->quiet);
    list_remove(&recording->link);
    buf_free(&recording->filling);
    buf_free(&recording->batch);
    sem_destroy(&recording->work);
    uv_close((uv_handle_t *)&recording->wake_loop, free_memory);
}

static void report_closed(struct recording *recording, const char *sha256, const char *problem)
{
    char name[RECORDING_NAME_SIZE];
    writer_file_name(&recording->writer, name);
    const struct recording_note note = {span_of(name), span_of(sha256), span_of(problem)};
    audit_release(recording->recorder->audit, recording->last_event, &note);
    recording->events->closed(recording->owner);
    recording->state = RECORDING_CLOSED;
}

static void finish(struct recording *recording)
{
    struct recorder *recorder = recording->recorder;
    pthread_join(recording->thread, NULL);
    report_closed(recording, recording->writer.sha256,
                  recording->writer.problem[0] ? recording->writer.problem : recording->problem);
    release(recording);
    if (recorder->flushing && recorder->ending.count == 0)
        loop_stop();
}

// Tells the owner what the batch has brought about. Any of these calls may end the recording.
static void report_batch(struct recording *recording)
{
    if (recording->writer.problem[0]) {
        log_often("a session cannot be recorded: %s", recording->writer.problem);
        report_failure(recording, recording->writer.problem);
        return;
    }
    if (recording->state == RECORDING_STARTING) {
        recording->state = RECORDING_OPEN;
        recording->events->ready(recording->owner);
    }
    struct span rest = buf_span(&recording->batch);
    for (struct piece piece; batch_next(&rest, &piece);)
        if (piece.type == LINE_INPUT)
            recording->events->input_recorded(recording->owner, piece.data);
}

static void on_batch_done(uv_async_t *handle)
{
    struct recording *recording = CONTAINER_OF(handle, struct recording, wake_loop);
    if (recording->state == RECORDING_CLOSED || !atomic_exchange(&recording->batch_done, false))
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
    batch_add(&recording->filling, &(struct piece){type, micros, data});
    loop_defer(&recording->hand_over);
}

// One party writes at most half of the folder in the time for which recordings may not be removed.
static bool take_from_ration(struct recorder *recorder, const struct digest *holder, size_t bytes)
{
    const struct store_options *store = &recorder->options.store;
    return quarter_ration_take(&recorder->rations, holder, store->max_total, store->min_age, bytes,
                               loop_now());
}

#define RATION_USED_UP "this caller has used up its share of --record-sessions-maxtotal"

static bool has_same_holder(struct link *link, const struct recording *recording)
{
    return span_equal(digest_span(&CONTAINER_OF(link, struct recording, link)->ration_holder),
                      digest_span(&recording->ration_holder));
}

// An open recording is never removed, however old. So those of one party may have a quarter of the folder.
static bool holds_too_much_open(const struct recording *recording)
{
    uint64_t size = 0;
    LIST_EACH (link, &recording->recorder->open)
        size += has_same_holder(link, recording) ? CONTAINER_OF(link, struct recording, link)->size_bound : 0;
    return size > recording->recorder->options.store.max_total / 4;
}

// NULL, or the problem.
static const char *add_bytes(struct recording *recording, enum line_type type, struct span bytes)
{
    size_t size = bytes.len / LINE_DATA_LIMIT * line_size_bound(LINE_DATA_LIMIT) +
                  line_size_bound(bytes.len % LINE_DATA_LIMIT);
    if (recording->state != RECORDING_OPEN)
        return "it has failed";
    if ((recording->size_bound += size) > recording->recorder->options.max_size)
        return "it has reached --record-sessions-maxsize";
    bool is_due_for_count = recording->size_bound % OPEN_COUNT_STEP < size;
    if (!take_from_ration(recording->recorder, &recording->ration_holder, size) ||
        (is_due_for_count && holds_too_much_open(recording)))
        return RATION_USED_UP;
    for (; bytes.len > 0; bytes = span_skip(bytes, LINE_DATA_LIMIT))
        add_piece(recording, type, span_head(bytes, LINE_DATA_LIMIT));
    return !recording->filling.failed && charge_memory(recording) ? NULL : SHORT_OF_MEMORY;
}

bool recording_add(struct recording *recording, enum line_type type, struct span bytes, const char **problem)
{
    if ((*problem = add_bytes(recording, type, bytes))) {
        recording->state = RECORDING_FAILED;
        recording->problem = *problem;
    }
    return !*problem;
}

size_t recording_backlog(const struct recording *recording)
{
    return recording->filling.len + recording->batch.len;
}

size_t recording_backlog_limit(const struct recording *recording)
{
    return recording->recorder->backlog_limit;
}

void recording_end(struct recording *recording, const struct audit_event *last)
{
    recording->state = RECORDING_ENDING;
    recording->ended_at = loop_now();
    recording->last_event = audit_hold(recording->recorder->audit, last);
    list_append(&recording->recorder->ending, &recording->link);
    add_piece(recording, LINE_END, span_of(outcomes[last->outcome].label));
}

static bool describe(struct writer *writer, const struct audit_event *request)
{
    const struct span labels[LABEL_SEALED_KEY] = {
        [LABEL_USER] = span_of(request->user ? request->user->username : NULL),
        [LABEL_NODE] = request->node,
        [LABEL_NAMESPACE] = request->object.namespace,
        [LABEL_POD] = request->object.name,
        [LABEL_SUBRESOURCE] = request->object.subresource,
    };
    bool described = span_to_string(request->id, writer->id, sizeof writer->id);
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
    LIST_EACH (link, &recording->recorder->ending)
        if (has_same_holder(link, recording))
            return loop_now() - CONTAINER_OF(link, struct recording, link)->ended_at > STUCK_AFTER;
    return false;
}

// NULL, or the problem.
static const char *begin(struct recording *recording, const struct audit_event *request)
{
    recording->size_bound = STORE_BLOCK_SIZE + line_size_bound(request->uri.len);
    if (!digest_of(ration_holder(request), &recording->ration_holder))
        return SHORT_OF_MEMORY;
    if (has_stuck_file(recording))
        return "the disk does not answer";
    if (!take_from_ration(recording->recorder, &recording->ration_holder, recording->size_bound))
        return RATION_USED_UP;
    add_piece(recording, LINE_START, request->uri);
    if (recording->filling.failed || !describe(&recording->writer, request) ||
        !(recording->quiet = timer_new(on_quiet, recording)) || !charge_memory(recording))
        return SHORT_OF_MEMORY;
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
    recording->holding.cut = on_cut;
    recording->writer.store = recorder->store;
    recording->writer.recipient = recorder->recipient;
    holding_assign(&recording->holding, party);
    list_append(&recorder->open, &recording->link);
    sem_init(&recording->work, 0, 0);

    if (!(*problem = begin(recording, request)))
        return recording;
    log_often("a session of %.*s cannot be recorded: %s", SPAN_ARG(request->party), *problem);
    writer_close(&recording->writer);
    release(recording);
    return NULL;
}

struct recorder *recorder_new(const struct recorder_options *options, struct audit *audit,
                              struct error *error)
{
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        error_set(error, "out of memory");
        return NULL;
    }
    *recorder = (struct recorder){.options = *options, .audit = audit};
    if (!(recorder->store = store_new(&options->store, error)))
        error_prefix(error, "--record-sessions-dir");
    else if (options->key_file && !(recorder->recipient = seal_read_recipient(options->key_file, error)))
        error_prefix(error, "--record-sessions-key");
    else
        return recorder;
    recorder_free(recorder);
    return NULL;
}

bool recorder_start(struct recorder *recorder, size_t backlog_limit, struct error *error)
{
    recorder->backlog_limit = backlog_limit;
    return store_start(recorder->store, error);
}

void recorder_flush(struct recorder *recorder, int64_t timeout)
{
    if (!recorder || recorder->ending.count == 0)
        return;
    recorder->flushing = true;
    loop_run_for(timeout);
    recorder->flushing = false;
    LIST_EACH (link, &recorder->ending) {
        struct recording *recording = CONTAINER_OF(link, struct recording, link);
        report_closed(recording, NULL, "the gate stopped before the disk had taken the file");
        holding_release(&recording->holding);
    }
}

void recorder_free(struct recorder *recorder)
{
    // Threads that are stuck on the disk keep all of it until the process exits.
    if (!recorder || recorder->ending.count > 0)
        return;
    store_free(recorder->store);
    X509_free(recorder->recipient);
    allowances_free(&recorder->rations);
    free(recorder);
}
