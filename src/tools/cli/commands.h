// The commands of kubelet-gate-tools, each a command_fn.
#pragma once

#include "lib/cli/flags.h"

int command_explain(int argc, char **argv);
int command_rbac_scan(int argc, char **argv);
int command_rbac_suggest(int argc, char **argv);
int command_audit_report(int argc, char **argv);
int command_session_list(int argc, char **argv);
int command_session_export(int argc, char **argv);
int command_session_play(int argc, char **argv);
