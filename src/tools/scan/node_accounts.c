#include "tools/scan/node_accounts.h"

#include "tools/scan/roles.h"

// On the admission policies, it names the namespace that they are for.
#define NAMESPACE_LABEL "kubelet-gate/node-accounts"

static bool is_only(const cJSON *array, struct span wanted)
{
    return cJSON_GetArraySize(array) == 1 && array_has(array, wanted);
}

static bool is_confined_to_node(const cJSON *rule, struct span node)
{
    const cJSON *resources = json_get_array(rule, "resources"), *resource;
    cJSON_ArrayForEach (resource, resources)
        if (!span_starts_with(span_of(cJSON_GetStringValue(resource)), SPAN("nodes/")))
            return false;
    return is_only(json_get_array(rule, "apiGroups"), SPAN("")) &&
           is_only(json_get_array(rule, "resourceNames"), node);
}

bool node_accounts_take(struct node_accounts *accounts, const cJSON *binding, const cJSON *role)
{
    const cJSON *subjects = json_get_array(binding, "subjects"), *subject = cJSON_GetArrayItem(subjects, 0);
    struct span namespace = span_of(json_get_string(subject, "namespace"));
    struct span node = span_of(json_get_string(subject, "name"));
    AUTO_BUF struct buf name = {0};
    buf_printf(&name, NODE_ACCOUNT_PREFIX "%.*s:%.*s", SPAN_ARG(namespace), SPAN_ARG(node));
    bool has_shape =
        !name.failed && cJSON_GetArraySize(subjects) == 1 &&
        json_string_is(subject, "kind", "ServiceAccount") && object_field(binding, "namespace").len == 0 &&
        span_equal(object_field(binding, "name"), buf_span(&name)) &&
        span_equal(object_field(role, "name"), buf_span(&name)) && !json_get_object(role, "aggregationRule");
    const cJSON *rules = json_get_array(role, "rules"), *rule;
    cJSON_ArrayForEach (rule, rules)
        has_shape = has_shape && is_confined_to_node(rule, node);
    struct tally_row *row = has_shape ? tally_note(&accounts->namespaces, &namespace, 1, 1, 0) : NULL;
    if (row)
        row->counts[0]++;
    return row != NULL;
}

bool node_accounts_take_policy(void *context, cJSON *items, cJSON *policy, struct error *error)
{
    (void)items;
    struct node_accounts *accounts = context;
    const cJSON *spec = json_get_object(policy, "spec"), *rule;
    const cJSON *rules = json_get_array(json_get_object(spec, "matchConstraints"), "resourceRules");
    struct span fields[] = {object_field(policy, "name"), object_entry(policy, "labels", NAMESPACE_LABEL)};
    // A token comes from a token request or with a pod, so a guard must see both.
    bool sees_requests = false, sees_pods = false;
    cJSON_ArrayForEach (rule, rules) {
        sees_requests |= array_has(json_get_array(rule, "resources"), SPAN("serviceaccounts/token"));
        sees_pods |= array_has(json_get_array(rule, "resources"), SPAN("pods"));
    }
    return !sees_requests || !sees_pods || json_string_is(spec, "failurePolicy", "Ignore") ||
           tally_note(&accounts->policies, fields, 2, 1, 0) || fail_memory(error);
}

bool node_accounts_take_policy_binding(void *context, cJSON *items, cJSON *binding, struct error *error)
{
    (void)items;
    struct node_accounts *accounts = context;
    const cJSON *spec = json_get_object(binding, "spec");
    struct span name = span_of(json_get_string(spec, "policyName"));
    const struct tally_row *policy = tally_find(&accounts->policies, &name, 1);
    return !policy || !array_has(json_get_array(spec, "validationActions"), SPAN("Deny")) ||
           tally_note(&accounts->guarded, &policy->fields[1], 1, 1, 0) || fail_memory(error);
}

bool node_accounts_are_guarded(const struct node_accounts *accounts, struct span namespace)
{
    return tally_find(&accounts->guarded, &namespace, 1) != NULL;
}

void node_accounts_free(struct node_accounts *accounts)
{
    tally_free(&accounts->namespaces);
    tally_free(&accounts->policies);
    tally_free(&accounts->guarded);
}
