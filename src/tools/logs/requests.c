#include "tools/logs/requests.h"

#include "lib/formats/event.h"

#include <stdlib.h>

// A request whose last event is still to come.
struct open_request {
    struct table_entry entry;
    size_t size;
    char waiting[]; // its RequestReceived event; empty once the request was taken
};

static struct open_request *open_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct open_request, entry) : NULL;
}

static void forget(struct requests *requests, struct open_request *open)
{
    table_remove(&requests->open, &open->entry);
    requests->open_size -= open->size;
    free(open);
}

// The key under which it is remembered that a request's would-refuse verdict was passed on.
static struct digest verdict_key(const struct digest *key)
{
    return (struct digest){{key->words[2], key->words[3]}};
}

static bool take(struct requests *requests, const struct digest *key, const struct log_event *event)
{
    requests->take(requests->context, event);
    struct digest verdict = verdict_key(key);
    return recent_add(&requests->taken, key) &&
           (event->would_refuse.len == 0 || recent_add(&requests->taken, &verdict));
}

// A stream can start before the gate knows that it would have refused it.
static bool take_late_verdict(struct requests *requests, const struct digest *key,
                              const struct log_event *event)
{
    struct digest verdict = verdict_key(key);
    if (event->would_refuse.len == 0 || recent_has(&requests->taken, &verdict))
        return true;
    struct log_event addendum = *event;
    addendum.count = 0;
    addendum.is_addendum = true;
    requests->take(requests->context, &addendum);
    return recent_add(&requests->taken, &verdict);
}

static bool close_oldest(struct requests *requests, bool early)
{
    struct open_request *open = open_of(table_oldest(&requests->open));
    struct log_event event;
    bool ok = true;
    if (open->waiting[0]) {
        AUTO_JSON cJSON *json = cJSON_Parse(open->waiting);
        requests->taken_early += early;
        ok =
            json && log_event_read(json, &event) == EVENT_REQUEST && take(requests, &open->entry.key, &event);
    }
    forget(requests, open);
    return ok;
}

static bool keep_open(struct requests *requests, const struct digest *key, const char *waiting)
{
    size_t size = sizeof(struct open_request) + strlen(waiting) + 1;
    struct open_request *open = malloc(size);
    if (!open)
        return false;
    *open = (struct open_request){.entry.key = *key, .size = size};
    memcpy(open->waiting, waiting, size - sizeof *open);
    if (!table_add(&requests->open, &open->entry)) {
        free(open);
        return false;
    }
    requests->open_size += size;
    bool ok = true;
    while (ok && requests->open_size > requests->open_size_limit)
        ok = close_oldest(requests, true);
    return ok;
}

static bool is_cut(struct span target)
{
    return target.len == REPEATED_URI_LIMIT + strlen(TRUNCATION_SIGN) &&
           span_ends_with(target, SPAN(TRUNCATION_SIGN));
}

// Only a request's first event has a long URL whole.
static bool take_with_whole_target(struct requests *requests, const struct digest *key,
                                   const struct log_event *event, const char *waiting)
{
    AUTO_JSON cJSON *json = waiting && is_cut(event->target) ? cJSON_Parse(waiting) : NULL;
    struct log_event first, whole = *event;
    if (json && log_event_read(json, &first) == EVENT_REQUEST)
        whole.target = first.target;
    return take(requests, key, &whole);
}

bool requests_add(struct requests *requests, const struct log_event *event, const cJSON *json)
{
    // At the API server a caller may choose the ID, so that alone would let it hide one request in another.
    // An impersonated user is no part of the key, since only the later stages have it.
    struct span parts[] = {event->id, event->received, event->method,
                           span_head(event->target, REPEATED_URI_LIMIT),
                           event->impersonator.len > 0 ? event->impersonator : event->user};
    struct digest key;
    if (!digest_parts(parts, COUNT_OF(parts), &key))
        return false;
    struct open_request *open = open_of(table_find(&requests->open, &key));
    bool was_taken = open ? !open->waiting[0] : recent_has(&requests->taken, &key);

    if (span_is(event->stage, "RequestReceived")) {
        if (open || was_taken)
            return true;
        char *text = cJSON_PrintUnformatted(json);
        bool kept = text && keep_open(requests, &key, text);
        free(text);
        return kept;
    }
    bool ok = was_taken ? take_late_verdict(requests, &key, event)
                        : take_with_whole_target(requests, &key, event, open ? open->waiting : NULL);
    if (open)
        forget(requests, open);
    if (!ok)
        return false;
    // A stream may outlast what `taken` remembers. A 401 has this stage too, but nothing follows it.
    bool goes_on = span_is(event->stage, "ResponseStarted") && event->status != 401;
    return !goes_on || keep_open(requests, &key, "");
}

bool requests_finish(struct requests *requests)
{
    bool ok = true;
    while (ok && table_count(&requests->open) > 0)
        ok = close_oldest(requests, false);
    return ok;
}

void requests_free(struct requests *requests)
{
    table_free_with_members(&requests->open, offsetof(struct open_request, entry));
    recent_free(&requests->taken);
}
