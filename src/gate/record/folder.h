// The folder's files: recordings, and the audit events that wait for the collector. It touches only regular
// files that are named like those. Extended attributes say whose a file is, and whether the collector has it,
// so that the folder can be measured without reading any. All of it blocks.
#pragma once

#include "lib/base/digest.h"
#include "lib/base/error.h"
#include "lib/formats/event.h"
#include "lib/formats/recording_line.h"

#include <dirent.h>

// A recording is UUID.jsonl, and a file of events is UUID.DAY.events.
#define EVENTS_EXTENSION ".events"
#define DAY_LENGTH (sizeof "2006-01-02" - 1)
#define FILE_NAME_SIZE (AUDIT_ID_SIZE + 1 + DAY_LENGTH + sizeof EVENTS_EXTENSION - 1)

struct folder {
    const char *path;
    DIR *entries;
};

// Checks that the folder can hold recordings, and changes nothing in it.
MUST_USE bool folder_open(struct folder *folder, const char *path, struct error *error);
void folder_close(struct folder *folder);

// The form in which a file names its party, which is the same in every process.
MUST_USE bool folder_party_of(struct span name, struct digest *party);

// A new private file, which no gate removes while it is open; or -1, with errno.
int folder_create(const struct folder *folder, const char *name, const struct digest *party);
// Whether the name still leads to that open file.
bool folder_still_has(const struct folder *folder, const char *name, int fd);
// Appends all of the text or none, to a file of `size` bytes, so that it ends in a whole line. Returns how
// much the file has gained, which is less only with errno.
size_t folder_append(int fd, uint64_t size, struct span text);
// A descriptor, or -1 with errno. `is_open` says whether a gate still writes the file.
int folder_open_to_read(const struct folder *folder, const char *name, bool *is_open);
void folder_mark_sent(int fd);
bool folder_remove_unless_open(const struct folder *folder, const char *name);

struct folder_entry {
    const char *name;
    struct digest party; // zero if the file does not say
    uint64_t size;
    int64_t age;  // since the last write
    bool is_sent; // the collector has all of it
};

// Gives each file in turn, and then false, after which it starts again. For one thread only.
bool folder_next(struct folder *folder, struct folder_entry *entry);
