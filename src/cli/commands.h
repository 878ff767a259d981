// The subcommands. Each gets the arguments that follow its name, and returns the exit code.
#pragma once

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1, // or a finding
    EXIT_USAGE = 2,
};

int command_serve(int argc, char **argv);
int command_check(int argc, char **argv);
int command_check_inline(int argc, char **argv);
int command_enroll(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_rbac_scan(int argc, char **argv);
int command_rbac_suggest(int argc, char **argv);
int command_audit_report(int argc, char **argv);
int command_session_list(int argc, char **argv);
int command_session_export(int argc, char **argv);
int command_session_play(int argc, char **argv);
// For a command line that starts with a flag.
int command_as_rbac_proxy(int argc, char **argv);
