#include "gate/audit/rations.h"

#include "lib/base/clock.h"

#include <math.h>

#define ACCOUNT_PREFIX "system:serviceaccount:"

static const struct allowance_rule refusals_of_one = {
    .burst_events = 500, .events_per_second = 10, .burst_bytes = 3 * MIB, .bytes_per_second = 16 * KIB};
static const struct allowance_rule refusals_of_all = {
    .burst_events = 2000, .events_per_second = 40, .burst_bytes = 12 * MIB, .bytes_per_second = 64 * KIB};

bool refusal_ration_take(struct refusal_ration *ration, const struct digest *party, size_t size, int64_t now)
{
    struct allowance *own = allowance_of(&ration->parties, party);
    if (!allowance_has_room(&ration->together, &refusals_of_all, size, now) ||
        (own && !allowance_has_room(own, &refusals_of_one, size, now)))
        return false;
    allowance_spend(&ration->together, size);
    if (own)
        allowance_spend(own, size);
    return true;
}

struct span ration_holder(const struct audit_event *event)
{
    struct span name = event->party;
    if (!span_starts_with(name, SPAN(ACCOUNT_PREFIX)))
        return name;
    struct span rest = span_skip(name, strlen(ACCOUNT_PREFIX));
    return span_head(name, strlen(ACCOUNT_PREFIX) + span_cut(&rest, ':').len);
}

bool quarter_ration_take(struct table *holders, const struct digest *holder, uint64_t capacity,
                         int64_t period, size_t bytes, int64_t now)
{
    double quarter = (double)capacity / 4;
    const struct allowance_rule rule = {.burst_events = INFINITY,
                                        .burst_bytes = quarter,
                                        .bytes_per_second = quarter * SECOND / (double)period};
    struct allowance *allowance = allowance_of(holders, holder);
    if (!allowance || !allowance_has_room(allowance, &rule, bytes, now))
        return false;
    allowance_spend(allowance, bytes);
    return true;
}
