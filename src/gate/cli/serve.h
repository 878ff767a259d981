// The life of the serving process, from its options to its last audit event.
#pragma once

#include "gate/cli/serve_options.h"

#define SERVE_DESCRIPTION "Authenticate, authorize, forward and audit requests to the kubelet.\n"

// Once in a process. Returns the exit code.
int serve(const struct serve_options *options);
