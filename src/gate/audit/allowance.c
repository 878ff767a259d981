#include "gate/audit/allowance.h"

#include "lib/base/clock.h"

#include <stdlib.h>

struct party_allowance {
    struct table_entry entry;
    struct allowance allowance;
};

bool allowance_has_room(struct allowance *allowance, const struct allowance_rule *rule, size_t bytes,
                        int64_t now)
{
    double seconds = (double)(now - allowance->updated) / SECOND;
    allowance->events = MAX(0, allowance->events - seconds * rule->events_per_second);
    allowance->bytes = MAX(0, allowance->bytes - seconds * rule->bytes_per_second);
    allowance->updated = now;
    return allowance->events + 1 <= rule->burst_events &&
           (allowance->bytes == 0 || allowance->bytes + (double)bytes <= rule->burst_bytes);
}

void allowance_spend(struct allowance *allowance, size_t bytes)
{
    allowance->events++;
    allowance->bytes += (double)bytes;
}

static void forget_oldest(struct table *parties)
{
    struct table_entry *oldest = table_oldest(parties);
    table_remove(parties, oldest);
    free(CONTAINER_OF(oldest, struct party_allowance, entry));
}

struct allowance *allowance_of(struct table *parties, const struct digest *party)
{
    struct table_entry *known = table_find(parties, party);
    if (known) {
        table_touch(parties, known);
        return &CONTAINER_OF(known, struct party_allowance, entry)->allowance;
    }
    if (table_count(parties) == ALLOWANCE_PARTY_LIMIT)
        forget_oldest(parties);
    struct party_allowance *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->entry.key = *party;
    if (table_add(parties, &added->entry))
        return &added->allowance;
    free(added);
    return NULL;
}

void allowances_free(struct table *parties)
{
    while (table_count(parties) > 0)
        forget_oldest(parties);
    table_free(parties);
}
