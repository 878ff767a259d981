// Adds to an archive what others know of its sessions: the gates' audit events, the API server's, and the
// collector's rows. No I/O.
#pragma once

#include "tools/logs/people.h"
#include "tools/logs/unwrap.h"
#include "tools/session/archive.h"

// Any event of a gate.
void facts_see_event(struct archive *archive, const struct log_event *event);
// A request whose person is settled.
void facts_take_person(struct archive *archive, const struct log_event *event);
// A tunnel that the API server let through, and no gate saw.
void facts_take_unseen(struct archive *archive, const struct log_event *event);
// A Session of the collector's API. NULL if it is no session, or is not selected.
struct session *facts_take_row(struct archive *archive, const cJSON *row, struct notices *notices);
// JSON that may be such a row, or a line of a recording.
enum entry_kind facts_take_entry(struct archive *archive, const cJSON *json, struct notices *notices);
// A recording shows that a gate saw the call, even without that gate's log. So each such one joins the calls.
void facts_offer_recordings(struct archive *archive, struct people *people);
