// The selected sessions of an archive, oldest first, and their table.
#pragma once

#include "tools/output/notices.h"
#include "tools/output/sheet.h"
#include "tools/session/archive.h"

// It borrows the sessions. The owner frees `items`.
struct session_list {
    const struct session **items;
    size_t count;
};

// False when out of memory.
MUST_USE bool session_list_select(struct session_list *list, const struct archive *archive);
// Keeps the sessions in which the text was run, typed or shown, whatever its case.
MUST_USE bool session_list_search(struct session_list *list, struct archive *archive, const char *text,
                                  struct notices *notices, struct error *error);
// Says what is wrong with its sessions. False if one was altered, or is in doubt.
bool session_list_write_notices(const struct session_list *list, struct notices *notices);

// The sheet borrows `rows`, which the caller frees. Its rows are `left_out` only when out of memory.
struct sheet session_list_sheet(const struct session_list *list, struct tally *rows, bool with_remarks);
// False when out of memory.
MUST_USE bool session_list_emit(struct emitter *emitter, const char *key, const struct session_list *list);
