// What the migration commands share: their output, the cluster that they ask and the logs that they read.
#pragma once

#include "cli/flags.h"
#include "report/logs/reader.h"

struct log_selection {
    const char *policy_file, *since_text;
    struct strings users;
    // Set by read_logs:
    struct policy *policy;
    struct log_reader reader;
    int64_t since;
    void (*take)(void *context, const struct log_event *event);
    void *context;
};

// clang-format off
#define OUTPUT_FLAG(output, usual) \
    {"output", .kind = FLAG_STRING, .value = &(output), .placeholder = "FORM", \
     .initial = (usual), .help = usual " for people, or json for scripts.", .letter = 'o'}
#define POLICY_FLAG(path) \
    {"policy-file", .kind = FLAG_STRING, .value = &(path), .placeholder = "FILE", \
     .help = "The gate's policy, unless it is the built-in one."}
#define CLUSTER_FLAGS(choice) \
    {"kubeconfig", .kind = FLAG_STRING, .value = &(choice).kubeconfig, .placeholder = "FILE", \
     .help = "Unless given: $KUBECONFIG, then ~/.kube/config, then the pod's service account."}, \
    {"context", .kind = FLAG_STRING, .value = &(choice).context, .placeholder = "NAME", \
     .help = "The kubeconfig's context, unless it is the current one."}
#define LOG_FLAGS(logs) \
    {"user", .kind = FLAG_LIST, .value = &(logs).users, .placeholder = "NAMES", \
     .help = "Only these callers, such as system:serviceaccount:monitoring:agent."}, \
    {"since", .kind = FLAG_STRING, .value = &(logs).since_text, .placeholder = "TIME", \
     .help = "Only requests from this time on: 2026-01-02T15:04:05Z, or a duration before now such as 24h."}, \
    POLICY_FLAG((logs).policy_file)
// clang-format on

#define LOG_HELP                                                                               \
    "A LOG is the audit log of a gate or of the API server: plain or gzip, or the output of\n" \
    "kubectl logs. With - or no LOG, it is standard input.\n"

// Both are false when the command should end now with `exit_code`, and have then said why.
MUST_USE bool choose_output(const struct command_line *line, const char *output, const char *usual,
                            bool *json, int *exit_code);
// Loads the policy, then passes each selected request of the command's operands to `logs->take`.
MUST_USE bool read_logs(const struct command_line *line, struct log_selection *logs,
                        const struct policy **policy, int *exit_code);
void log_selection_free(struct log_selection *logs);
