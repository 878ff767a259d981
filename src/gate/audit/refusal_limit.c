#include "gate/audit/refusal_limit.h"

#include <stdlib.h>

// For one party.
#define EVENT_BURST 500
#define EVENTS_PER_SECOND 10
#define BYTE_BURST (3.0 * MIB)
#define BYTES_PER_SECOND (16.0 * KIB)
// All parties together get as much as this many.
#define PARTIES_TOGETHER 4

struct party_rates {
    struct table_entry entry;
    struct refusal_rates rates;
};

static bool has_room(struct refusal_rates *rates, double parties, size_t size, int64_t now)
{
    return rate_allows(&rates->events, parties * EVENTS_PER_SECOND, parties * EVENT_BURST, now) &&
           rate_allows(&rates->bytes, parties * BYTES_PER_SECOND, parties * BYTE_BURST - (double)size, now);
}

static void charge(struct refusal_rates *rates, size_t size)
{
    rate_charge(&rates->events, 1);
    rate_charge(&rates->bytes, (double)size);
}

static void forget_oldest(struct table *parties)
{
    struct table_entry *oldest = table_oldest(parties);
    table_remove(parties, oldest);
    free(CONTAINER_OF(oldest, struct party_rates, entry));
}

// NULL when out of memory.
static struct refusal_rates *rates_of(struct table *parties, const struct digest *party)
{
    struct table_entry *known = table_find(parties, party);
    if (known) {
        table_touch(parties, known);
        return &CONTAINER_OF(known, struct party_rates, entry)->rates;
    }
    if (table_count(parties) == REFUSAL_PARTY_LIMIT)
        forget_oldest(parties);
    struct party_rates *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->entry.key = *party;
    if (table_add(parties, &added->entry))
        return &added->rates;
    free(added);
    return NULL;
}

bool refusal_limit_take(struct refusal_limit *limit, const struct digest *party, size_t size, int64_t now)
{
    struct refusal_rates *own = rates_of(&limit->parties, party);
    if (!has_room(&limit->together, PARTIES_TOGETHER, size, now) || (own && !has_room(own, 1, size, now)))
        return false;
    charge(&limit->together, size);
    if (own)
        charge(own, size);
    return true;
}

void refusal_limit_free(struct refusal_limit *limit)
{
    table_free_with_members(&limit->parties, offsetof(struct party_rates, entry));
}
