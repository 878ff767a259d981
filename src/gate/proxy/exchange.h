// An exchange is one request on its way through the gate. It passes the permit from its admission to its
// relay, has the permit rechecked meanwhile, and writes the audit events. It owns all of these, the
// reply, and the tunnel of a request that switches protocols.
//
//   Stage      Next       When
//   ADMITTING  RELAYING   admission gives a permit
//   ADMITTING  AUDITING   the same, on a sensitive route
//   ADMITTING  COMPARING  the same under --observe-only, where the enforcing verdict is wanted too
//   COMPARING  RELAYING   that verdict comes, or takes too long
//   AUDITING   RELAYING   every audit sink has written the event
//   any        ENDED      a refusal, the relay's end, a revocation, or the caller leaves
//   RELAYING   CLOSING    the same for a recorded session, whose last event must say what became of its file
//   CLOSING    ENDED      that file is closed
//
// Ending cuts every way by which a callback could arrive, and gives the call back to the server. The memory
// stays readable until the loop's deferred tasks run, and is then kept for the next call or freed.
#pragma once

#include "gate/listen/call.h"
#include "gate/proxy/gate.h"

// All the exchanges of a gate. Zero it, then call exchanges_init.
struct exchanges {
    struct gate *gate;
    struct list open, spare;
    bool is_exiting;
    struct task recheck_all;
};

void exchanges_init(struct exchanges *exchanges, struct gate *gate);
// For server_options.take_call, with the exchanges as the context.
void exchanges_take_call(void *context, struct call *call);
// No call may be open. An exchange that is CLOSING frees itself later.
void exchanges_free(struct exchanges *exchanges);
