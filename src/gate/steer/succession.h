// What steer asks of the API server, which is only when its pod is told to end. Both calls block.
#pragma once

#include "lib/http/remote.h"

struct own_pod {
    struct remote *api;
    const char *namespace, *name, *node;
    const char *selector; // of the release's gate pods
};

enum succession {
    SUCCESSION_UNKNOWN,   // the API server did not say
    SUCCESSION_SAME_POD,  // only the container is ending, as when the node shuts down
    SUCCESSION_OTHER_POD, // another gate is on its way
    SUCCESSION_NO_POD,    // none is, so far
    SUCCESSION_DISMISSED, // the gates' account or its rights are gone, as after an uninstall
};

enum succession succession_ask(const struct own_pod *pod);

// Takes the pod out of its DaemonSet, whose status describes the oldest pod of each node. A rollout would
// otherwise count as unfinished for as long as one session runs on.
void succession_step_aside(const struct own_pod *pod);
