// The folder of recordings: it makes their files, keeps their total size within a limit, and removes old
// ones. It touches only files that are named like recordings, and never one that is open or young. Any thread
// may call it, and its calls block. A thread of its own removes what has expired.
#pragma once

#include "lib/base/error.h"

struct store_options {
    const char *folder;
    uint64_t max_total; // in bytes
    int64_t max_age;    // 0 keeps recordings until their room is needed
    int64_t min_age;    // a younger one is not removed to make room
};

// Checks that the folder can be written, and changes nothing in it.
struct store *store_new(const struct store_options *options, struct error *error);
// Measures the folder and starts the thread.
MUST_USE bool store_start(struct store *store, struct error *error);
void store_free(struct store *store);

// A new private file, which the store will not remove while it is open; or -1, with errno.
int store_create(struct store *store, const char *name);
// Counts bytes that are about to be written. False if no room can be made for them.
MUST_USE bool store_claim(struct store *store, uint64_t bytes);

// What even the smallest file takes on a disk.
#define STORE_BLOCK_SIZE (4 * KIB)
