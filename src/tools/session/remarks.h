// What a reader must know of a session before trusting it, in words. No I/O.
#pragma once

#include "tools/session/session.h"

// Each is a line.
void session_write_remarks(struct buf *out, const struct session *session);
// In a few words, such as "partial, sealed, cut".
void session_write_state(struct buf *out, const struct session *session);
// Nothing if it is not known.
void session_write_duration(struct buf *out, const struct session *session);
// The command, or else "(attach)".
void session_write_activity(struct buf *out, const struct session *session);
// The remarks on one line, and without the ID, for where that stands beside them.
void session_write_reasons(struct buf *out, const struct session *session);
