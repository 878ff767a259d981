// Divides the room of the sensitive log among parties. That log removes nothing before its minimum age, so
// its size is bounded here, by refusing requests. No I/O.
//
// A party's share is the capacity times the square of the fraction that is free. So one party alone gets
// 38%, and however many fill theirs, together or in turn, room is left for the next. No share is less than
// a thousandth. Free room is measured on the disk, so it holds across restarts and for two gates that share
// the files, though each process counts what a party wrote by itself.
#pragma once

#include "lib/base/table.h"

// Zeroed memory limits nothing.
struct shares {
    uint64_t capacity; // the bytes of the log and its backups, as configured
    int64_t min_age;
    struct table parties;
};

struct log_space {
    uint64_t used;      // by the files that are too young to be removed
    uint64_t disk_free; // UINT64_MAX if it is not known
};

// Whose share of a disk a party uses: its own. But a tenant can make as many service accounts as it likes, so
// those of one namespace have one.
struct span share_holder(struct span party);

uint64_t shares_room(const struct shares *shares, struct log_space space);
// What one party may have written within the minimum age.
uint64_t shares_size(const struct shares *shares, struct log_space space);
// Counts the bytes for the party if its share has room for them.
MUST_USE bool shares_take(struct shares *shares, struct log_space space, struct span party, uint64_t bytes,
                          int64_t now);
// The most that any party has written within the minimum age.
uint64_t shares_largest_use(const struct shares *shares, int64_t now);
void shares_free(struct shares *shares);
