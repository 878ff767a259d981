// An operation is one request to the collector, other than the witness's. Admission decides about it as in a
// gate. It then gets a document, the witness's word on a session, or an answer from the volume.
//
//   Stage      Next      When
//   ADMITTING  ASKING    a gate wants a name
//   ADMITTING  AUDITING  someone may read a recording
//   AUDITING   WORKING   the audit log has that
//   ADMITTING  WORKING   any other answer from the volume
//   WORKING    SENDING   a step has given something to send, and the caller has a backlog
//   SENDING    WORKING   the caller has taken it
//   any        ENDED     the answer is whole, a refusal, or the caller leaves
//
// It is freed in a deferred task, once it has ended and no step of it runs.
#pragma once

#include "gate/collect/collector.h"

// For server_options.take_call, with the collector as the context.
void operation_take_call(void *context, struct call *call);
