#include "tools/logs/recent.h"

#include <stdlib.h>

// A quarter of the slots stays free, which keeps searches short.
static size_t slot_count(const struct recent *recent)
{
    return recent->limit + recent->limit / 3 + 1;
}

// The slot that holds the key, or the free one where it belongs. The lowest bit is set, so that no key is 0.
static uint64_t *find(const struct recent *recent, uint64_t *slots, const struct digest *key)
{
    size_t i = key->words[1] % slot_count(recent);
    while (slots[i] != 0 && slots[i] != (key->words[0] | 1))
        i = (i + 1) % slot_count(recent);
    return &slots[i];
}

bool recent_has(const struct recent *recent, const struct digest *key)
{
    return (recent->newer && *find(recent, recent->newer, key) != 0) ||
           (recent->older && *find(recent, recent->older, key) != 0);
}

bool recent_add(struct recent *recent, const struct digest *key)
{
    if (!recent->newer || recent->newer_count == recent->limit) {
        recent->forgot |= recent->older != NULL;
        free(recent->older);
        recent->older = recent->newer;
        recent->newer_count = 0;
        if (!(recent->newer = calloc(slot_count(recent), sizeof(uint64_t))))
            return false;
    }
    *find(recent, recent->newer, key) = key->words[0] | 1;
    recent->newer_count++;
    return true;
}

void recent_free(struct recent *recent)
{
    free(recent->newer);
    free(recent->older);
    recent->newer = recent->older = NULL;
}
