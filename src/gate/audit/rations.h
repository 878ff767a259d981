// What one party may write to the logs, so that it cannot rotate the events of others away. Refusals beyond
// its ration are summarized. No I/O.
#pragma once

#include "gate/audit/allowance.h"
#include "lib/formats/event.h"

// Zeroed memory is ready.
struct refusal_ration {
    struct table parties;
    struct allowance together; // so that many addresses, or many accounts, gain little
};

// Whether a refusal of this size gets an event of its own.
MUST_USE bool refusal_ration_take(struct refusal_ration *ration, const struct digest *party, size_t size,
                                  int64_t now);

// Whose ration of disk space a request uses: its party's. But a tenant can make as many service accounts as
// it likes, so those of one namespace share one.
struct span ration_holder(const struct audit_event *event);
// Each holder gets a quarter of `capacity` at once, and a quarter more in each `period`.
MUST_USE bool quarter_ration_take(struct table *holders, const struct digest *holder, uint64_t capacity,
                                  int64_t period, size_t bytes, int64_t now);
