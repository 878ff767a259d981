// Follows the cluster's validating webhooks, to know how long a session may come after the witness saw its
// ask. The API server calls them all at once, and waits for the slowest.
#pragma once

#include "lib/http/remote.h"

// NULL when out of memory.
struct other_webhooks *other_webhooks_new(struct remote *api);
void other_webhooks_free(struct other_webhooks *webhooks);
bool other_webhooks_are_known(const struct other_webhooks *webhooks);
// The longest timeout of any that may be called for a session, the witness included. While they are not
// known, the longest that Kubernetes allows.
int64_t other_webhooks_delay(const struct other_webhooks *webhooks);
