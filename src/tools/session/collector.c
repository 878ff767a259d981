#include "tools/session/collector.h"

#include "lib/base/percent.h"
#include "tools/logs/store.h"
#include "tools/output/progress.h"
#include "tools/session/facts.h"

#include <inttypes.h>

#define API "/apis/evidence.kubelet-gate/v1"
#define PAGE_ITEMS 5000

static bool explain_failure(const struct api *api, bool is_cluster_wide, struct error *error)
{
    if (api->status == 404)
        return fail(error, "this cluster has no collector; install the chart with collector.enabled, or name "
                           "the files to read");
    return fail_in(error, "cannot list sessions%s",
                   api->status == 403 && is_cluster_wide ? " in all namespaces (try --namespace)"
                   : api->status == 503                  ? " (is the collector running?)"
                                                         : "");
}

struct row_target {
    struct archive *archive;
    struct notices *notices;
};

static bool take_row(void *context, cJSON *items, cJSON *row, struct error *error)
{
    (void)items;
    const struct row_target *listing = context;
    struct archive *archive = listing->archive;
    struct session *session = facts_take_row(archive, row, listing->notices);
    if (session && !session_is_selected(session, archive->selection)) {
        archive_remove(archive, session);
    } else if (session && session->names_recording) {
        session->has_state = true;
        session->state = session->is_partial    ? INTEGRITY_PARTIAL
                         : session->awaits_rest ? INTEGRITY_UNFINISHED
                                                : INTEGRITY_STORED;
    }
    return !archive->problem || fail(error, "%s", archive->problem);
}

static void add_term(struct buf *selector, const char *field, struct span value)
{
    buf_printf(selector, "%s%s=", selector->len > 0 ? "," : "", field);
    for (size_t i = 0; i < value.len; i++)
        buf_printf(selector, "%s%c", span_has(SPAN("\\,="), value.ptr[i]) ? "\\" : "", value.ptr[i]);
}

// The collector then reads only those days. All else is selected here, as it is for files.
static void write_query(struct buf *path, const struct selection *selection)
{
    AUTO_BUF struct buf selector = {0};
    char time[TIME_TEXT_SIZE];
    if (selection->since_text)
        add_term(&selector, "since", time_format(selection->since, time));
    if (selection->until_text)
        add_term(&selector, "until", time_format(selection->until, time));
    if (selection->id)
        add_term(&selector, "id", span_of(selection->id));
    buf_printf(path, "/sessions?limit=%d%s", PAGE_ITEMS, selector.len > 0 ? "&fieldSelector=" : "");
    percent_encode(path, buf_span(&selector));
    path->failed |= selector.failed;
}

bool collector_list(struct api *api, struct archive *archive, struct notices *notices, struct error *error)
{
    const struct strings *namespaces = &archive->selection->namespaces;
    for (size_t i = 0; i < MAX(namespaces->count, 1); i++) {
        AUTO_BUF struct buf path = {0};
        buf_add_text(&path, namespaces->count > 0 ? API "/namespaces/" : API);
        percent_encode(&path, span_of(namespaces->count > 0 ? namespaces->items[i] : NULL));
        write_query(&path, archive->selection);
        if (path.failed)
            return fail_memory(error);
        if (!api_list_at(api, buf_span(&path), take_row, &(struct row_target){archive, notices}, error))
            return explain_failure(api, namespaces->count == 0, error);
    }
    return true;
}

struct feeding {
    struct entry_reader *entries;
    uint64_t received;
};

static bool take_bytes(void *context, struct span bytes, struct error *error)
{
    struct feeding *download = context;
    download->received += bytes.len;
    progress_show("Fetching: %" PRIu64 " MiB", download->received / MIB);
    entry_reader_feed(download->entries, bytes);
    return entry_reader_check(download->entries, error);
}

// The API server ends a call after a minute, so a long one goes on for as long as each gets further.
static bool read_recording(struct api *api, const struct session *session, struct entry_reader *entries,
                           struct error *error)
{
    struct feeding download = {.entries = entries};
    char time[TIME_TEXT_SIZE];
    entry_reader_begin_file(entries, session->id);
    for (uint64_t offset = 0;; offset = download.received) {
        AUTO_BUF struct buf path = {0};
        buf_add_text(&path, API "/namespaces/");
        percent_encode(&path, session_label(session, LABEL_NAMESPACE));
        buf_printf(&path, "/sessions/%s/recording?day=%.10s&offset=%" PRIu64 "&node=", session->id,
                   time_format(session_time(session), time).ptr, offset);
        percent_encode(&path, session_label(session, LABEL_NODE));
        if (path.failed)
            return fail_memory(error);
        bool is_whole = api_stream(api, buf_span(&path), take_bytes, &download, error);
        progress_clear();
        if (is_whole)
            entry_reader_end_file(entries);
        if (is_whole || (api->status == 404 && offset == 0))
            return true;
        if (download.received == offset || !entry_reader_check(entries, error))
            return fail_in(error, "cannot fetch the recording %s", session->id);
    }
}

bool collector_read_recordings(struct api *api, struct archive *archive, struct log_reader *reader,
                               struct error *error)
{
    archive->expects_recordings = true;
    for (struct session *session = NULL; (session = archive_next(archive, session));) {
        if (!session->has_state)
            continue;
        if (!read_recording(api, session, &reader->entries, error))
            return false;
        session->has_state = session->awaits_rest;
    }
    return true;
}

bool collector_read_events(struct api *api, const struct selection *selection, struct log_reader *reader,
                           struct error *error)
{
    AUTO_BUF struct buf answer = {0};
    if (!api_call(api, SPAN(API "/sessions?events=days"), SPAN(""), &answer, error))
        return explain_failure(api, false, error);
    AUTO_JSON cJSON *json = json_parse(buf_span(&answer));
    const cJSON *days = json_get_array(json, "days"), *item;
    if (!days)
        return fail(error, "the collector's answer is no list of days");
    cJSON_ArrayForEach (item, days) {
        AUTO_BUF struct buf path = {0};
        struct span day = span_of(cJSON_GetStringValue(item));
        struct feeding download = {.entries = &reader->entries};
        if (!selection_touches_day(selection, day))
            continue;
        buf_add_text(&path, API "/sessions?events=");
        percent_encode(&path, day);
        entry_reader_begin_file(&reader->entries, day.ptr);
        bool is_whole = (!path.failed || fail_memory(error)) &&
                        api_stream(api, buf_span(&path), take_bytes, &download, error);
        progress_clear();
        if (!is_whole)
            return fail_in(error, "cannot fetch the events of %s", day.ptr);
        entry_reader_end_file(&reader->entries);
    }
    return true;
}
