// Keeps the kubelet's port with the right gate. Twice a second it compares the rules, the node's claim and
// its own gate's note, and acts on the difference. So it needs no memory of what came before a restart.
//
//   The port       becomes      when
//   the kubelet's  this gate's  the gate is ready
//   another's      this gate's  the gate is ready and new, or the other one is dead or leaving
//   this gate's    closed       the gate is not running
//   this gate's    given back   the API server does not come through a new gate, and no older one wants it;
//                               or the pod is deleted, and no other is on its way
//   any            the kubelet's  the lease runs out; it is renewed only while the gate runs
#pragma once

#include "gate/steer/kubelet.h"
#include "gate/steer/succession.h"

struct steer_options {
    const char *dir, *node_dir, *disk_dir;
    struct kubelet_search search;
    struct own_pod pod;
    uint16_t gate_port, admin_port; // the first pair
    int64_t lease, drain, trial;
};

// Opens what it needs, and changes nothing yet. `options` must outlive it.
struct steer *steer_new(const struct steer_options *options, struct error *error);
// Runs the loop until steer_leave has been called and the port is settled, or until a failure.
MUST_USE bool steer_run(struct steer *steer, struct error *error);
void steer_leave(struct steer *steer);
void steer_free(struct steer *steer);
