// The collector, as a gate reaches it. auth/naming.h asks it for names, and record/uploader.h sends it
// evidence.
#pragma once

#include "lib/http/transfer.h"

#define COLLECTOR_PATH "/gate/v1"

// The gate owns it, and its remote.
struct collector_link {
    struct remote *remote; // NULL without a collector
    // Its last call timed out, so no session waits for a name. Each session brings an upload, which finds out
    // when it is back.
    bool is_silent;
};

// For the result of every call. Logs a failure, in which `what` completes "the collector did not".
void collector_note_result(struct collector_link *collector, const struct transfer_result *result,
                           const char *what);
