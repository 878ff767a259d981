// The files of recordings on the disk. It touches only regular files that are named like recordings. Each
// carries its party in an extended attribute, so that the folder can be measured without reading any. All of
// it blocks.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/error.h"
#include "lib/formats/event.h"
#include "lib/formats/recording_line.h"

#include <dirent.h>

#define RECORDING_NAME_SIZE (AUDIT_ID_SIZE + sizeof RECORDING_EXTENSION - 1)

struct folder {
    const char *path;
    DIR *entries;
};

// Checks that the folder can hold recordings, and changes nothing in it.
MUST_USE bool folder_open(struct folder *folder, const char *path, struct error *error);
void folder_close(struct folder *folder);

// A new private file, which no gate removes while it is open; or -1, with errno.
int folder_create(const struct folder *folder, const char *name, const struct digest *party);
// Whether the name still leads to that open file.
bool folder_still_has(const struct folder *folder, const char *name, int fd);
bool folder_remove_unless_open(const struct folder *folder, const char *name);

struct folder_entry {
    const char *name;
    struct digest party; // zero if the file does not say
    uint64_t size;
    int64_t age; // since the last write
};

// Gives each file in turn, and then false, after which it starts again. For one thread only.
bool folder_next(struct folder *folder, struct folder_entry *entry);
