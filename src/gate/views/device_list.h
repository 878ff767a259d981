// A request to list devices across nodes, as kubectl sends it, and the request for pods that answers it. No
// I/O.
//
// Devices are paged on top of the API server's pages of pods. A page of pods can hold more devices than one
// answer may, and is then read again, so a continue token is SKIP.SIZE.VERSION.PODS:
//
//   SKIP     how many devices earlier answers have covered, counted from the start of the page
//   SIZE     how many pods the page has
//   VERSION  for the first page, its resourceVersion, so that it reads the same again
//   PODS     for any later page, the API server's own continue token
#pragma once

#include "gate/views/options.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"

// Reads `query`, which is still encoded and starts with its "?" if there is one, and the Accept header.
// Appends a fresh query, "?" included, for the API server's list of pods. The listing borrows from `query`.
MUST_USE bool device_listing_read(struct device_listing *listing, struct span query, struct span accept,
                                  struct buf *pods_query, struct error *error);

// The same for a watch, whose query for pods has only the selectors, and for the one device of this name.
MUST_USE bool device_listing_read_watch(struct device_listing *listing, struct span query, struct span accept,
                                        struct buf *pods_query, struct error *error);
MUST_USE bool device_listing_read_get(struct device_listing *listing, struct span name, struct span query,
                                      struct span accept, struct buf *pods_query, struct error *error);
// False too when out of memory, which sets `*failed`.
bool device_listing_has_name(const struct device_listing *listing, struct span name, bool *failed);

// The view's error when the one device that is wanted is not there.
extern const char no_such_device[];
// One line of a watch. `item` is a line of a pod_devices.
void device_event_write(struct buf *out, const struct device_listing *listing, const char *type,
                        struct span item, struct span version);

// Writes the token for the answer after one that matched `matched` devices in its page of pods, or nothing if
// that was the last. The other two are from the page's metadata. False if they are needed and cannot be part
// of a token.
MUST_USE bool device_listing_continue(const struct device_listing *listing, uint64_t matched,
                                      struct span version, struct span pods_continue, struct buf *token);
