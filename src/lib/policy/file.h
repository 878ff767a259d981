// Reads the policy that --policy-file names.
#pragma once

#include "lib/base/file.h"
#include "lib/policy/policy.h"

// The policy at `path`, or the built-in one for NULL. `files` may be NULL.
struct policy *policy_read(const char *path, struct file_set *files, struct error *error);
