#include "gate/listen/origin.h"

#include <stdio.h>
#include <stdlib.h>

struct origin *origin_enter(struct table *origins, const struct digest *key, const char *ip)
{
    struct table_entry *entry = table_find(origins, key);
    struct origin *origin = entry ? CONTAINER_OF(entry, struct origin, entry) : malloc(sizeof *origin);
    if (origin && !entry) {
        *origin = (struct origin){.entry.key = *key, .table = origins, .party = party_of_address(ip)};
        if (!origin->party || !table_add(origins, &origin->entry)) {
            party_unref(origin->party);
            free(origin);
            return NULL;
        }
    }
    if (origin)
        origin->connections++;
    return origin;
}

void origin_leave(struct origin *origin)
{
    if (!origin || --origin->connections > 0)
        return;
    table_remove(origin->table, &origin->entry);
    party_unref(origin->party);
    party_unref(origin->older_party);
    free(origin);
}

struct party *origin_older_party(struct origin *origin)
{
    if (!origin->older_party) {
        char name[sizeof "strangers at " + INET6_ADDRSTRLEN];
        snprintf(name, sizeof name, "strangers at %s", origin->party->name);
        origin->older_party = party_of_address(name);
    }
    return origin->older_party ? origin->older_party : origin->party;
}
