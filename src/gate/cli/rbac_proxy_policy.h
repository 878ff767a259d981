// The policy that does what kube-rbac-proxy would with the same settings, and never allows more.
#pragma once

#include "lib/policy/policy.h"

struct rbac_proxy_settings {
    const char *config_file; // or NULL
    struct strings allow_paths, ignore_paths;
    struct span upstream_path; // still encoded
};

// NULL on failure, with an error that names the flag. The globs are borrowed.
struct policy *rbac_proxy_policy(const struct rbac_proxy_settings *settings, struct error *error);
