#include "gate/collect/download.h"

#include "gate/collect/listing.h"
#include "gate/collect/pieces.h"
#include "gate/collect/row.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/formats/event.h"

#define JSON_LINES "application/x-ndjson"

struct download {
    struct answer answer;
    struct pieces pieces;
    uint64_t offset; // in those
    bool has_begun;

    // Of a recording:
    struct selection selection;
    struct buf event;
    char event_id[AUDIT_ID_SIZE];

    // Of events:
    int64_t day;
    struct buf nodes, files; // the names in the day's folder, and in one node's
    struct span nodes_left, files_left, node;
};

static void clear(struct answer *answer)
{
    struct download *download = CONTAINER_OF(answer, struct download, answer);
    pieces_free(&download->pieces);
    buf_free(&download->selection.text);
    buf_free(&download->event);
    buf_free(&download->nodes);
    buf_free(&download->files);
}

// The audit log has it already, so a full volume keeps nobody from the evidence.
static void store_event(const struct download *download)
{
    struct store *store = download->answer.store;
    const struct volume *volume = &store->volume;
    struct pieces pieces = {.folder =
                                volume_path("%s/" OWN_FOLDER "/events/%s",
                                            day_name(day_of(clock_wall_micros())).text, download->event_id)};
    struct error error;
    pthread_mutex_lock(&store->readings_lock);
    bool has_room = volume_claim(volume, OWN_FOLDER, &store->readings, download->event.len, &error);
    pthread_mutex_unlock(&store->readings_lock);
    if (!has_room || !pieces_add(&pieces, volume, buf_span(&download->event),
                                 (struct extent){download->event.len, 1, false}, &error))
        log_info("the reading of a recording is only in the audit log: %s", error.text);
}

static enum outcome open_recording(struct download *download, struct error *error)
{
    struct answer *answer = &download->answer;
    AUTO_BUF struct buf found = {0};
    enum outcome outcome = listing_search(answer->store, &download->selection, &found, error);
    struct span row = buf_span(&found);
    int64_t started;
    if (outcome != OUTCOME_OK || !row_started(row, &started))
        return outcome;
    download->has_begun = true;
    struct volume_path folder =
        volume_path("%s/%.*s/recordings/%.*s", day_name(day_of(started)).text,
                    SPAN_ARG(row_member(row, "node")), SPAN_ARG(row_member(row, "name")));
    if (!pieces_open(&download->pieces, &answer->store->volume, folder, error))
        return OUTCOME_STORE_FAILED;
    uint64_t size = download->pieces.extent.size;
    if (size == 0) {
        error_set(error, "no recording of this session is stored");
        return OUTCOME_NO_ROUTE;
    }
    store_event(download);
    answer->length = (int64_t)(size - MIN(download->offset, size));
    return OUTCOME_OK;
}

static enum outcome read_recording(struct answer *answer, struct error *error)
{
    struct download *download = CONTAINER_OF(answer, struct download, answer);
    enum outcome outcome = download->has_begun ? OUTCOME_OK : open_recording(download, error);
    if (!download->has_begun)
        return outcome;
    if (outcome == OUTCOME_OK && download->offset < download->pieces.extent.size &&
        !pieces_read(&download->pieces, &answer->store->volume, &download->offset, &answer->out, error))
        return OUTCOME_STORE_FAILED;
    answer->is_whole = download->offset >= download->pieces.extent.size;
    return outcome;
}

struct answer *download_recording(struct store *store, struct span namespace, struct span name,
                                  struct span query, struct span event, struct error *error)
{
    struct download *download = answer_new(sizeof *download, store, read_recording, clear, error);
    if (!download)
        return NULL;
    struct span offset = query_find(query, "offset");
    download->answer.content_type = JSON_LINES;
    audit_id_generate(download->event_id);
    buf_add(&download->event, event);
    if (selection_read(&download->selection, namespace, name, query, SPAN(""), error) &&
        (offset.len == 0 || span_to_uint(offset, INT64_MAX, &download->offset) ||
         fail(error, "offset must be a whole number")) &&
        (!download->event.failed || fail_memory(error)))
        return &download->answer;
    answer_free(&download->answer);
    return NULL;
}

// Each step reads a piece, opens the next file, or lists the next node.
static bool advance_events(struct download *download, struct error *error)
{
    const struct volume *volume = &download->answer.store->volume;
    const struct day_name day = day_name(download->day);
    if (!download->has_begun) {
        download->has_begun = volume_list(volume, day.text, &download->nodes, error);
        download->nodes_left = buf_span(&download->nodes);
        return download->has_begun;
    }
    if (download->offset < download->pieces.extent.size)
        return pieces_read(&download->pieces, volume, &download->offset, &download->answer.out, error);
    if (download->files_left.len > 0) {
        download->offset = 0;
        const char *file = span_cut(&download->files_left, '\0').ptr;
        return pieces_open(&download->pieces, volume,
                           volume_path("%s/%s/events/%s", day.text, download->node.ptr, file), error);
    }
    download->answer.is_whole = download->nodes_left.len == 0;
    if (download->answer.is_whole)
        return true;
    download->node = span_cut(&download->nodes_left, '\0');
    buf_clear(&download->files);
    bool is_listed = volume_list(volume, volume_path("%s/%s/events", day.text, download->node.ptr).text,
                                 &download->files, error);
    download->files_left = buf_span(&download->files);
    return is_listed;
}

static enum outcome read_events(struct answer *answer, struct error *error)
{
    return advance_events(CONTAINER_OF(answer, struct download, answer), error) ? OUTCOME_OK
                                                                                : OUTCOME_STORE_FAILED;
}

static enum outcome list_days(struct answer *answer, struct error *error)
{
    AUTO_BUF struct buf days = {0};
    if (!volume_list_days(&answer->store->volume, &days, error))
        return OUTCOME_STORE_FAILED;
    buf_add_text(&answer->out, "{\"days\":[");
    for (size_t i = 0; i < days.len / sizeof(int64_t); i++)
        buf_printf(&answer->out, "%s\"%s\"", i > 0 ? "," : "",
                   day_name(((const int64_t *)(void *)days.data)[i]).text);
    buf_add_text(&answer->out, "]}\n");
    answer->is_whole = true;
    return OUTCOME_OK;
}

struct answer *download_events(struct store *store, struct span day, struct error *error)
{
    int64_t number = 0;
    bool wants_days = span_is(day, "days");
    if (!wants_days && !day_parse(day, &number)) {
        error_set(error, "give events a day such as 2006-01-02, or the word days");
        return NULL;
    }
    struct download *download =
        answer_new(sizeof *download, store, wants_days ? list_days : read_events, clear, error);
    if (!download)
        return NULL;
    download->day = number;
    if (!wants_days)
        download->answer.content_type = JSON_LINES;
    return &download->answer;
}
