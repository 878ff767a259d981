// Keeps current what makes a caller the front proxy, and which headers it names users in. The settings come
// from the flags and a watched CA file, or else from the ConfigMap in which the API server publishes its own.
// A broken or missing source leaves the last good settings in use.
#pragma once

#include "gate/auth/certificate.h"
#include "lib/http/remote.h"

struct front_proxy_options {
    const char *ca_file; // NULL: all comes from the ConfigMap
    struct strings allowed_names;
    struct header_names headers;
};

// Reads the file, if there is one, and fills in `trust`. Both arguments must outlive the result.
struct front_proxy *front_proxy_new(const struct front_proxy_options *options, struct client_trust *trust,
                                    struct error *error);
// Starts to follow the ConfigMap, if that is the source. False when out of memory.
MUST_USE bool front_proxy_start(struct front_proxy *proxy, struct remote *api);
// Accepts NULL.
void front_proxy_free(struct front_proxy *proxy);
