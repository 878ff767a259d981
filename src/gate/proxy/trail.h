// Turns what is known of a request into its audit events. It owns nothing, and an event borrows from the
// trail.
#pragma once

#include "gate/admission/admission.h"
#include "gate/audit/audit.h"
#include "gate/relay/reply.h"
#include "gate/relay/tap.h"

struct trail {
    const struct reply *reply;
    const struct findings *findings;
    const struct permit *permit; // NULL unless the request was allowed
    bool is_accepted;            // false too if it was allowed, and there was no room for it
    const char *would_refuse;    // or NULL
    struct tap *tap;             // NULL unless it is recorded; trail_record_end closes it
};

// Room for the one text of an event that is in no request: its method in lower case.
struct verb_text {
    char text[20];
};

void trail_describe(const struct trail *trail, enum audit_stage stage, struct verb_text *verb,
                    struct audit_event *event);

// Before a sensitive route is forwarded.
void trail_record_awaited(struct audit *audit, const struct trail *trail, struct audit_receipt *receipt);
// Any other event but the last.
void trail_record_unawaited(struct audit *audit, const struct trail *trail, enum audit_stage stage);
void trail_record_end(struct audit *audit, const struct trail *trail, enum outcome outcome, const char *phase,
                      struct span message);
