#include "gate/audit/shares.h"

#include <stdlib.h>

// Beyond this, the party that has been quiet longest starts afresh.
#define PARTY_LIMIT 2048
// The minimum age is divided into this many periods, and the present one is counted besides.
#define PERIODS 7
// Room for a few requests, however small the log is.
#define LEAST_SHARE (16 * KIB)
#define ACCOUNT_PREFIX "system:serviceaccount:"

struct party_use {
    struct table_entry entry;
    int64_t period;              // of its last request
    uint64_t bytes[PERIODS + 1]; // in that period, and in each one before it
};

struct span share_holder(struct span party)
{
    if (!span_starts_with(party, SPAN(ACCOUNT_PREFIX)))
        return party;
    struct span rest = span_skip(party, strlen(ACCOUNT_PREFIX));
    return span_head(party, strlen(ACCOUNT_PREFIX) + span_cut(&rest, ':').len);
}

static int64_t period_at(const struct shares *shares, int64_t now)
{
    return now / ((shares->min_age + PERIODS - 1) / PERIODS);
}

static uint64_t use_at(const struct party_use *use, int64_t period)
{
    uint64_t bytes = 0;
    for (int64_t i = 0; i + period - use->period <= PERIODS; i++)
        bytes += use->bytes[i];
    return bytes;
}

static void add_use(struct party_use *use, int64_t period, uint64_t bytes)
{
    int64_t passed = period - use->period;
    for (int64_t i = PERIODS; i >= 0; i--)
        use->bytes[i] = i >= passed ? use->bytes[i - passed] : 0;
    use->period = period;
    use->bytes[0] += bytes;
}

static void forget_oldest(struct table *parties)
{
    struct table_entry *oldest = table_oldest(parties);
    table_remove(parties, oldest);
    free(CONTAINER_OF(oldest, struct party_use, entry));
}

// NULL when out of memory.
static struct party_use *find_or_add(struct table *parties, struct span party)
{
    struct digest key;
    if (!digest_of(party, &key))
        return NULL;
    struct table_entry *known = table_find(parties, &key);
    if (known) {
        table_touch(parties, known);
        return CONTAINER_OF(known, struct party_use, entry);
    }
    if (table_count(parties) == PARTY_LIMIT)
        forget_oldest(parties);
    struct party_use *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->entry.key = key;
    if (table_add(parties, &added->entry))
        return added;
    free(added);
    return NULL;
}

uint64_t shares_room(const struct shares *shares, struct log_space space)
{
    return MIN(shares->capacity - MIN(space.used, shares->capacity), space.disk_free);
}

uint64_t shares_size(const struct shares *shares, struct log_space space)
{
    // The least shares may overfill the log, but not without end.
    if (space.used >= 2 * shares->capacity)
        return 0;
    double room = (double)shares_room(shares, space);
    uint64_t share = room > 0 ? (uint64_t)(room * room / (room + (double)space.used)) : 0;
    return MAX(share, MAX(shares->capacity / 1000, LEAST_SHARE));
}

bool shares_take(struct shares *shares, struct log_space space, struct span party, uint64_t bytes,
                 int64_t now)
{
    if (shares->capacity == 0)
        return true;
    int64_t period = period_at(shares, now);
    struct party_use *use = find_or_add(&shares->parties, party);
    if (!use || use_at(use, period) + bytes > shares_size(shares, space))
        return false;
    add_use(use, period, bytes);
    return true;
}

uint64_t shares_largest_use(const struct shares *shares, int64_t now)
{
    uint64_t largest = 0;
    LIST_EACH (link, &shares->parties.by_age)
        largest =
            MAX(largest, use_at(CONTAINER_OF(link, struct party_use, entry.age), period_at(shares, now)));
    return largest;
}

void shares_free(struct shares *shares)
{
    table_free_with_members(&shares->parties, offsetof(struct party_use, entry));
}
