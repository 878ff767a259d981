// Turns what is known of a request into its audit events. It owns nothing, and an event borrows from the
// trail.
#pragma once

#include "gate/admission/admission.h"
#include "gate/audit/audit.h"
#include "gate/relay/reply.h"

struct trail {
    const struct reply *reply;
    const struct findings *findings;
    const struct permit *permit; // NULL unless the request was allowed
    bool is_accepted;            // false too if it was allowed, and there was no room for it
    const char *would_refuse;    // or NULL
    bool is_recorded;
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

// How a request ended.
struct ending {
    enum outcome outcome;
    const char *phase;
    int64_t micros; // since 1970
    struct span message;
    bool has_begun;                         // the answer had, so the message was not the refusal
    int exit_code;                          // of an exec or attach, or EXIT_CODE_UNKNOWN
    const struct recording_note *recording; // or NULL
};

void trail_record_end(struct audit *audit, const struct trail *trail, const struct ending *ending);
