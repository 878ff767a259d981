// The one nftables table that steer owns. rules.c has its text, into which only numbers are put.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

struct steering {
    uint16_t kubelet_port, admin_port;   // what callers dial
    uint16_t gate_port, gate_admin_port; // where that leads; 0 closes the kubelet's port
    uint32_t group;                      // of the gates' processes, whose own calls reach the kubelet
    bool cuts_older;                     // resets connections from before the rules, and not only new ones
};

// What the kernel has now. The owner frees `text`.
struct listing {
    struct buf text; // without the lease; empty if there is no table
    bool has_lease;
};

struct rules *rules_new(struct error *error);
void rules_free(struct rules *rules);

// Each is one transaction. A lease is in milliseconds, and 0 never ends.
MUST_USE bool rules_write(struct rules *rules, const struct steering *steering, int64_t lease,
                          struct error *error);
MUST_USE bool rules_renew(struct rules *rules, const struct steering *steering, int64_t lease,
                          struct error *error);
// Frees the port, and leaves open connections their translation.
MUST_USE bool rules_end_lease(struct rules *rules, struct error *error);
MUST_USE bool rules_remove(struct rules *rules, struct error *error);

void rules_list(struct rules *rules, struct listing *listing);
