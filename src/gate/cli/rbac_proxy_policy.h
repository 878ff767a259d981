// The policy that does what kube-rbac-proxy would with the same settings, and never allows more.
#pragma once

#include "lib/policy/policy.h"

struct rbac_proxy_settings {
    const char *config_file; // or NULL
    struct strings allow_paths, ignore_paths;
    struct span upstream_path; // still encoded
    bool names_caller;         // to the upstream, in the following headers
    struct span user_header, groups_header, groups_separator;
};

// NULL on failure, with an error that names the flag. It borrows the globs and the headers' names.
struct policy *rbac_proxy_policy(const struct rbac_proxy_settings *settings, struct error *error);
