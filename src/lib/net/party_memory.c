#include "lib/net/party_memory.h"

#include "lib/base/metrics.h"

static size_t budget = SIZE_MAX, total_held;
static struct list holders; // the parties that hold anything

static void set_bytes(struct memory_use *memory_use, size_t bytes)
{
    struct party *party = memory_use->party;
    size_t before = memory_use->bytes;
    memory_use->bytes = bytes;
    total_held = total_held - before + bytes;
    if (!party)
        return;
    party->bytes_held = party->bytes_held - before + bytes;
    if (bytes == 0)
        list_remove(&memory_use->link);
    else if (before == 0)
        list_append(&party->memory_uses, &memory_use->link);
    if (party->bytes_held == 0)
        list_remove(&party->holder);
    else if (!party->holder.list)
        list_append(&holders, &party->holder);
}

// Of equals the oldest, so that a newcomer gets its chance. NULL if no party holds anything.
static struct memory_use *largest_memory_use_of_largest_holder(void)
{
    struct party *party = NULL;
    LIST_EACH (link, &holders) {
        struct party *other = CONTAINER_OF(link, struct party, holder);
        if (!party || other->bytes_held > party->bytes_held)
            party = other;
    }
    if (!party)
        return NULL;
    struct memory_use *largest = NULL;
    LIST_EACH (link, &party->memory_uses) {
        struct memory_use *other = CONTAINER_OF(link, struct memory_use, link);
        if (!largest || other->bytes > largest->bytes)
            largest = other;
    }
    return largest;
}

static void run_cut(struct task *task)
{
    struct memory_use *memory_use = CONTAINER_OF(task, struct memory_use, cutting);
    memory_use->cut(memory_use);
}

void memory_use_cut(struct memory_use *memory_use)
{
    set_bytes(memory_use, 0);
    memory_use->is_cut = true;
    memory_use->cutting.run = run_cut;
    loop_defer(&memory_use->cutting);
}

bool memory_use_resize(struct memory_use *memory_use, size_t bytes)
{
    size_t before = memory_use->bytes;
    if (memory_use->is_cut)
        return bytes == 0;
    set_bytes(memory_use, bytes);
    for (struct memory_use *victim;
         bytes > before && total_held > budget && (victim = largest_memory_use_of_largest_holder());) {
        party_note_shed(victim->party, RESOURCE_MEMORY);
        if (victim == memory_use) {
            set_bytes(memory_use, before);
            return false;
        }
        memory_use_cut(victim);
    }
    return true;
}

void memory_use_resize_own(struct memory_use *memory_use, size_t bytes)
{
    memory_use_assign(memory_use, NULL);
    bool always = memory_use_resize(memory_use, bytes);
    (void)always;
}

void memory_use_assign(struct memory_use *memory_use, struct party *party)
{
    struct party *former = memory_use->party;
    size_t bytes = memory_use->bytes;
    if (party == former)
        return;
    set_bytes(memory_use, 0);
    memory_use->party = party_ref(party);
    set_bytes(memory_use, bytes);
    party_unref(former);
}

void memory_use_release(struct memory_use *memory_use)
{
    set_bytes(memory_use, 0);
    memory_use_assign(memory_use, NULL);
    task_cancel(&memory_use->cutting);
    memory_use->is_cut = false;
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
