// The audit sink that keeps the events of sensitive requests for the collector, in files beside the
// recordings. Each party has files of its own, which count toward its share of the folder, so none can push
// another's events out while the collector is away.
#pragma once

#include "gate/audit/sink.h"
#include "gate/record/store.h"
#include "gate/record/uploader.h"

// Both must outlive the sink. NULL when out of memory.
struct sink *event_files_new(struct store *store, struct uploader *uploader, size_t memory);
