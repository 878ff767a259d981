#include "gate/collect/listing.h"

#include "gate/collect/row.h"
#include "lib/base/clock.h"

#include <stdlib.h>

// The API server ends a call after a minute. A page that has taken this long ends early, and can be
// continued.
#define PAGE_MICROS (INT64_C(20) * 1000000)

struct listing {
    struct answer answer;
    struct selection selection;
    struct buf days; // that are left
    struct catalog_walk walk;
    uint64_t count;
    int64_t deadline; // 0 before the first step
};

static struct catalog_walk walk_for(const struct selection *selection,
                                    bool (*visit)(struct catalog_walk *walk, struct span row))
{
    return (struct catalog_walk){.after = selection->after,
                                 .since = selection->since,
                                 .namespace = span_of(selection->namespace),
                                 .id_prefix = span_of(selection->id_prefix),
                                 .visit = visit};
}

struct search {
    struct catalog_walk walk;
    const struct selection *selection;
    struct buf *row;
};

static bool keep_if_selected(struct catalog_walk *walk, struct span row)
{
    struct search *search = CONTAINER_OF(walk, struct search, walk);
    if (selection_has_row(search->selection, row, walk->after.started))
        buf_add(search->row, row);
    return search->row->len == 0;
}

enum outcome listing_search(struct store *store, struct selection *selection, struct buf *row,
                            struct error *error)
{
    AUTO_BUF struct buf days = {0};
    if (!volume_list_days(&store->volume, &days, error))
        return OUTCOME_STORE_FAILED;
    for (size_t i = days.len / sizeof(int64_t); i-- > 0;) {
        struct search search = {walk_for(selection, keep_if_selected), selection, row};
        search.walk.day = ((const int64_t *)(void *)days.data)[i];
        if (!selection_has_day(selection, search.walk.day))
            continue;
        while (!search.walk.is_at_end && row->len == 0)
            if (!catalog_walk(store->catalog, &search.walk, error))
                return OUTCOME_STORE_FAILED;
        selection->until = search.walk.day * DAY_MICROS;
        error_set(error, "out of memory");
        return row->failed ? OUTCOME_OUT_OF_MEMORY : OUTCOME_OK;
    }
    error_set(error, "there is no such session in this namespace");
    return OUTCOME_NO_ROUTE;
}

static enum outcome get_one(struct answer *answer, struct error *error)
{
    struct selection *selection = &CONTAINER_OF(answer, struct listing, answer)->selection;
    AUTO_BUF struct buf row = {0};
    enum outcome outcome = listing_search(answer->store, selection, &row, error);
    if (outcome != OUTCOME_OK || row.len == 0)
        return outcome;
    if (selection->form.table_version) {
        row_write_table_head(&answer->out, &selection->form);
        row_write_table_row(&answer->out, buf_span(&row), &selection->form);
        buf_add_text(&answer->out, "],\"metadata\":{}}\n");
    } else {
        buf_add(&answer->out, buf_span(&row));
    }
    answer->is_whole = true;
    return outcome;
}

static bool is_full(const struct listing *listing)
{
    return listing->selection.limit > 0 && listing->count == listing->selection.limit;
}

static bool write_if_selected(struct catalog_walk *walk, struct span row)
{
    struct listing *listing = CONTAINER_OF(walk, struct listing, walk);
    struct buf *out = &listing->answer.out;
    AUTO_BUF struct buf notice = {0};
    // What a day's list lacks could belong to any selection. A tenant is not told where it is lacking.
    if (catalog_is_notice(&walk->after) && walk->namespace.len > 0) {
        catalog_write_notice(&notice, walk->day, SPAN(""), walk->namespace,
                             SPAN("this day's list may lack sessions"));
        out->failed |= notice.failed;
        row = buf_span(&notice);
    } else if (!catalog_is_notice(&walk->after) &&
               !selection_has_row(&listing->selection, row, walk->after.started)) {
        return true;
    }
    buf_add_text(out, listing->count++ > 0 ? "," : "");
    if (listing->selection.form.table_version)
        row_write_table_row(out, row, &listing->selection.form);
    else
        buf_add(out, row);
    return !is_full(listing) && out->len < 256 * KIB;
}

// False if no day is left.
static bool choose_day(struct listing *listing)
{
    for (; listing->days.len > 0; buf_consume(&listing->days, sizeof listing->walk.day)) {
        memcpy(&listing->walk.day, listing->days.data, sizeof listing->walk.day);
        if (!listing->walk.is_at_end && selection_has_day(&listing->selection, listing->walk.day)) {
            if (day_of(listing->walk.after.started) < listing->walk.day)
                listing->walk.after = (struct row_key){.started = listing->walk.day * DAY_MICROS};
            return true;
        }
        listing->walk.is_at_end = false;
    }
    return false;
}

static enum outcome list_some(struct answer *answer, struct error *error)
{
    struct listing *listing = CONTAINER_OF(answer, struct listing, answer);
    const struct selection *selection = &listing->selection;
    if (listing->deadline == 0) {
        listing->deadline = clock_monotonic_micros() + PAGE_MICROS;
        listing->walk = walk_for(selection, write_if_selected);
        if (!volume_list_days(&answer->store->volume, &listing->days, error))
            return OUTCOME_STORE_FAILED;
        if (selection->form.table_version)
            row_write_table_head(&answer->out, &selection->form);
        else
            buf_add_text(&answer->out,
                         "{\"kind\":\"SessionList\",\"apiVersion\":\"" EVIDENCE_VERSION "\",\"items\":[");
    }
    if (choose_day(listing) && !catalog_walk(answer->store->catalog, &listing->walk, error))
        return OUTCOME_STORE_FAILED;

    bool has_more = choose_day(listing);
    answer->is_whole = !has_more || is_full(listing) ||
                       (selection->limit > 0 && clock_monotonic_micros() > listing->deadline);
    if (answer->is_whole && has_more) {
        buf_add_text(&answer->out, "],\"metadata\":{\"continue\":\"");
        selection_write_token(&answer->out, &listing->walk.after);
        buf_add_text(&answer->out, "\"}}\n");
    } else if (answer->is_whole) {
        buf_add_text(&answer->out, "],\"metadata\":{}}\n");
    }
    return OUTCOME_OK;
}

static void clear(struct answer *answer)
{
    struct listing *listing = CONTAINER_OF(answer, struct listing, answer);
    buf_free(&listing->selection.text);
    buf_free(&listing->days);
}

struct answer *listing_new(struct store *store, struct span namespace, struct span name,
                           const struct request *request, struct error *error)
{
    struct listing *listing =
        answer_new(sizeof *listing, store, name.len > 0 ? get_one : list_some, clear, error);
    if (!listing)
        return NULL;
    if (selection_read(&listing->selection, namespace, name, request->query,
                       head_get(&request->head, HEADER_ACCEPT), error))
        return &listing->answer;
    answer_free(&listing->answer);
    return NULL;
}
