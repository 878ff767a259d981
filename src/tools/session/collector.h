// Reads evidence from the cluster's collector, through the API server, into the reader that also takes files.
#pragma once

#include "tools/cluster/api.h"
#include "tools/logs/reader.h"
#include "tools/session/archive.h"

// Adds the selected sessions, each with the state in which the collector has its recording.
MUST_USE bool collector_list(struct api *api, struct archive *archive, struct notices *notices,
                             struct error *error);
// After that, fetches the recordings of the selected sessions.
MUST_USE bool collector_read_recordings(struct api *api, struct archive *archive, struct log_reader *reader,
                                        struct error *error);
// The audit events of the selected days.
MUST_USE bool collector_read_events(struct api *api, const struct selection *selection,
                                    struct log_reader *reader, struct error *error);
