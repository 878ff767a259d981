#include "gate/collect/upload.h"

#include "gate/collect/pieces.h"
#include "gate/collect/row.h"
#include "lib/formats/event.h"
#include "lib/policy/path.h"

#include <inttypes.h>

// A session's last event may come days after its first. But each day's index takes long to read, so one
// upload may not reach into many.
#define DAY_LIMIT 16

struct upload {
    struct answer answer;
    bool is_recording;
    char node[254], id[AUDIT_ID_SIZE];
    struct uuid uuid;
    int64_t day;
    uint64_t offset;
    struct node_share *share;
    struct buf body;
};

static struct volume_path folder_of(int64_t day, const char *node, const char *kind, struct span id)
{
    return volume_path("%s/%s/%s/%.*s", day_name(day).text, node, kind, SPAN_ARG(id));
}

static bool put_row(const struct upload *upload, struct span row, int64_t day, struct error *error)
{
    const struct store *store = upload->answer.store;
    AUTO_PIECES struct pieces recording = {0};
    AUTO_BUF struct buf whole = {0};
    // A recording that cannot be read leaves its row unfinished, and does not hold up the node's events.
    if (row_awaits_recording(row) &&
        pieces_open(&recording, &store->volume,
                    folder_of(day, upload->node, "recordings", row_member(row, "name")), error) &&
        recording.extent.is_complete)
        row_write_whole(&whole, row);
    return whole.failed ? fail_memory(error)
                        : catalog_put(store->catalog, whole.len > 0 ? buf_span(&whole) : row, error);
}

// Takes one day after the other, so that none is read twice.
static bool put_rows(const struct upload *upload, struct span rows, struct error *error)
{
    int64_t day = upload->day + 1, started;
    for (size_t count = 0; day >= 0 && count < DAY_LIMIT; count++) {
        int64_t next_day = -1;
        for (struct span rest = rows; rest.len > 0;) {
            struct span row = span_cut(&rest, '\n');
            row.len++;
            if (!row_started(row, &started) ||
                !volume_takes_day(&upload->answer.store->volume, day_of(started)))
                continue;
            if (day_of(started) < day)
                next_day = MAX(next_day, day_of(started));
            else if (day_of(started) == day && !put_row(upload, row, day, error))
                return false;
        }
        day = next_day;
    }
    return catalog_commit(upload->answer.store->catalog, error);
}

// Rows go first. After a crash between the two, the gate sends the events again, and their rows change
// nothing.
static enum outcome add_piece(struct upload *upload, struct pieces *pieces, struct error *error)
{
    const struct volume *volume = &upload->answer.store->volume;
    struct span body = buf_span(&upload->body), node = span_of(upload->node);
    struct extent after = pieces->extent;
    AUTO_BUF struct buf rows = {0};
    if (pieces->count >= PIECE_LIMIT) {
        error_set(error, "a file may come in at most %d pieces", PIECE_LIMIT);
        return OUTCOME_BAD_REQUEST;
    }
    if (upload->is_recording ? !batch_read_recording(body, node, span_of(upload->id), &after, error)
                             : !batch_read_events(body, node, &after, &rows, error))
        return OUTCOME_BAD_REQUEST;
    bool is_stored = (!rows.failed || fail_memory(error)) &&
                     volume_claim(volume, upload->node, upload->share, body.len + rows.len, error) &&
                     (rows.len == 0 || put_rows(upload, buf_span(&rows), error)) &&
                     pieces_add(pieces, volume, body, after, error);
    return is_stored ? OUTCOME_OK : OUTCOME_STORE_FAILED;
}

static enum outcome store_body(struct answer *answer, struct error *error)
{
    struct upload *upload = CONTAINER_OF(answer, struct upload, answer);
    struct store *store = answer->store;
    AUTO_PIECES struct pieces pieces = {0};
    const char *kind = upload->is_recording ? "recordings" : "events";
    if (!pieces_open(&pieces, &store->volume, folder_of(upload->day, upload->node, kind, span_of(upload->id)),
                     error))
        return OUTCOME_STORE_FAILED;
    enum outcome outcome = upload->body.len > 0 && upload->offset == pieces.extent.size
                               ? add_piece(upload, &pieces, error)
                               : OUTCOME_OK;
    if (outcome != OUTCOME_OK)
        return outcome;
    // Also when the piece was there already, since a crash may have come right after it.
    if (pieces.extent.is_complete &&
        !(catalog_note_recording(store->catalog, upload->day, span_of(upload->node), &upload->uuid, error) &&
          catalog_commit(store->catalog, error)))
        return OUTCOME_STORE_FAILED;
    buf_printf(&answer->out, "{\"stored\":%" PRIu64 "}\n", pieces.extent.size);
    answer->is_whole = true;
    return OUTCOME_OK;
}

static void clear(struct answer *answer)
{
    buf_free(&CONTAINER_OF(answer, struct upload, answer)->body);
}

static bool read_target(struct upload *upload, const struct upload_target *target, struct error *error)
{
    if (!is_dns_subdomain(target->node) || !span_to_string(target->node, upload->node, sizeof upload->node))
        return fail(error, "the token does not name a node");
    if (!day_parse(target->day, &upload->day) || !uuid_parse(target->id, &upload->uuid) ||
        !span_to_string(target->id, upload->id, sizeof upload->id) ||
        !span_to_uint(target->offset, INT64_MAX, &upload->offset))
        return fail(error, "the path must end in a day, a UUID and an offset");
    return volume_takes_day(&upload->answer.store->volume, upload->day) ||
           fail(error, "that day is past the retention, or yet to come; check the node's clock");
}

struct answer *upload_new(struct store *store, const struct upload_target *target, struct buf *body,
                          struct error *error)
{
    struct upload *upload = answer_new(sizeof *upload, store, store_body, clear, error);
    if (!upload)
        return NULL;
    if (!read_target(upload, target, error)) {
        answer_free(&upload->answer);
        return NULL;
    }
    upload->is_recording = target->is_recording;
    upload->share = target->share;
    upload->body = *body;
    *body = (struct buf){0};
    return &upload->answer;
}
