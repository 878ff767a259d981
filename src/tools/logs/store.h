// What to pass over in the collector's folder. Everything else in it is read like any other file.
//
//   DAY/NODE/recordings/ID/START-END-LINES.jsonl
//   DAY/NODE/events/ID/START-END-LINES.jsonl
//   DAY/_index/SEGMENT-SIZE.jsonl
#pragma once

#include "tools/logs/selection.h"

// False for a file that the collector never finished, and so never acknowledged, and for what lies on days or
// in recordings that the selection cannot want. True for every path of another form.
bool store_is_worth_reading(const struct selection *selection, struct span path, bool is_folder);
// Whether a UTC day, written as 2026-12-30, can have a session or an event of the selected period.
bool selection_touches_day(const struct selection *selection, struct span day);
