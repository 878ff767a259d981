// What a logged request was aimed at: the pod in its path, and the command in its query. No I/O.
#pragma once

#include "lib/policy/match.h"

// Borrows from the match. A part that the path does not name is empty.
struct pod_target {
    struct span namespace, pod, container;
};

// Also knows the files of containers among a node's logs.
struct pod_target pod_target_of(const struct match *match);
// NAMESPACE/POD/CONTAINER
void pod_target_write(struct buf *out, const struct pod_target *target);

// The part after the question mark.
struct span target_query(struct span target);
// Leaves in `value` the next value of the parameter, decoded. False when there is none. With `as_go_does`, it
// passes over the malformed pairs that Go's URL parser drops.
bool query_next(struct span *query, const char *name, bool as_go_does, struct buf *value);
// Every value of the parameter, quoted as a shell would need them, so that the bounds of each argument show.
void query_write_command(struct buf *out, struct span query, const char *name, bool as_go_does);
// The only parameter from which the kubelet takes a command on this route, or NULL. Any other could be a
// decoy.
const char *command_parameter(struct span route);
