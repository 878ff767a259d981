// Reads the pages of a Kubernetes list and the events of a watch, for any kind of object, and tells a store
// what to keep. No I/O. The store is a member of its owner, which holds the objects in whatever form it
// likes.
#pragma once

#include "lib/base/json.h"

#define RESOURCE_VERSION_SIZE 128

struct object_store;

// An object is valid only during the call. After a false, the whole list is read again.
struct object_store_type {
    // Such as "NodeList". NULL asks for the objects' metadata alone.
    const char *list_kind;
    // Adds or replaces an object, and stamps it with the store's `listing`.
    bool (*put)(struct object_store *store, const cJSON *object);
    bool (*drop)(struct object_store *store, const cJSON *object);
    // A list has ended, so whatever has an older stamp than `listing` is gone.
    void (*sweep)(struct object_store *store);
};

// Zero it, then set `type`.
struct object_store {
    const struct object_store_type *type;
    uint64_t listing; // counts the lists begun
    bool listed;      // one of them has been read to its end
    char resource_version[RESOURCE_VERSION_SIZE];
};

// A list is one or more pages. The last one leaves `next_page` empty.
void object_store_begin_list(struct object_store *store);
MUST_USE bool object_store_read_page(struct object_store *store, struct span json, struct buf *next_page);
// False for an error event, such as 410 Gone, and for one that cannot be read: list again.
MUST_USE bool object_store_read_event(struct object_store *store, struct span json);

// A string of the object's metadata, such as "name"; empty if it has none.
struct span object_metadata(const cJSON *object, const char *member);
