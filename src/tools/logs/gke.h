// GKE does not hand out the API server's audit events, but entries of Google's Cloud Audit Logs. This turns
// such an entry back into an event, as far as it goes: it has no query, and no groups.
#pragma once

#include "lib/base/json.h"

bool is_cloud_audit_entry(const cJSON *json);
// Appends the event as JSON.
void cloud_audit_write_event(struct buf *out, const cJSON *entry);
