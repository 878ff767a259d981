// Keeps a gate unready until its upstream has once accepted it, so that a rollout stops at a gate which
// cannot serve. A later outage does not make it unready again: that would hide the cause from callers.
#pragma once

#include "gate/upstream/kubelets.h"

// Asks for `path` until it gets an answer other than 401, 403 or 5xx. A gateway tries one node after another.
// Both arguments must outlive it. NULL when out of memory.
struct first_contact *first_contact_new(const struct kubelets *kubelets, const char *path);
// These two accept NULL.
void first_contact_free(struct first_contact *contact);
// NULL when ready.
const char *first_contact_why_unready(const struct first_contact *contact);
