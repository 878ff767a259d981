// Keeps the folder of recordings within its limits, by the rules of room.h. A thread of its own measures the
// folder and removes files ahead of need. Any thread may call the store, and all calls but the one for
// metrics may block.
//
// Another gate may write to the same folder. Each learns of the other's files when it next measures.
#pragma once

#include "gate/record/folder.h"
#include "gate/record/room.h"

struct store_options {
    const char *folder;
    uint64_t max_total; // in bytes
    int64_t max_age;    // 0 keeps recordings until their room is needed
    int64_t min_age;    // a younger one makes room only for a party that holds little
    bool keeps_unsent;  // no file goes before the collector has it
};

struct store *store_new(const struct store_options *options, struct error *error);
// Measures the folder and starts the thread.
MUST_USE bool store_start(struct store *store, struct error *error);
void store_free(struct store *store);
const struct folder *store_folder(const struct store *store);
void store_write_metrics(struct store *store, struct buf *out);

// The room that one file of this gate takes. It has none at first. NULL when out of memory.
struct claim *store_claim(struct store *store, const char *name, const struct digest *party);
// Makes room for the file to have this size. NULL, or a constant that says why there is none. The second does
// not wait for other files to go first, and is for small writes.
const char *claim_grow(struct claim *claim, uint64_t size, enum write_kind kind, uint64_t session_bytes);
const char *claim_grow_at_once(struct claim *claim, uint64_t size, enum write_kind kind);
// The file is closed. Accepts NULL.
void claim_end(struct claim *claim);
