// How a long-running gate reaches the API server, and other servers that a kubeconfig describes. It keeps
// no state: the remote that calls these owns the result, and calls again when one of the files changes.
#pragma once

#include "lib/http/remote.h"

// Both are remote_describe_fn, whose context is the path of a kubeconfig. Neither runs a credential plugin.
MUST_USE bool describe_kubeconfig(const void *path, struct arena *arena, struct file_set *files,
                                  struct remote_config *config, struct error *error);
// NULL stands for the pod's service account.
MUST_USE bool describe_api_server(const void *path, struct arena *arena, struct file_set *files,
                                  struct remote_config *config, struct error *error);
