// Keeps a permit true for as long as it is in use, by running admission again before it expires. Only a
// verdict revokes a permit, never an outage. A recheck lives inside its owner, and owns its timer and its
// admission.
#pragma once

#include "gate/admission/admission.h"

struct recheck {
    struct admitter *admitter;
    void (*revoked)(struct recheck *recheck, const char *message);
    struct timer *due;
    unsigned failures;           // checks in a row that got no verdict
    const struct permit *permit; // NULL while none is watched
    struct admission *again;     // made for each check, since a stream may stay idle for days
    struct task drop_again;
};

// False when out of memory. recheck_free must follow either way.
MUST_USE bool recheck_init(struct recheck *recheck, struct admitter *admitter,
                           void (*revoked)(struct recheck *recheck, const char *message));
// The admission has given a permit, which must last until recheck_clear.
void recheck_watch(struct recheck *recheck, const struct admission *admission);
// Checks a stream at once. An ordinary request may finish under the policy that admitted it.
void recheck_after_reload(struct recheck *recheck);
// `revoked` is not called afterwards.
void recheck_stop(struct recheck *recheck);
// After recheck_stop, and not from within `revoked`.
void recheck_clear(struct recheck *recheck);
void recheck_free(struct recheck *recheck);
