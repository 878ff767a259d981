#include "lib/net/party_memory.h"

#include "lib/base/metrics.h"

static size_t budget = SIZE_MAX, total_held;
static struct list holders; // the parties that hold anything

static void set_bytes(struct holding *holding, size_t bytes)
{
    struct party *party = holding->party;
    size_t before = holding->bytes;
    holding->bytes = bytes;
    total_held = total_held - before + bytes;
    if (!party)
        return;
    party->bytes_held = party->bytes_held - before + bytes;
    if (bytes == 0)
        list_remove(&holding->link);
    else if (before == 0)
        list_append(&party->holdings, &holding->link);
    if (party->bytes_held == 0)
        list_remove(&party->holder);
    else if (!party->holder.list)
        list_append(&holders, &party->holder);
}

// Of equals the oldest, so that a newcomer gets its chance. NULL if no party holds anything.
static struct holding *largest_holding_of_largest_holder(void)
{
    struct party *party = NULL;
    LIST_EACH (link, &holders) {
        struct party *other = CONTAINER_OF(link, struct party, holder);
        if (!party || other->bytes_held > party->bytes_held)
            party = other;
    }
    if (!party)
        return NULL;
    struct holding *largest = NULL;
    LIST_EACH (link, &party->holdings) {
        struct holding *other = CONTAINER_OF(link, struct holding, link);
        if (!largest || other->bytes > largest->bytes)
            largest = other;
    }
    return largest;
}

static void run_cut(struct task *task)
{
    struct holding *holding = CONTAINER_OF(task, struct holding, cutting);
    holding->cut(holding);
}

void holding_cut(struct holding *holding)
{
    set_bytes(holding, 0);
    holding->is_cut = true;
    holding->cutting.run = run_cut;
    loop_defer(&holding->cutting);
}

bool holding_resize(struct holding *holding, size_t bytes)
{
    size_t before = holding->bytes;
    if (holding->is_cut)
        return bytes == 0;
    set_bytes(holding, bytes);
    for (struct holding *victim;
         bytes > before && total_held > budget && (victim = largest_holding_of_largest_holder());) {
        party_note_shed(victim->party, RESOURCE_MEMORY);
        if (victim == holding) {
            set_bytes(holding, before);
            return false;
        }
        holding_cut(victim);
    }
    return true;
}

void holding_resize_own(struct holding *holding, size_t bytes)
{
    holding_assign(holding, NULL);
    bool always = holding_resize(holding, bytes);
    (void)always;
}

void holding_assign(struct holding *holding, struct party *party)
{
    struct party *former = holding->party;
    size_t bytes = holding->bytes;
    if (party == former)
        return;
    set_bytes(holding, 0);
    holding->party = party_ref(party);
    set_bytes(holding, bytes);
    party_unref(former);
}

void holding_release(struct holding *holding)
{
    set_bytes(holding, 0);
    holding_assign(holding, NULL);
    task_cancel(&holding->cutting);
    holding->is_cut = false;
}

void budget_set(size_t bytes)
{
    budget = bytes;
}

size_t budget_size(void)
{
    return budget;
}

void budget_write_metrics(struct buf *out)
{
    metrics_write_single(out, "memory_budget_bytes", "gauge",
                         "The part of --memory-limit that callers may make the gate hold.", budget);
    metrics_write_single(out, "memory_held_bytes", "gauge", "How much of that budget is in use.", total_held);
}
