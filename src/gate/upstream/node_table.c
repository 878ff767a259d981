#include "gate/upstream/node_table.h"

#include "lib/policy/path.h"

#include <stdlib.h>

#define DEFAULT_KUBELET_PORT 10250

struct known_node {
    struct table_entry entry;
    uint64_t listing;
    uint16_t port;
    char host[]; // the node's name follows its NUL
};

static void forget(struct node_table *table, struct table_entry *entry)
{
    if (!entry)
        return;
    table_remove(&table->nodes, entry);
    free(CONTAINER_OF(entry, struct known_node, entry));
}

static struct span preferred_address(const struct node_table *table, const cJSON *status)
{
    const cJSON *addresses = json_get_array(status, "addresses");
    const cJSON *address;
    for (size_t i = 0; i < table->address_types.count; i++) {
        cJSON_ArrayForEach (address, addresses) {
            struct span host = span_of(json_get_string(address, "address"));
            if (json_string_is(address, "type", table->address_types.items[i]) && host_is_valid(host))
                return host;
        }
    }
    return SPAN("");
}

static uint16_t kubelet_port(const cJSON *status)
{
    const cJSON *port = json_get_member(
        json_get_object(json_get_object(status, "daemonEndpoints"), "kubeletEndpoint"), "Port");
    bool valid = cJSON_IsNumber(port) && port->valuedouble >= 1 && port->valuedouble <= UINT16_MAX;
    return valid ? (uint16_t)port->valuedouble : DEFAULT_KUBELET_PORT;
}

static bool key_of(const cJSON *node, struct digest *key)
{
    struct span name = object_metadata(node, "name");
    return is_dns_subdomain(name) && digest_of(name, key);
}

static bool put(struct object_store *store, const cJSON *node)
{
    struct node_table *table = CONTAINER_OF(store, struct node_table, store);
    const cJSON *status = json_get_object(node, "status");
    struct span host = preferred_address(table, status);
    struct span name = object_metadata(node, "name");
    struct known_node *known = calloc(1, sizeof *known + host.len + 1 + name.len + 1);
    if (known && key_of(node, &known->entry.key)) {
        known->listing = store->listing;
        known->port = kubelet_port(status);
        memcpy(known->host, host.ptr, host.len);
        memcpy(known->host + host.len + 1, name.ptr, name.len);
        forget(table, table_find(&table->nodes, &known->entry.key));
        if (table_count(&table->nodes) < NODE_LIMIT && table_add(&table->nodes, &known->entry))
            return true;
    }
    free(known);
    return false;
}

static bool drop(struct object_store *store, const cJSON *node)
{
    struct node_table *table = CONTAINER_OF(store, struct node_table, store);
    struct digest key;
    if (!key_of(node, &key))
        return false;
    forget(table, table_find(&table->nodes, &key));
    return true;
}

static void sweep(struct object_store *store)
{
    struct node_table *table = CONTAINER_OF(store, struct node_table, store);
    LIST_EACH (link, &table->nodes.by_age) {
        struct known_node *known = CONTAINER_OF(link, struct known_node, entry.age);
        if (known->listing != store->listing)
            forget(table, &known->entry);
    }
}

struct node_table node_table_empty(struct strings address_types)
{
    static const struct object_store_type type = {"NodeList", put, drop, sweep};
    return (struct node_table){.store.type = &type, .address_types = address_types};
}

bool node_table_find(const struct node_table *table, struct span name, struct fetch_node *node)
{
    struct digest key;
    const struct table_entry *entry = digest_of(name, &key) ? table_find(&table->nodes, &key) : NULL;
    if (!entry)
        return false;
    const struct known_node *known = CONTAINER_OF(entry, struct known_node, entry);
    node->port = known->port;
    return span_to_string(name, node->name, sizeof node->name) &&
           span_to_string(span_of(known->host), node->host, sizeof node->host);
}

bool node_table_pick(const struct node_table *table, size_t turn, struct fetch_node *node)
{
    const struct link *link = table->nodes.by_age.first;
    if (!link)
        return false;
    for (turn %= table_count(&table->nodes); turn > 0; turn--)
        link = link->next;
    const char *host = CONTAINER_OF(link, struct known_node, entry.age)->host;
    return node_table_find(table, span_of(host + strlen(host) + 1), node);
}

void node_table_free(struct node_table *table)
{
    table_free_with_members(&table->nodes, offsetof(struct known_node, entry));
}
