// Runs a kubeconfig's credential plugin, as managed clusters need. It blocks, so it is for commands only.
// The plugin's process has ended by the time that the call returns.
#pragma once

#include "lib/kube/kubeconfig.h"

// Puts the credential that the plugin prints into `kubeconfig->remote`. It lives in `arena`.
MUST_USE bool exec_plugin_run(struct kubeconfig *kubeconfig, int64_t timeout, struct arena *arena,
                              struct error *error);
