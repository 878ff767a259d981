// A row is one Session object as a line of JSON, as the catalog keeps it and the API serves it. It is written
// here alone and in one order, which lets its members be found and its status replaced as text. No I/O.
#pragma once

#include "gate/collect/opening.h"
#include "gate/views/list_query.h"

#define EVIDENCE_GROUP "evidence.kubelet-gate"
#define EVIDENCE_VERSION EVIDENCE_GROUP "/v1"
// The audit event has the whole command.
#define ROW_COMMAND_LIMIT (2 * KIB)

// Empty spans are left out, and long ones are cut.
struct row_spec {
    struct span id, node, user, naming, person, candidates;
    int64_t started;
};

// A row is its spec, and then a status.
void row_write_spec(struct buf *out, const struct opening *opening, const struct row_spec *spec);
// The status of a row for which there is no event.
void row_write_notice(struct buf *out, const char *recording, struct span message);

// Appends the row that a gate's audit event gives, if it is about a session. A recording that its gate calls
// whole is still `unfinished` in it, since only the store knows whether all of it has come.
void row_write_from_event(struct buf *out, const cJSON *event, struct span node);

// The string of this name, still escaped; empty if the row has none.
struct span row_member(struct span row, const char *name);
MUST_USE bool row_started(struct span row, int64_t *micros);
// Whether the session has ended, and the row would say `whole` if its recording were stored.
bool row_awaits_recording(struct span row);
// Appends `row`, which awaits its recording, as whole.
void row_write_whole(struct buf *out, struct span row);
// Appends what becomes of `known` when `later` comes for the same session, or nothing if it stands. The spec
// never changes, and neither does the status of a session that has ended.
void row_write_merged(struct buf *out, struct span known, struct span later);

// A Table, up to its first row.
void row_write_table_head(struct buf *out, const struct list_form *form);
void row_write_table_row(struct buf *out, struct span row, const struct list_form *form);
