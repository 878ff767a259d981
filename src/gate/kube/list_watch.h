// Keeps an object store current: a paged list, then a watch, and again after any trouble. An outage leaves
// the store as it was. The caller owns the store and all that the options point to, which must outlive this.
#pragma once

#include "gate/kube/object_store.h"
#include "lib/http/remote.h"

struct list_watch_options {
    struct remote *api;
    const char *resource;       // "nodes", for the log
    const char *path;           // "/api/v1/nodes"
    const char *field_selector; // or NULL
    struct object_store *store;
    void (*first_listed)(struct object_store *store); // or NULL
};

// Starts the first list; NULL when out of memory.
struct list_watch *list_watch_new(const struct list_watch_options *options);
// Has every object put into the store anew. Neither this nor the next may be called from that store's
// functions.
void list_watch_list_again(struct list_watch *follower);
void list_watch_free(struct list_watch *follower);
