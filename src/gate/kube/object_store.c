#include "gate/kube/object_store.h"

struct span object_metadata(const cJSON *object, const char *member)
{
    return span_of(json_get_string(json_get_object(object, "metadata"), member));
}

static bool note_version(struct object_store *store, const cJSON *object)
{
    struct span version = object_metadata(object, "resourceVersion");
    return version.len > 0 &&
           span_to_string(version, store->resource_version, sizeof store->resource_version);
}

// Nodes and tenants write their own objects, and a NUL in one's annotation must not hide all the others.
static cJSON *parse_tolerating_nul(struct span json)
{
    if (!span_contains(json, SPAN("\\u0000")))
        return json_parse(json);
    AUTO_BUF struct buf copy = {0};
    while (json.len > 0) {
        bool nul = span_starts_with(json, SPAN("\\u0000"));
        size_t len = nul ? 6 : json.ptr[0] == '\\' ? 2 : 1;
        buf_add(&copy, nul ? SPAN("\\ufffd") : span_head(json, len));
        json = span_skip(json, len);
    }
    return copy.failed ? NULL : json_parse(buf_span(&copy));
}

void object_store_begin_list(struct object_store *store)
{
    store->listing++;
}

bool object_store_read_page(struct object_store *store, struct span json, struct buf *next_page)
{
    AUTO_JSON cJSON *list = parse_tolerating_nul(json);
    const char *kind = store->type->list_kind ? store->type->list_kind : "PartialObjectMetadataList";
    const cJSON *items = json_get_array(list, "items");
    const cJSON *object;
    if (!json_string_is(list, "kind", kind) || !note_version(store, list))
        return false;
    cJSON_ArrayForEach (object, items)
        if (!store->type->put(store, object))
            return false;

    buf_clear(next_page);
    buf_add(next_page, object_metadata(list, "continue"));
    if (next_page->failed || next_page->len > 0)
        return !next_page->failed;
    store->listed = true;
    store->type->sweep(store);
    return true;
}

bool object_store_read_event(struct object_store *store, struct span json)
{
    AUTO_JSON cJSON *event = parse_tolerating_nul(json);
    const cJSON *object = json_get_object(event, "object");
    if (json_string_is(event, "type", "ADDED") || json_string_is(event, "type", "MODIFIED"))
        return store->type->put(store, object) && note_version(store, object);
    if (json_string_is(event, "type", "DELETED"))
        return store->type->drop(store, object) && note_version(store, object);
    return json_string_is(event, "type", "BOOKMARK") && note_version(store, object);
}
