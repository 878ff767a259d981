// Input: lines, each a page of a NodeList or a watch event.
#include "checks.h"
#include "gate/upstream/node_table.h"

static struct span name_of(const cJSON *node)
{
    return span_of(json_get_string(json_get_object(node, "metadata"), "name"));
}

// The gateway dials only an address that the node itself lists, under a wanted type.
static void require_known(const struct node_table *table, const cJSON *node)
{
    struct fetch_node found;
    REQUIRE(node_table_find(table, name_of(node), &found) && span_is(name_of(node), found.name) &&
            found.port > 0);
    bool listed = !found.host[0];
    const cJSON *addresses = json_get_array(json_get_object(node, "status"), "addresses"), *address;
    cJSON_ArrayForEach (address, addresses)
        listed |= json_string_is(address, "address", found.host) &&
                  strings_have(&table->address_types, span_of(json_get_string(address, "type")));
    REQUIRE(listed);
    for (const char *c = found.host; *c; c++)
        REQUIRE(isalnum((unsigned char)*c) || strchr("-._:", *c));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct node_table table =
        node_table_empty((struct strings){(const char *[]){"InternalIP", "Hostname"}, 2});
    AUTO_BUF struct buf next_page = {0};
    bool whole_list_seen = true;
    size_t listed = 0;
    for (struct span rest = {(const char *)data, size}; rest.len > 0;) {
        struct span line = span_cut(&rest, '\n');
        AUTO_JSON cJSON *json = json_parse(line);
        struct fetch_node found;
        if (span_starts_with(line, SPAN("{\"type\""))) {
            const cJSON *node = json_get_object(json, "object");
            listed++;
            if (!object_store_read_event(&table.store, line) || !json)
                continue;
            REQUIRE(table.store.resource_version[0] && !json_string_is(json, "type", "ERROR"));
            if (json_string_is(json, "type", "DELETED"))
                REQUIRE(!node_table_find(&table, name_of(node), &found));
            else if (!json_string_is(json, "type", "BOOKMARK"))
                require_known(&table, node);
            continue;
        }

        if (next_page.len == 0) {
            object_store_begin_list(&table.store);
            listed = 0;
            whole_list_seen = true;
        }
        const cJSON *items = json_get_array(json, "items");
        int count = cJSON_GetArraySize(items);
        listed += (size_t)count;
        whole_list_seen &= json != NULL;
        if (!object_store_read_page(&table.store, line, &next_page)) {
            buf_clear(&next_page);
            continue;
        }
        if (count > 0)
            require_known(&table, cJSON_GetArrayItem(items, count - 1));
        REQUIRE(next_page.len > 0 || !whole_list_seen || table_count(&table.nodes) <= listed);
    }
    node_table_free(&table);
    return 0;
}
