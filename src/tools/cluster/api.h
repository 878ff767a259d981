// The API server as a command reaches it: found the way kubectl finds it, and called one request at a time.
// It owns the event loop and the connection from api_open to api_close.
#pragma once

#include "lib/http/remote.h"
#include "tools/output/text.h"

struct api {
    const char *kubeconfig, *context; // from flags; NULL when not given
    // Zero at first:
    struct remote_config config;
    struct remote *remote;
    struct arena arena;
    bool has_loop;
    int status; // of the last answer
};

MUST_USE bool api_open(struct api *api, struct error *error);
// POSTs `body`, or GETs if it is empty. Fails unless the answer is a success.
MUST_USE bool api_call(struct api *api, struct span path, struct span body, struct buf *answer,
                       struct error *error);

// May detach the item from `items`, and then owns it.
typedef bool api_item_fn(void *context, cJSON *items, cJSON *item, struct error *error);
// Lists a resource of version v1 of the API group, in every namespace, page by page.
MUST_USE bool api_list(struct api *api, const char *group, const char *resource, api_item_fn *take,
                       void *context, struct error *error);
// The same at any path, whose query may select items and must set the size of a page.
MUST_USE bool api_list_at(struct api *api, struct span path, api_item_fn *take, void *context,
                          struct error *error);

typedef bool api_data_fn(void *context, struct span bytes, struct error *error);
// GETs an answer of any size, and passes it on as it comes. Fails unless it is a success, and comes whole.
MUST_USE bool api_stream(struct api *api, struct span path, api_data_fn *take, void *context,
                         struct error *error);
// Also after a failure, or without api_open.
void api_close(struct api *api);
