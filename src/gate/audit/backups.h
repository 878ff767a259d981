// The rotated files of a log. A backup of audit.log is audit-TIME.log, as the API server names it. TIME is
// the present, or else just after the newest backup's, so the names sort in the order of rotation whatever
// the clock does. These calls block, and log their own failures.
#pragma once

#include "lib/base/compiler.h"

// Renames the log to the next backup. False if the log is still where it was.
MUST_USE bool backup_make(const char *path);
// Removes all but the newest `keep`, except those that were written to within `min_age`.
void backups_prune(const char *path, size_t keep, int64_t min_age);
// The bytes of the log and of its backups, as far as they were written to within `min_age`.
uint64_t backups_young_size(const char *path, int64_t min_age);
