// Sends the folder's files to the collector as they grow, one piece at a time and in turns. Each answer says
// how much of the file the collector has, and the next piece starts there. So nothing is doubled or lost,
// whichever side is killed. Once the collector has all of a closed file, a recording is marked as sent, and a
// file of events is removed.
#pragma once

#include "gate/record/folder.h"
#include "gate/upstream/collector.h"

// Both must outlive it. It also looks through the folder, for what earlier gates left.
struct uploader *uploader_new(struct collector_link *collector, const char *folder, struct error *error);
// These accept NULL.
void uploader_start(struct uploader *uploader);
// The uploader follows the file until it is closed and sent. `is_closed` has the rest sent without the usual
// wait.
void uploader_add(struct uploader *uploader, const char *name, bool is_closed);
// Runs the loop until all that has been written is sent, a call fails, or `timeout` has passed.
void uploader_flush(struct uploader *uploader, int64_t timeout);
void uploader_write_metrics(const struct uploader *uploader, struct buf *out);
void uploader_free(struct uploader *uploader);
