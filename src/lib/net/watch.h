// Configuration that is loaded from files, and again whenever they change. Each watch is freed by whoever
// made it; this module keeps a list of them all.
#pragma once

#include "lib/base/file.h"

// Reads through `files`, and swaps the result in only once all of it is good.
typedef bool watch_load_fn(void *context, struct file_set *files, struct error *error);

// Loads once; NULL if that fails. `name` is a constant, for logs and metrics.
struct watch *watch_new(const char *name, watch_load_fn *load, void *context, struct error *error);
void watch_free(struct watch *watch);

// Call every second. A change is loaded once two calls have seen it, so that a file being written is left
// alone.
void watch_poll_all(void);
void watch_reload_all(void);
// Loads a change without that wait. True if something new was loaded.
bool watch_refresh(struct watch *watch);

// Calls `visit` with every watched path, until it returns false.
MUST_USE bool watch_each_path(bool (*visit)(void *context, const char *path), void *context);
void watch_write_metrics(struct buf *out);
