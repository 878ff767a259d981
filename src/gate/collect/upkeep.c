#include "gate/collect/upkeep.h"

#include "gate/collect/jobs.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"

#include <stdlib.h>

#define INTERVAL (5 * SECOND)
#define REMOVAL_INTERVAL (10 * MINUTE)
#define WAITING_ROWS_LIMIT (4 * MIB)

struct upkeep {
    struct store *store;
    struct party *party;
    struct timer *timer;
    struct job job;
    struct buf waiting_rows;
    struct amount used, left;
    int64_t next_removal;
    uint64_t lost_rows;

    // The job's, while it runs:
    struct {
        struct buf rows;
        struct node_share share;
        struct amount used, left;
        bool removes_days, is_done;
        struct error error;
    } work;
};

static bool write_rows(struct upkeep *upkeep, struct error *error)
{
    struct store *store = upkeep->store;
    struct buf *rows = &upkeep->work.rows;
    if (rows->len == 0)
        return true;
    if (!volume_claim(&store->volume, "_witness", &upkeep->work.share, rows->len, error))
        return false;
    for (struct span rest = buf_span(rows); rest.len > 0;) {
        struct span row = span_cut(&rest, '\n');
        if (!catalog_put(store->catalog, (struct span){row.ptr, row.len + 1}, error))
            return false;
    }
    if (!catalog_commit(store->catalog, error))
        return false;
    buf_free(rows);
    return true;
}

// Removing comes first, since it makes room.
static void work(struct job *job)
{
    struct upkeep *upkeep = CONTAINER_OF(job, struct upkeep, job);
    struct volume *volume = &upkeep->store->volume;
    struct error *error = &upkeep->work.error;
    upkeep->work.is_done = !upkeep->work.removes_days || volume_remove_old_days(volume, error);
    upkeep->work.is_done &= volume_measure(volume, &upkeep->work.used, &upkeep->work.left, error);
    upkeep->work.is_done &= write_rows(upkeep, error);
}

static void on_worked(struct job *job)
{
    struct upkeep *upkeep = CONTAINER_OF(job, struct upkeep, job);
    upkeep->used = upkeep->work.used;
    upkeep->left = upkeep->work.left;
    if (!upkeep->work.is_done)
        log_often("%s", upkeep->work.error.text);
    timer_start(upkeep->timer, upkeep->work.is_done && upkeep->waiting_rows.len > 0 ? 0 : INTERVAL);
}

static void start_work(void *context)
{
    struct upkeep *upkeep = context;
    if (upkeep->work.rows.len == 0) {
        upkeep->work.rows = upkeep->waiting_rows;
        upkeep->waiting_rows = (struct buf){0};
    }
    upkeep->work.removes_days = loop_now() >= upkeep->next_removal;
    if (upkeep->work.removes_days)
        upkeep->next_removal = loop_now() + REMOVAL_INTERVAL;
    job_start(&upkeep->job, upkeep->party);
}

void upkeep_add_row(void *context, struct span row)
{
    struct upkeep *upkeep = context;
    if (upkeep->waiting_rows.len > WAITING_ROWS_LIMIT || !buf_reserve(&upkeep->waiting_rows, row.len)) {
        upkeep->waiting_rows.failed = false;
        upkeep->lost_rows++;
        log_often("an unrecorded session is not listed, since the volume takes nothing");
        return;
    }
    buf_add(&upkeep->waiting_rows, row);
    if (!upkeep->job.party)
        timer_start(upkeep->timer, 0);
}

struct upkeep *upkeep_new(struct store *store)
{
    struct upkeep *upkeep = malloc(sizeof *upkeep);
    if (!upkeep)
        return NULL;
    *upkeep = (struct upkeep){.store = store,
                              .party = party_of_address("the collector"),
                              .timer = timer_new(start_work, upkeep),
                              .job = {.work = work, .done = on_worked}};
    if (!upkeep->party || !upkeep->timer) {
        upkeep_free(upkeep);
        return NULL;
    }
    timer_start(upkeep->timer, 0);
    return upkeep;
}

void upkeep_free(struct upkeep *upkeep)
{
    if (!upkeep)
        return;
    timer_free(upkeep->timer);
    party_unref(upkeep->party);
    buf_free(&upkeep->waiting_rows);
    buf_free(&upkeep->work.rows);
    free(upkeep);
}

void upkeep_write_metrics(const struct upkeep *upkeep, struct buf *out)
{
    metrics_write_single(out, "collector_volume_used_bytes", "gauge",
                         "What is used of the collector's volume.", upkeep->used.bytes);
    metrics_write_single(out, "collector_volume_free_bytes", "gauge", "What is left of it.",
                         upkeep->left.bytes);
    metrics_write_single(out, "collector_lost_rows_total", "counter",
                         "Unrecorded sessions that could not be listed.", upkeep->lost_rows);
}
