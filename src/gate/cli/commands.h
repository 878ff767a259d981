// The commands of kubelet-gate, each a command_fn.
#pragma once

#include "lib/cli/flags.h"

int command_serve(int argc, char **argv);
int command_check(int argc, char **argv);
int command_check_inline(int argc, char **argv);
int command_collect(int argc, char **argv);
int command_enroll(int argc, char **argv);
int command_steer(int argc, char **argv);
int command_probe(int argc, char **argv);
// For a command line that starts with a flag.
int command_as_rbac_proxy(int argc, char **argv);
