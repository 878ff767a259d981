#include "gate/relay/fetch_source.h"

void source_report_failure(struct source *source, enum failure failure, const char *problem)
{
    struct error error;
    error_set(&error, "the upstream failed: %s%s", problem,
              failure == FAILURE_UNTRUSTED ? "; check --upstream-ca-file and the names in the certificate"
                                           : "");
    source->events->failed(source->owner, failure_outcome(failure), error.text);
}

static void on_head(void *owner, const struct head *answer)
{
    struct source *source = owner;
    source->events->head(source->owner, answer);
}

static void on_data(void *owner, struct span bytes)
{
    struct source *source = owner;
    source->events->data(source->owner, bytes);
}

static void on_end(void *owner)
{
    struct source *source = owner;
    source->events->end(source->owner);
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    source_report_failure(owner, failure, problem);
}

static struct fetch *fetch_of(struct source *source)
{
    return &CONTAINER_OF(source, struct fetch_source, source)->fetch;
}

static void start(struct source *source, const struct fetch *request)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = on_end, .failed = on_failed};
    struct fetch *fetch = fetch_of(source);
    *fetch = *request;
    fetch->events = &events;
    fetch->owner = source;
    fetch_start(fetch);
}

static void pause_reading(struct source *source, bool paused)
{
    fetch_pause(fetch_of(source), paused);
}

static void stop(struct source *source, bool distrusted)
{
    (void)distrusted;
    fetch_cancel(fetch_of(source));
}

static bool is_held_back(const struct source *source)
{
    (void)source;
    return false;
}

struct source *fetch_source_init(struct fetch_source *own)
{
    static const struct source_ops ops = {start, pause_reading, stop, is_held_back};
    own->source = (struct source){.ops = &ops};
    return &own->source;
}
