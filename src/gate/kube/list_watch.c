#include "gate/kube/list_watch.h"

#include "lib/base/backoff.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/base/percent.h"
#include "lib/http/fetch.h"
#include "lib/http/transfer.h"

#include <stdlib.h>

// A page is parsed on the loop, so it is kept small.
#define PAGE_OBJECTS 100
#define PAGE_SIZE_LIMIT (32 * MIB)
#define PAGE_TIMEOUT (30 * SECOND)
#define EVENT_SIZE_LIMIT (4 * MIB)
#define WATCH_SECONDS 300
// A watch that the server has not ended this long after its time is on a dead connection.
#define WATCH_GRACE_SECONDS 30
#define BACKOFF ((struct backoff){SECOND / 5, 8 * SECOND})

#define METADATA_LIST "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
#define METADATA_EVENTS "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// LISTING (`page` is set) leads to WATCHING after the last page. Trouble in either, or the end of a watch,
// leads to a PAUSE. That ends in LISTING if `needs_list` is set, and otherwise in WATCHING from the last
// version seen.
struct list_watch {
    struct list_watch_options options;
    bool needs_list;
    struct timer *restart; // ends a pause, or a watch that has outlived its time
    unsigned failures;     // attempts in a row that ended soon
    struct log_limit log_limit;
    struct buf next_page;
    size_t page_objects;
    struct transfer *page;
    struct fetch watch;
    int64_t attempt_started;
    struct buf target, headers, event;
};

static void write_parameter(struct buf *out, const char *name, struct span value)
{
    if (value.len == 0)
        return;
    buf_printf(out, "&%s=", name);
    percent_encode(out, value);
}

static void pause_after(struct list_watch *follower, const char *problem, bool list_again)
{
    fetch_cancel(&follower->watch);
    if (problem)
        log_limited(&follower->log_limit, "cannot follow the cluster's %s: %s", follower->options.resource,
                    problem);
    follower->needs_list |= list_again;
    if (loop_now() - follower->attempt_started > PAGE_TIMEOUT)
        follower->failures = 0;
    timer_start(follower->restart, backoff_pause(BACKOFF, ++follower->failures, 0));
}

static void pause_after_status(struct list_watch *follower, int status)
{
    char problem[128];
    if (status == 403)
        snprintf(problem, sizeof problem, "the API server answered 403; the gate needs list and watch on %s",
                 follower->options.resource);
    else
        snprintf(problem, sizeof problem, "the API server answered %d", status);
    pause_after(follower, status == 410 ? NULL : problem, status == 410);
}

static void on_watch_head(void *owner, const struct head *response)
{
    if (response->status != 200)
        pause_after_status(owner, response->status);
}

static void on_watch_data(void *owner, struct span bytes)
{
    struct list_watch *follower = owner;
    while (bytes.len > 0) {
        bool whole = span_has(bytes, '\n');
        buf_add(&follower->event, span_cut(&bytes, '\n'));
        if (follower->event.failed || follower->event.len > EVENT_SIZE_LIMIT) {
            pause_after(follower, "a watch event is larger than 4 MiB", true);
            return;
        }
        if (!whole)
            return;
        if (!object_store_read_event(follower->options.store, buf_span(&follower->event))) {
            pause_after(follower, NULL, true);
            return;
        }
        buf_clear(&follower->event);
    }
}

static void on_watch_end(void *owner)
{
    pause_after(owner, NULL, false);
}

static void on_watch_failed(void *owner, enum failure failure, const char *problem)
{
    (void)failure;
    pause_after(owner, problem, false);
}

static void start_watch(struct list_watch *follower)
{
    static const struct fetch_events events = {
        .head = on_watch_head,
        .data = on_watch_data,
        .end = on_watch_end,
        .failed = on_watch_failed,
    };
    buf_free(&follower->event);
    buf_clear(&follower->target);
    buf_clear(&follower->headers);
    transfer_write_target(&follower->target, follower->options.api, span_of(follower->options.path));
    buf_printf(&follower->target, "?watch=1&allowWatchBookmarks=true&timeoutSeconds=%d", WATCH_SECONDS);
    write_parameter(&follower->target, "resourceVersion", span_of(follower->options.store->resource_version));
    write_parameter(&follower->target, "fieldSelector", span_of(follower->options.field_selector));
    transfer_write_headers(&follower->headers,
                           follower->options.store->type->list_kind ? NULL : METADATA_EVENTS, false);
    if (follower->target.failed || follower->headers.failed) {
        pause_after(follower, "out of memory", false);
        return;
    }
    follower->watch = (struct fetch){
        .events = &events,
        .owner = follower,
        .remote = follower->options.api,
        .method = SPAN("GET"),
        .target = buf_span(&follower->target),
        .headers = buf_span(&follower->headers),
        .repeatable = true,
    };
    timer_start(follower->restart, (WATCH_SECONDS + WATCH_GRACE_SECONDS) * SECOND);
    fetch_start(&follower->watch);
}

static void request_page(struct list_watch *follower);

static void on_page(void *context, const struct transfer_result *result)
{
    struct list_watch *follower = context;
    const struct list_watch_options *options = &follower->options;
    bool is_first_list = !options->store->listed;
    follower->page = NULL;
    if (result->too_large)
        follower->page_objects = MAX(follower->page_objects / 4, 1);
    if (result->status == 0) {
        pause_after(follower, result->problem, true);
    } else if (result->status != 200) {
        pause_after_status(follower, result->status);
    } else if (!object_store_read_page(options->store, result->body, &follower->next_page)) {
        pause_after(follower, "the answer is not a usable list", true);
    } else if (follower->next_page.len > 0) {
        request_page(follower);
    } else {
        if (is_first_list && options->first_listed)
            options->first_listed(options->store);
        follower->needs_list = false;
        start_watch(follower);
    }
}

static void request_page(struct list_watch *follower)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "%s?limit=%zu", follower->options.path, follower->page_objects);
    write_parameter(&path, "continue", buf_span(&follower->next_page));
    write_parameter(&path, "fieldSelector", span_of(follower->options.field_selector));
    struct transfer_request request = {
        .path = buf_span(&path),
        .accept = follower->options.store->type->list_kind ? NULL : METADATA_LIST,
        .timeout = PAGE_TIMEOUT,
        .size_limit = PAGE_SIZE_LIMIT,
    };
    if (path.failed || !(follower->page = transfer_start(follower->options.api, &request, on_page, follower)))
        pause_after(follower, "out of memory", true);
}

static void restart(void *context)
{
    struct list_watch *follower = context;
    fetch_cancel(&follower->watch);
    follower->attempt_started = loop_now();
    if (!follower->needs_list) {
        start_watch(follower);
        return;
    }
    buf_clear(&follower->next_page);
    object_store_begin_list(follower->options.store);
    request_page(follower);
}

struct list_watch *list_watch_new(const struct list_watch_options *options)
{
    struct list_watch *follower = calloc(1, sizeof *follower);
    if (!follower || !(follower->restart = timer_new(restart, follower))) {
        free(follower);
        return NULL;
    }
    follower->options = *options;
    follower->page_objects = PAGE_OBJECTS;
    list_watch_list_again(follower);
    return follower;
}

void list_watch_list_again(struct list_watch *follower)
{
    transfer_cancel(follower->page);
    follower->page = NULL;
    timer_stop(follower->restart);
    follower->needs_list = true;
    restart(follower);
}

void list_watch_free(struct list_watch *follower)
{
    if (!follower)
        return;
    transfer_cancel(follower->page);
    fetch_cancel(&follower->watch);
    timer_free(follower->restart);
    buf_free(&follower->next_page);
    buf_free(&follower->target);
    buf_free(&follower->headers);
    buf_free(&follower->event);
    free(follower);
}
