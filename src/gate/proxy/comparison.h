// For --observe-only: works out what an enforcing gate would have said to a request that the kubelet's rules
// allowed. It owns the admission that does so, and gives up after a second.
#pragma once

#include "gate/admission/admission.h"

// `would_refuse` names the missing right, or else the objection. It is NULL if the caller would get the same
// answer, or if there was no verdict in time. It lasts until the comparison is freed.
typedef void comparison_done_fn(void *owner, const char *would_refuse);

// NULL when out of memory.
struct comparison *comparison_new(struct admitter *admitter, comparison_done_fn *done, void *owner);
// Calls `done` once, perhaps before it returns.
void comparison_start(struct comparison *comparison, const struct permit *permit);
// Both accept NULL.
void comparison_cancel(struct comparison *comparison);
void comparison_free(struct comparison *comparison);
