#include "tools/scan/manifests.h"

#include "lib/base/document.h"
#include "tools/logs/files.h"
#include "tools/scan/roles.h"

// What every cluster has, and a chart may bind. Only their rules about the kubelet are here.
static const char built_in_roles[] =
    "kind: ClusterRoleList\n"
    "items:\n"
    "- metadata: {name: cluster-admin}\n"
    "  rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]\n"
    "- metadata: {name: 'system:kubelet-api-admin'}\n"
    "  rules: [{apiGroups: [''], verbs: ['*'], resources: [nodes/proxy, nodes/log, nodes/metrics,\n"
    "           nodes/stats, nodes/pods, nodes/healthz, nodes/configz]}]\n"
    "- metadata: {name: 'system:monitoring'}\n"
    "  rules: [{apiGroups: [''], resources: [nodes/metrics], verbs: [get]}]\n"
    "- metadata: {name: admin}\n"
    "- metadata: {name: edit}\n"
    "- metadata: {name: view}\n"
    "- metadata: {name: 'system:auth-delegator'}\n";

static const struct kind {
    const char *name, *resource;
    bool namespaced;
} kinds[] = {
    {"ClusterRole", "clusterroles", false},
    {"ClusterRoleBinding", "clusterrolebindings", false},
    {"Role", "roles", true},
    {"RoleBinding", "rolebindings", true},
    {"ValidatingAdmissionPolicy", "validatingadmissionpolicies", false},
    {"ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", false},
};

// Every scalar becomes a string, since the scan reads no other. An empty item of a list does too, as in Go.
// NOLINTNEXTLINE(misc-no-recursion): the caller has bounded the depth
static cJSON *json_of(const struct node *node, size_t depth)
{
    if (node->kind == NODE_SCALAR || node->kind == NODE_NULL || depth > MANIFEST_DEPTH_LIMIT)
        return cJSON_CreateString(node->kind == NODE_SCALAR ? node->text : "");
    bool is_map = node->kind == NODE_MAP;
    cJSON *json = is_map ? cJSON_CreateObject() : cJSON_CreateArray();
    for (size_t i = is_map; json && i < node->count; i += 1 + is_map) {
        cJSON *item = json_of(node->items[i], depth + 1);
        if (!(is_map ? cJSON_AddItemToObject(json, node->items[i - 1]->text, item)
                     : cJSON_AddItemToArray(json, item))) {
            cJSON_Delete(item);
            cJSON_Delete(json);
            return NULL;
        }
    }
    return json;
}

// The API server drops the namespace of a cluster's object, and kubectl supplies one where it is needed.
static bool keep(struct manifests *manifests, const struct kind *kind, const struct node *object)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(manifests->lists, kind->resource);
    cJSON *json = json_of(object, 0), *metadata = cJSON_GetObjectItemCaseSensitive(json, "metadata");
    if (!cJSON_AddItemToArray(list ? list : cJSON_AddArrayToObject(manifests->lists, kind->resource), json)) {
        cJSON_Delete(json);
        return false;
    }
    struct span name = object_field(json, "name");
    if (kind->namespaced && object_field(json, "namespace").len > 0)
        return true;
    cJSON_DeleteItemFromObjectCaseSensitive(metadata, "namespace");
    return kind->namespaced ? cJSON_AddStringToObject(metadata, "namespace", "default") != NULL
                            : kind != kinds || tally_note(&manifests->cluster_roles, &name, 1, 1, 0);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static bool take_object(struct manifests *manifests, const struct node *object, struct span usual_kind,
                        size_t depth, struct error *error)
{
    const struct node *stated = node_get(object, "kind"), *items = node_get(object, "items");
    struct span kind = stated ? span_of(stated->text) : usual_kind;
    if (kind.len == 0 || depth > MANIFEST_DEPTH_LIMIT)
        return node_fail(object, error, "this is no Kubernetes object, since it has no kind");
    // kubectl takes whatever has items for a list.
    if (items && items->kind == NODE_LIST) {
        struct span item_kind = span_head(kind, kind.len - MIN(kind.len, strlen("List")));
        for (size_t i = 0; i < items->count; i++)
            if (!take_object(manifests, items->items[i], item_kind, depth + 1, error))
                return false;
        return true;
    }
    manifests->object_count++;
    const struct node *metadata = node_get(object, "metadata");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (span_is(kind, kinds[i].name) && (!metadata || metadata->kind != NODE_MAP))
            return node_fail(object, error, "this %s has no metadata", kinds[i].name);
        if (span_is(kind, kinds[i].name))
            return keep(manifests, &kinds[i], object) || fail_memory(error);
    }
    return true;
}

static bool take_document(void *context, const struct node *root, struct error *error)
{
    return root->kind == NODE_NULL || take_object(context, root, SPAN(""), 0, error);
}

static void on_begin(void *context, const char *name)
{
    (void)name;
    buf_clear(&((struct manifests *)context)->text);
}

static bool on_feed(void *context, struct span bytes, struct error *error)
{
    struct buf *text = &((struct manifests *)context)->text;
    if (text->len + bytes.len > MANIFEST_SIZE_LIMIT)
        return fail(error, "it is larger than %zu MiB", MANIFEST_SIZE_LIMIT / MIB);
    buf_add(text, bytes);
    return !text->failed || fail_memory(error);
}

static bool on_end(void *context, bool is_cut, struct error *error)
{
    struct manifests *manifests = context;
    return is_cut ? fail(error, "the gzip data is cut short")
                  : document_parse_manifests(buf_span(&manifests->text), take_document, manifests, error);
}

// As kubectl does in a folder.
static bool wants(void *context, struct span path, bool is_folder)
{
    (void)context;
    return is_folder || span_ends_with(path, SPAN(".yaml")) || span_ends_with(path, SPAN(".yml")) ||
           span_ends_with(path, SPAN(".json"));
}

bool manifests_read(struct manifests *manifests, const struct strings *paths, struct error *error)
{
    if (!(manifests->lists = cJSON_CreateObject()))
        return fail_memory(error);
    for (size_t i = 0; i < paths->count; i++)
        if (!files_read(paths->items[i], &(struct file_sink){on_begin, on_feed, on_end, manifests, wants},
                        error))
            return false;
    // Otherwise a pipeline would pass when the command that renders its chart has failed.
    if (manifests->object_count == 0)
        return fail(error, "the input holds no Kubernetes object");
    cJSON *own = cJSON_GetObjectItemCaseSensitive(manifests->lists, kinds->resource);
    int own_count = cJSON_GetArraySize(own);
    if (!document_parse_manifests(span_of(built_in_roles), take_document, manifests, error))
        return false;
    cJSON *role = cJSON_GetArrayItem(json_get_array(manifests->lists, kinds->resource), own_count);
    for (; role; role = role->next)
        if (!cJSON_AddTrueToObject(role, MANIFEST_BUILT_IN))
            return fail_memory(error);
    return true;
}

bool manifests_list(struct manifests *manifests, const char *resource, api_item_fn *take, void *context,
                    struct error *error)
{
    cJSON *items = cJSON_GetObjectItemCaseSensitive(manifests->lists, resource);
    for (cJSON *item = items ? items->child : NULL, *next; item; item = next) {
        next = item->next;
        if (!take(context, items, item, error))
            return false;
    }
    return true;
}

bool manifests_know_cluster_role(const struct manifests *manifests, struct span name)
{
    return tally_find(&manifests->cluster_roles, &name, 1) != NULL;
}

void manifests_free(struct manifests *manifests)
{
    cJSON_Delete(manifests->lists);
    tally_free(&manifests->cluster_roles);
    buf_free(&manifests->text);
}
