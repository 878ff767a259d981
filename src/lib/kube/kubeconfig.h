// Reads the server and credentials of one context from kubeconfig files, as kubectl reads them. Every string
// and node of the result belongs to the arena that the caller gives.
#pragma once

#include "lib/base/document.h"
#include "lib/http/remote.h"

#define KUBECONFIG_FILE_LIMIT 1024

struct kubeconfig_choice {
    struct strings paths; // the first definition of a name wins
    const char *context;  // NULL for current-context
};

struct kubeconfig {
    struct remote_config remote;
    // The user's credential plugin, when it has no other credential. Running it is the caller's business.
    const struct node *exec;
    const char *exec_file;      // the kubeconfig that holds it
    const struct node *cluster; // as written, for the plugin
};

// An error names the file and the line.
MUST_USE bool kubeconfig_load(const struct kubeconfig_choice *choice, struct arena *arena,
                              struct file_set *files, struct kubeconfig *result, struct error *error);
// One file that is already in memory; `path` is where relative paths start.
MUST_USE bool kubeconfig_parse(struct span text, const char *path, const char *context, struct arena *arena,
                               struct kubeconfig *result, struct error *error);
// A path as the kubeconfig at `file` means it; NULL when out of memory.
const char *kubeconfig_resolve_path(const char *file, const char *path, struct arena *arena);
