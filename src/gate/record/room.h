// How parties share the folder of recordings: who may write how much, and whose files make room. No I/O and
// no locks.
//
// A file is protected while it is open, waits for the collector, or is younger than --record-sessions-minage.
// What a party may write depends on the protected bytes alone, since all others can make room.
#pragma once

#include "lib/base/table.h"

// In the order in which one party's files go.
enum file_class {
    FILES_OLD_LARGE,
    FILES_OLD_SMALL,
    FILES_YOUNG,
    FILES_OPEN, // or waiting for the collector; these never go
    FILE_CLASS_COUNT,
};

// What one party has in the folder.
struct share {
    struct table_entry entry;
    uint64_t bytes;
    struct class_of_share {
        uint64_t bytes;
        int64_t least_age, greatest_age;
        uint64_t bytes_to_remove; // planned, among the files of `removal_age` or more
        int64_t removal_age;
    } classes[FILE_CLASS_COUNT];
};

// Zero it, and set the capacity.
struct room {
    uint64_t capacity;
    uint64_t used, protected;
    struct table shares;
    struct share others; // of the parties that did not fit in the table
};

struct counted_file {
    struct digest party;
    enum file_class class;
    uint64_t size;
    int64_t age;
};

// The size up to which a session, or all that a party holds, counts as small.
uint64_t room_small_size(uint64_t capacity);
void room_count(struct room *room, const struct counted_file *file);
void room_free(struct room *room);

enum write_kind {
    WRITE_INPUT,
    WRITE_OUTPUT,
    WRITE_ENDING, // the few lines and events that say how a session went
};

struct write_request {
    struct digest party;
    enum write_kind kind;
    uint64_t bytes;
    uint64_t session_bytes; // of this kind, with these
};

enum room_verdict {
    ROOM_FREE,
    ROOM_AFTER_REMOVAL,     // once old files have gone
    ROOM_AFTER_ANY_REMOVAL, // the party holds little, so that even young files go for it
    ROOM_SHARE_USED_UP,
    ROOM_FOLDER_FULL,
};

enum room_verdict room_judge(const struct room *room, const struct write_request *request);
// How much more the parties together may write in large sessions before their output is left out.
uint64_t room_left(const struct room *room);

// Plans to remove files until `wanted` bytes are free, from whoever holds most. Unless `any_file` is set, it
// spares young files, and parties that hold little. False if it plans none.
bool room_plan_removal(struct room *room, uint64_t wanted, bool any_file);
bool room_plans_to_remove(struct room *room, const struct counted_file *file);
void room_note_removed(struct room *room, const struct counted_file *file);
