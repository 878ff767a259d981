// Admission decides about one request, and ends in a refusal or a permit. It sees the validated request and
// plain credentials, and knows nothing of sockets.
//
//   Stage           Next            When
//   READING         AUTHENTICATING  the path is sound, and its route (if any) is not anonymous
//   READING         AUTHORIZING     it needs no credential: an anonymous route, the local listener, a recheck
//   AUTHENTICATING  AUTHORIZING     a credential names a user
//   AUTHORIZING     PERMITTED       the caller is within its limits, nothing objects, and a grant is allowed
//   AUTHORIZING     NAMING          the same, for a session that the API server opens, if there is a
//   collector NAMING          PERMITTED       the collector has said whose it is, or has not in time; in a
//   recheck, that person
//                                   still has the right
//   any             (refused)       a step fails, or no verdict has come within VERDICT_BUDGET
//
// Its owner makes it once, and may use it for one request after another. It owns the permit, and a reference
// each to the policy, the identity and the party. admission_clear lets go of them all.
#pragma once

#include "gate/admission/admitter.h"
#include "gate/admission/findings.h"
#include "gate/admission/permit.h"

// One of the last two ends each start, perhaps before the start returns.
struct admission_events {
    // A credential or the local listener has named the user. A recheck does not raise it.
    void (*identified)(void *owner);
    void (*permitted)(void *owner, const struct permit *permit);
    void (*refused)(void *owner, enum outcome outcome, const char *message);
};

// NULL when out of memory.
struct admission *admission_new(struct admitter *admitter, const struct admission_events *events,
                                void *owner);
void admission_free(struct admission *admission);

// The request, and what the credentials point to, must last until the admission is cancelled. Their tokens
// are taken from the request. `local` says that it came through the local listener.
void admission_start(struct admission *admission, const struct request *request,
                     const struct credentials *credentials, bool local);
// Decides about the request of an earlier permit again, under today's policy and for the same user. It waits
// as long as the API server takes. The permit must last until this admission is cancelled.
void admission_recheck(struct admission *admission, const struct permit *earlier);
// The same, but as if --observe-only were off.
void admission_recheck_enforcing(struct admission *admission, const struct permit *earlier);

// After the permit, for a request that lacked its body until now.
void admission_take_body(struct admission *admission);

const struct findings *admission_findings(const struct admission *admission);
// False once a reload has replaced the policy that it decided by.
bool admission_has_current_policy(const struct admission *admission);
// What it holds because of this request, itself included.
size_t admission_memory(const struct admission *admission);
// NULL unless it has ended in a permit.
const struct permit *admission_permit(const struct admission *admission);

// No event follows. The findings and the permit stay readable. Both accept NULL.
void admission_cancel(struct admission *admission);
// Cancels, and readies it for the next start.
void admission_clear(struct admission *admission);
