// What the offline commands share: their output, the cluster that they ask and the logs that they read.
#pragma once

#include "lib/cli/flags.h"
#include "tools/cluster/api.h"
#include "tools/logs/reader.h"
#include "tools/session/archive.h"

// Which recordings a command needs from the cluster.
enum fetching {
    FETCH_NO_RECORDING,
    FETCH_THE_ONE_RECORDING, // none if several are selected, since the command then fails
    FETCH_ALL_RECORDINGS,
};

// A log reader behind the flags that say what to read and what to select. The command owns it.
struct input {
    // From flags:
    struct selection selection;
    const char *policy_file, *key_file;
    bool from_cluster;
    struct api api;
    // From the command:
    log_event_fn *take; // gets each selected request; may be NULL
    void *context;
    bool has_sessions; // it wants the archive filled, and can read from the cluster
    enum fetching fetching;

    struct log_reader reader;
    struct archive archive;
    struct policy *policy; // set by input_read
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
#define SELECTION_FLAGS(input) \
    {"user", .kind = FLAG_LIST, .value = &(input).selection.users, .placeholder = "NAMES", \
     .help = "Only these callers or people, such as system:serviceaccount:monitoring:agent."}, \
    {"namespace", .kind = FLAG_LIST, .value = &(input).selection.namespaces, .placeholder = "NAMES", \
     .help = "Only requests about these namespaces.", .letter = 'n'}, \
    {"pod", .kind = FLAG_LIST, .value = &(input).selection.pods, .placeholder = "NAMES", \
     .help = "Only requests about these pods, each as NAME or NAMESPACE/NAME."}, \
    {"node", .kind = FLAG_LIST, .value = &(input).selection.nodes, .placeholder = "NAMES", \
     .help = "Only requests to these nodes."}, \
    {"since", .kind = FLAG_STRING, .value = &(input).selection.since_text, .placeholder = "TIME", \
     .help = "Only requests from this time on: 2026-01-02T15:04:05Z; 7d or 90m before now; or the start of " \
             "yesterday, today or 2026-01-02, in the local time zone."}, \
    {"until", .kind = FLAG_STRING, .value = &(input).selection.until_text, .placeholder = "TIME", \
     .help = "Only requests before this time, which is written likewise."}, \
    POLICY_FLAG((input).policy_file)
#define COLLECTOR_FLAGS(input) \
    {"cluster", .kind = FLAG_BOOL, .value = &(input).from_cluster, \
     .help = "Read from the cluster's collector. That is the default with no file, unless input is piped in."}, \
    CLUSTER_FLAGS((input).api)
#define API_SERVER_USERS_FLAG(people) \
    {"api-server-users", .kind = FLAG_LIST, .value = &(people).api_server_users, .placeholder = "NAMES", \
     .initial = PEOPLE_USUAL_API_SERVER_USERS, .help = "The names under which the API server calls a kubelet."}
#define JOIN_FLAGS(people) \
    API_SERVER_USERS_FLAG(people), \
    {"clock-skew", .kind = FLAG_DURATION, .value = &(people).skew, .placeholder = "DURATION", \
     .initial = PEOPLE_USUAL_SKEW, \
     .help = "How far apart the clocks of the API server and of a node may be."}
// clang-format on

#define LOG_HELP                                                                                  \
    "A LOG is the audit log of a gate or of the API server: a file or a folder, plain or gzip,\n" \
    "or the output of kubectl logs or of a log store. - or a pipe is standard input.\n"

// Call it before the flags are parsed, since some of them belong to its reader. It must not move afterwards.
void input_init(struct input *input, log_event_fn *take, void *context, bool has_sessions);
// Both are false when the command should end now with `exit_code`, and have then said why.
MUST_USE bool choose_output(const struct command_line *line, const char *output, const char *usual,
                            bool *json, int *exit_code);
// Reads the command's operands, or the cluster. `policy` is set before the first request is passed on. With
// `json`, a limit that ends the reading is also stated on standard output.
MUST_USE bool input_read(const struct command_line *line, struct input *input, const struct policy **policy,
                         bool json, int *exit_code);
// For the head of a result in text: its period, and what it lacks.
void input_print_preface(FILE *out, const struct input *input);
// Prints the notices, and returns the exit code that they call for. `states_period` is for a result that
// cannot.
int input_conclude(const struct input *input, bool states_period);
void input_free(struct input *input);
