// What the server keeps about one address, for as long as it has a connection.
//
// Until its caller is known, a connection is a stranger and its address pays for it. But one address may be
// both a flood and an honest caller, as in a pod or behind NAT. So an address is two parties: its newcomers,
// and its older strangers. A connection counts as older when it is no longer among the newest, or goes on
// asking without having been recognized. A flood ends up there, and a newcomer neither waits behind it nor
// is cut for it.
#pragma once

#include "lib/base/table.h"
#include "lib/net/address.h"
#include "lib/net/party.h"

#define NEWCOMER_LIMIT 32

struct origin {
    struct table_entry entry;
    struct table *table;
    size_t connections;
    struct list newcomers, older; // of connections, the oldest first
    struct party *party;          // of the newcomers
    struct party *older_party;    // NULL until it is needed
};

// Counts one more connection from `ip`, whose digest is `key`. NULL when out of memory.
struct origin *origin_enter(struct table *origins, const struct digest *key, const char *ip);
// Frees the origin with its last connection. Accepts NULL.
void origin_leave(struct origin *origin);
struct party *origin_older_party(struct origin *origin);
