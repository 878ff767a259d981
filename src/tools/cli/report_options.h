// What the offline commands share: their output, the cluster that they ask and the logs that they read.
#pragma once

#include "lib/cli/flags.h"
#include "tools/logs/reader.h"

// A log reader behind the flags that select requests. The command owns it.
struct log_selection {
    const char *policy_file, *since_text;
    struct strings users, namespaces, pods, nodes;
    bool selects_impersonators; // --user also takes what that user did as another
    struct log_reader reader;
    log_event_fn *take;
    record_fn *peek; // optional, as in the reader
    void *context;
    // Set by read_logs:
    struct policy *policy;
    int64_t since;
    struct path path;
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
     .help = "Only these callers or people, such as system:serviceaccount:monitoring:agent."}, \
    {"namespace", .kind = FLAG_LIST, .value = &(logs).namespaces, .placeholder = "NAMES", \
     .help = "Only requests about these namespaces.", .letter = 'n'}, \
    {"pod", .kind = FLAG_LIST, .value = &(logs).pods, .placeholder = "NAMES", \
     .help = "Only requests about these pods, each as NAME or NAMESPACE/NAME."}, \
    {"node", .kind = FLAG_LIST, .value = &(logs).nodes, .placeholder = "NAMES", \
     .help = "Only requests to these nodes."}, \
    {"since", .kind = FLAG_STRING, .value = &(logs).since_text, .placeholder = "TIME", \
     .help = "Only requests from this time on: 2026-01-02T15:04:05Z, or a duration before now such as 24h."}, \
    POLICY_FLAG((logs).policy_file)
#define API_SERVER_USERS_FLAG(people) \
    {"api-server-users", .kind = FLAG_LIST, .value = &(people).api_server_users, .placeholder = "NAMES", \
     .initial = PEOPLE_USUAL_API_SERVER_USERS, .help = "The names under which the API server calls a kubelet."}
#define JOIN_FLAGS(people) \
    API_SERVER_USERS_FLAG(people), \
    {"clock-skew", .kind = FLAG_DURATION, .value = &(people).skew, .placeholder = "DURATION", \
     .initial = PEOPLE_USUAL_SKEW, \
     .help = "How far apart the API server's time of a call and the gate's may be, its own delay included."}
// clang-format on

#define LOG_HELP                                                                                  \
    "A LOG is the audit log of a gate or of the API server: a file or a folder, plain or gzip,\n" \
    "or the output of kubectl logs or of a log store. With - or no LOG, it is standard input.\n"

// Call it before the flags are parsed, since some of them belong to its reader.
void log_selection_init(struct log_selection *logs, log_event_fn *take, void *context);
// Both are false when the command should end now with `exit_code`, and have then said why.
MUST_USE bool choose_output(const struct command_line *line, const char *output, const char *usual,
                            bool *json, int *exit_code);
// Loads the policy, then passes each selected request of the command's operands to `logs->take`.
MUST_USE bool read_logs(const struct command_line *line, struct log_selection *logs,
                        const struct policy **policy, int *exit_code);
void log_selection_free(struct log_selection *logs);
