// Kubernetes' audit Policy: which events are written, and at what level. Parsed rules are immutable and
// belong to the caller. No I/O.
#pragma once

#include "lib/formats/event.h"

// A Policy cannot select on the outcome, so an ordinary allow counts as membership of this group.
#define ALLOWED_GROUP "kubelet-gate:allowed"

struct audit_choice {
    enum audit_level level;
    unsigned omitted_stages; // a bit for each audit_stage
};

// NULL on failure; the error starts with "line N: ".
struct audit_rules *audit_rules_parse(struct span text, struct error *error);
void audit_rules_free(struct audit_rules *rules);
// Without rules, everything is written at the level Metadata.
struct audit_choice audit_rules_choose(const struct audit_rules *rules, const struct audit_event *event);
