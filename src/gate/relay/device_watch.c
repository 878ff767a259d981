#include "gate/relay/device_watch.h"

#include "gate/relay/fetch_source.h"
#include "gate/views/device_list.h"
#include "gate/views/view.h"
#include "lib/base/table.h"
#include "lib/net/party_memory.h"

#include <inttypes.h>
#include <stdlib.h>

// A pod of 1.5 MiB, the most that etcd takes, can grow sixfold in JSON.
#define EVENT_SIZE_LIMIT (10 * MIB)

enum stage {
    LISTING,
    WATCHING,
    REFUSED, // the API server's own answer is passed on
    STOPPED,
};

struct known_pod {
    struct table_entry entry;
    size_t len;
    char devices[]; // as a pod_devices has them
};

struct device_watch {
    struct source source;
    struct view_options options;
    enum stage stage;
    struct span pods; // the target that lists them
    struct buf target, event, out;
    struct fetch fetch;
    struct view *list; // while LISTING
    bool pod_is_deleted;
    struct table known; // the pods that have a selected device
    size_t known_size;
    struct memory_use memory_use;
    struct task release;
};

static struct device_watch *watch_of(const struct source *source)
{
    return CONTAINER_OF(source, struct device_watch, source);
}

static void forget(struct device_watch *watch, struct known_pod *pod)
{
    table_remove(&watch->known, &pod->entry);
    watch->known_size -= sizeof *pod + pod->len;
    free(pod);
}

static bool remember(struct device_watch *watch, const struct digest *key, struct span devices)
{
    struct known_pod *pod = malloc(sizeof *pod + devices.len);
    if (!pod)
        return false;
    *pod = (struct known_pod){.entry.key = *key, .len = devices.len};
    memcpy(pod->devices, devices.ptr, devices.len);
    if (!table_add(&watch->known, &pod->entry)) {
        free(pod);
        return false;
    }
    watch->known_size += sizeof *pod + pod->len;
    return true;
}

// Both have a line for each number, which is empty if that device is not selected.
static void write_changes(struct device_watch *watch, struct span before, struct span after,
                          struct span version)
{
    while (before.len > 0 || after.len > 0) {
        struct span old = span_cut(&before, '\n'), new = span_cut(&after, '\n');
        if (!span_equal(old, new))
            device_event_write(&watch->out, &watch->options.listing,
                               old.len == 0   ? "ADDED"
                               : new.len == 0 ? "DELETED"
                                              : "MODIFIED",
                               new.len > 0 ? new : old, version);
    }
}

static bool take_pod(void *context, const struct pod_devices *pod)
{
    struct device_watch *watch = context;
    struct digest key;
    if (!digest_parts((struct span[]){pod->namespace, pod->name}, 2, &key))
        return false;
    struct table_entry *entry = table_find(&watch->known, &key);
    struct known_pod *known = entry ? CONTAINER_OF(entry, struct known_pod, entry) : NULL;
    struct span devices = watch->pod_is_deleted ? SPAN("") : pod->lines;
    if (watch->stage == WATCHING)
        write_changes(watch, known ? (struct span){known->devices, known->len} : SPAN(""), devices,
                      pod->version);
    if (known)
        forget(watch, known);
    return span_trim(devices).len == 0 || remember(watch, &key, devices);
}

static void fail_watch(struct device_watch *watch, enum outcome outcome, const char *problem)
{
    struct error error;
    error_set(&error, "the watch of devices cannot go on: %s", problem);
    watch->source.events->failed(watch->source.owner, outcome, error.text);
}

static void on_cut(struct memory_use *memory_use)
{
    fail_watch(CONTAINER_OF(memory_use, struct device_watch, memory_use), OUTCOME_OUT_OF_MEMORY, "");
}

// The API server writes each event on one line, as {"type":"TYPE","object":OBJECT}.
static bool read_event(struct device_watch *watch, struct span line)
{
    struct span object = line, type = span_cut(&object, ',');
    if (span_is(type, "{\"type\":\"ERROR\"")) { // a Status, such as that the version is too old
        buf_add(&watch->out, line);
        buf_add_char(&watch->out, '\n');
        return true;
    }
    watch->pod_is_deleted = span_is(type, "{\"type\":\"DELETED\"");
    if (!(watch->pod_is_deleted || span_is(type, "{\"type\":\"ADDED\"") ||
          span_is(type, "{\"type\":\"MODIFIED\"")) ||
        !span_is(span_cut(&object, ':'), "\"object\"") || !span_ends_with(object, SPAN("}")))
        return false;
    AUTO_BUF struct buf unused = {0};
    struct view *view = view_new(&watch->options);
    bool is_read = view && view_feed(view, SPAN("{\"kind\":\"PodList\",\"items\":["), &unused) &&
                   view_feed(view, span_head(object, object.len - 1), &unused) &&
                   view_feed(view, SPAN("]}"), &unused) && view_finish(view, &unused);
    view_free(view);
    return is_read;
}

static bool read_events(struct device_watch *watch, struct span bytes)
{
    while (bytes.len > 0) {
        bool is_whole = span_has(bytes, '\n');
        buf_add(&watch->event, span_cut(&bytes, '\n'));
        if (watch->event.failed || watch->event.len > EVENT_SIZE_LIMIT)
            return false;
        if (!is_whole)
            break;
        if (!read_event(watch, buf_span(&watch->event)))
            return false;
        buf_free(&watch->event);
    }
    return true;
}

static void on_data(void *owner, struct span bytes)
{
    struct device_watch *watch = owner;
    const struct source_events *events = watch->source.events;
    if (watch->stage == REFUSED) {
        events->data(watch->source.owner, bytes);
        return;
    }
    bool is_read =
        watch->stage == LISTING ? view_feed(watch->list, bytes, &watch->out) : read_events(watch, bytes);
    size_t size = sizeof *watch + watch->known_size + watch->event.capacity + watch->out.capacity +
                  (watch->list ? view_memory(watch->list) : 0);
    if (watch->out.failed || !memory_use_resize(&watch->memory_use, size))
        on_cut(&watch->memory_use);
    else if (!is_read)
        fail_watch(watch, OUTCOME_VIEW_FAILED, "the API server's pods cannot be read");
    else if (watch->stage == WATCHING && watch->out.len > 0)
        events->data(watch->source.owner, buf_span(&watch->out));
    buf_free(&watch->out);
}

static void on_head(void *owner, const struct head *answer)
{
    struct device_watch *watch = owner;
    if (answer->status != 200)
        watch->stage = REFUSED;
    if (watch->stage != LISTING)
        watch->source.events->head(watch->source.owner, answer);
}

static void ask(struct device_watch *watch, enum stage stage)
{
    const struct device_listing *listing = &watch->options.listing;
    watch->stage = stage;
    buf_clear(&watch->target);
    buf_printf(&watch->target, "%.*s&resourceVersion=%.*s", SPAN_ARG(watch->pods),
               SPAN_ARG(listing->watch_from));
    if (stage == LISTING)
        buf_add_text(&watch->target, "&resourceVersionMatch=Exact");
    else
        buf_printf(&watch->target, "&watch=true&timeoutSeconds=%" PRIu64, listing->watch_seconds);
    watch->fetch.target = buf_span(&watch->target);
    if (watch->target.failed || (stage == LISTING && !(watch->list = view_new(&watch->options))))
        memory_use_cut(&watch->memory_use);
    else
        fetch_start(&watch->fetch);
}

static void on_end(void *owner)
{
    struct device_watch *watch = owner;
    if (watch->stage == LISTING ? !view_finish(watch->list, &watch->out) : watch->event.len > 0) {
        fail_watch(watch, OUTCOME_VIEW_FAILED, "the API server's answer is cut short");
    } else if (watch->stage == LISTING) {
        view_free(watch->list);
        watch->list = NULL;
        buf_free(&watch->out);
        ask(watch, WATCHING);
    } else {
        watch->source.events->end(watch->source.owner);
    }
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    source_report_failure(&((struct device_watch *)owner)->source, failure, problem);
}

// Without a version, the API server starts with an event for each pod that there is.
static void start(struct source *source, const struct fetch *request)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = on_end, .failed = on_failed};
    struct device_watch *watch = watch_of(source);
    struct span from = watch->options.listing.watch_from;
    watch->pods = request->target;
    watch->fetch = *request;
    watch->fetch.headers = SPAN("Accept: application/json\r\n");
    watch->fetch.events = &events;
    watch->fetch.owner = watch;
    memory_use_assign(&watch->memory_use, request->party);
    ask(watch, from.len == 0 || span_is(from, "0") ? WATCHING : LISTING);
}

static void pause_reading(struct source *source, bool paused)
{
    fetch_pause(&watch_of(source)->fetch, paused);
}

static void release(struct task *task)
{
    struct device_watch *watch = CONTAINER_OF(task, struct device_watch, release);
    table_free_with_members(&watch->known, offsetof(struct known_pod, entry));
    view_free(watch->list);
    buf_free(&watch->target);
    buf_free(&watch->event);
    buf_free(&watch->out);
    free(watch);
}

static void stop(struct source *source, bool distrusted)
{
    (void)distrusted;
    struct device_watch *watch = watch_of(source);
    watch->stage = STOPPED;
    fetch_cancel(&watch->fetch);
    memory_use_release(&watch->memory_use);
    loop_defer(&watch->release);
}

static bool is_held_back(const struct source *source)
{
    (void)source;
    return false;
}

struct source *device_watch_new(const struct device_listing *listing)
{
    static const struct source_ops ops = {start, pause_reading, stop, is_held_back};
    struct device_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct device_watch){.source.ops = &ops,
                                   .options = {.kind = VIEW_DEVICE_LIST, .listing = *listing},
                                   .memory_use.cut = on_cut,
                                   .release.run = release};
    watch->options.listing.take_pod = take_pod;
    watch->options.listing.context = watch;
    return &watch->source;
}
