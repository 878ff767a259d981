#include "gate/enroll/objects.h"

#include "lib/policy/path.h"

#define RBAC_GROUP "rbac.authorization.k8s.io"
#define NAME_PREFIX "kubelet-gate:node-account:"
#define OWNER_LABEL "kubelet-gate/node-accounts"

const struct object_type object_types[OBJECT_KIND_COUNT] = {
    [ACCOUNT] = {"ServiceAccount", "ServiceAccountList", "serviceaccounts"},
    [ROLE] = {"ClusterRole", "ClusterRoleList", "clusterroles"},
    [BINDING] = {"ClusterRoleBinding", "ClusterRoleBindingList", "clusterrolebindings"},
};

static bool is_word(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < 'a' || text.ptr[i] > 'z')
            return false;
    return text.len > 0;
}

bool right_is_valid(struct span right)
{
    return is_word(span_cut(&right, ' ')) && span_is(span_cut(&right, '/'), "nodes") && is_word(right);
}

void object_write_collection(struct buf *out, const struct blueprint *blueprint, enum object_kind kind)
{
    if (kind == ACCOUNT)
        buf_printf(out, "/api/v1/namespaces/%s/serviceaccounts", blueprint->namespace);
    else
        buf_printf(out, "/apis/" RBAC_GROUP "/v1/%s", object_types[kind].resource);
}

void object_write_name(struct buf *out, const struct blueprint *blueprint, enum object_kind kind,
                       const char *node)
{
    if (kind != ACCOUNT)
        buf_printf(out, NAME_PREFIX "%s:", blueprint->namespace);
    buf_add_text(out, node);
}

bool object_find_node(const struct blueprint *blueprint, enum object_kind kind, struct span name,
                      struct span *node)
{
    *node = kind == ACCOUNT ? name : span_skip(name, strlen(NAME_PREFIX));
    if (kind != ACCOUNT &&
        !(span_starts_with(name, SPAN(NAME_PREFIX)) && span_is(span_cut(node, ':'), blueprint->namespace)))
        return false;
    return is_dns_subdomain(*node);
}

static void write_metadata(struct buf *out, const struct blueprint *blueprint, enum object_kind kind,
                           const char *node)
{
    buf_add_text(out, "\"metadata\":{\"name\":\"");
    object_write_name(out, blueprint, kind, node);
    buf_printf(out, "\",\"labels\":{\"app.kubernetes.io/name\":\"kubelet-gate\",\"" OWNER_LABEL "\":\"%s\"}",
               blueprint->namespace);
    if (kind != ACCOUNT) {
        buf_printf(
            out,
            ",\"ownerReferences\":[{\"apiVersion\":\"v1\",\"kind\":\"Namespace\",\"name\":\"%s\",\"uid\":",
            blueprint->namespace);
        json_write_string(out, span_of(blueprint->namespace_uid));
        buf_add_text(out, "}]");
    }
    buf_add_char(out, '}');
}

static void write_rules(struct buf *out, const struct strings *rights, const char *node)
{
    buf_add_text(out, ",\"rules\":[");
    for (size_t i = 0; i < rights->count; i++) {
        struct span resource = span_of(rights->items[i]);
        struct span verb = span_cut(&resource, ' ');
        buf_printf(
            out,
            "%s{\"apiGroups\":[\"\"],\"verbs\":[\"%.*s\"],\"resources\":[\"%.*s\"],\"resourceNames\":[\"%s\"]}",
            i > 0 ? "," : "", SPAN_ARG(verb), SPAN_ARG(resource), node);
    }
    buf_add_char(out, ']');
}

void object_write(struct buf *out, const struct blueprint *blueprint, enum object_kind kind, const char *node)
{
    buf_printf(out, "{\"apiVersion\":\"%s\",\"kind\":\"%s\",", kind == ACCOUNT ? "v1" : RBAC_GROUP "/v1",
               object_types[kind].kind);
    write_metadata(out, blueprint, kind, node);
    if (kind == ACCOUNT) {
        buf_add_text(out, ",\"automountServiceAccountToken\":false");
    } else if (kind == ROLE) {
        write_rules(out, &blueprint->rights, node);
    } else {
        buf_add_text(out,
                     ",\"roleRef\":{\"apiGroup\":\"" RBAC_GROUP "\",\"kind\":\"ClusterRole\",\"name\":\"");
        object_write_name(out, blueprint, ROLE, node);
        buf_printf(out,
                   "\"},\"subjects\":[{\"kind\":\"ServiceAccount\",\"namespace\":\"%s\",\"name\":\"%s\"}]",
                   blueprint->namespace, node);
    }
    buf_add_char(out, '}');
}

static bool agree_on(const char *member, const cJSON *a, const cJSON *b)
{
    a = json_get_member(a, member);
    b = json_get_member(b, member);
    return (!a && !b) || cJSON_Compare(a, b, true);
}

// Annotations, finalizers and an account's secrets grant nothing here, and some platforms add their own.
static bool is_as_wanted(const cJSON *object, const cJSON *wanted)
{
    static const char *const members[] = {"rules", "aggregationRule", "subjects",
                                          "automountServiceAccountToken"};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!agree_on(members[i], object, wanted))
            return false;
    object = json_get_object(object, "metadata");
    wanted = json_get_object(wanted, "metadata");
    return agree_on("labels", object, wanted) && agree_on("ownerReferences", object, wanted);
}

bool object_judge(const struct blueprint *blueprint, enum object_kind kind, const char *node,
                  const cJSON *object, enum condition *condition)
{
    AUTO_BUF struct buf text = {0};
    object_write(&text, blueprint, kind, node);
    AUTO_JSON cJSON *wanted = text.failed ? NULL : json_parse(buf_span(&text));
    const cJSON *metadata = json_get_object(object, "metadata");
    if (!wanted)
        return false;
    if (json_get_string(metadata, "deletionTimestamp"))
        *condition = LEAVING;
    else if (kind == ACCOUNT &&
             !json_string_is(json_get_object(metadata, "labels"), OWNER_LABEL, blueprint->namespace))
        *condition = UNCLAIMED;
    else if (!agree_on("roleRef", object, wanted))
        *condition = REPOINTED;
    else
        *condition = is_as_wanted(object, wanted) ? CORRECT : EDITED;
    return true;
}
