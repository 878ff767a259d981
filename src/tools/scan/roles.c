#include "tools/scan/roles.h"

#include <stdlib.h>

struct span object_field(const cJSON *object, const char *field)
{
    return span_of(json_get_string(json_get_object(object, "metadata"), field));
}

struct span object_entry(const cJSON *object, const char *map, const char *key)
{
    return span_of(json_get_string(json_get_object(json_get_object(object, "metadata"), map), key));
}

bool roles_add(struct roles *roles, cJSON *role)
{
    cJSON **items = realloc(roles->items, (roles->count + 1) * sizeof(cJSON *));
    if (!items)
        return false;
    cJSON_DeleteItemFromObjectCaseSensitive(cJSON_GetObjectItemCaseSensitive(role, "metadata"),
                                            "managedFields");
    roles->items = items;
    roles->items[roles->count++] = role;
    return true;
}

const cJSON *roles_find(const struct roles *roles, struct span namespace, struct span name)
{
    for (size_t i = 0; i < roles->count; i++)
        if (span_equal(object_field(roles->items[i], "name"), name) &&
            span_equal(object_field(roles->items[i], "namespace"), namespace))
            return roles->items[i];
    return NULL;
}

void roles_free(struct roles *roles)
{
    for (size_t i = 0; i < roles->count; i++)
        cJSON_Delete(roles->items[i]);
    free(roles->items);
}

static bool meets(const cJSON *labels, const cJSON *expression)
{
    const char *key = json_get_string(expression, "key");
    const char *value = key ? json_get_string(labels, key) : NULL;
    bool listed = value && array_has(json_get_array(expression, "values"), span_of(value));
    if (json_string_is(expression, "operator", "In"))
        return listed;
    if (json_string_is(expression, "operator", "NotIn"))
        return !listed;
    return json_string_is(expression, "operator", "Exists") == (value != NULL);
}

static bool aggregates(const cJSON *role, const cJSON *other)
{
    const cJSON *labels = json_get_object(json_get_object(other, "metadata"), "labels"), *selector, *term;
    const cJSON *selectors = json_get_array(json_get_object(role, "aggregationRule"), "clusterRoleSelectors");
    cJSON_ArrayForEach (selector, selectors) {
        const cJSON *pairs = json_get_object(selector, "matchLabels");
        const cJSON *expressions = json_get_array(selector, "matchExpressions");
        bool matches = object_field(other, "namespace").len == 0;
        cJSON_ArrayForEach (term, pairs)
            matches &= cJSON_IsString(term) && json_string_is(labels, term->string, term->valuestring);
        cJSON_ArrayForEach (term, expressions)
            matches &= meets(labels, term);
        if (matches)
            return true;
    }
    return false;
}

// Fills `found` with the role and all that it aggregates, at any depth. Returns how many.
static size_t gather(const struct roles *roles, const cJSON *role, const cJSON **found)
{
    size_t count = 0;
    found[count++] = role;
    for (size_t next = 0; next < count; next++) {
        for (size_t i = 0; json_get_object(found[next], "aggregationRule") && i < roles->count; i++) {
            bool is_new = aggregates(found[next], roles->items[i]);
            for (size_t j = 0; is_new && j < count; j++)
                is_new = found[j] != roles->items[i];
            if (is_new)
                found[count++] = roles->items[i];
        }
    }
    return count;
}

// Whether the controller copied the rule from one of the roles in which rules are written.
static bool is_copy(const cJSON *rule, const cJSON **found, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const cJSON *rules =
            json_get_object(found[i], "aggregationRule") ? NULL : json_get_array(found[i], "rules");
        const cJSON *original;
        cJSON_ArrayForEach (original, rules)
            if (cJSON_Compare(rule, original, true))
                return true;
    }
    return false;
}

static bool has_wildcard(const cJSON *rule)
{
    const cJSON *resources = json_get_array(rule, "resources"), *entry;
    cJSON_ArrayForEach (entry, resources)
        if (span_starts_with(span_of(cJSON_GetStringValue(entry)), SPAN("*")))
            return true;
    return false;
}

// A rule with a wildcard stands alone, so that a finding can say which rights come from it.
static bool belong_together(const cJSON *a, const cJSON *b)
{
    const cJSON *names = json_get_array(a, "resourceNames"), *others = json_get_array(b, "resourceNames");
    return (names == others || cJSON_Compare(names, others, true)) && !has_wildcard(a) && !has_wildcard(b);
}

bool roles_each_rule(const struct roles *roles, const cJSON *role, role_rule_fn *visit, void *context)
{
    const cJSON **found = calloc(roles->count + 1, sizeof(cJSON *));
    if (!found)
        return false;
    size_t count = gather(roles, role, found);
    for (size_t i = 0; i < count; i++) {
        bool is_aggregate = json_get_object(found[i], "aggregationRule") != NULL;
        struct rule_run run = {.first = cJSON_GetArrayItem(json_get_array(found[i], "rules"), 0)};
        for (; run.first; run.first = run.end) {
            run.end = run.first->next;
            while (!is_aggregate && run.end && belong_together(run.first, run.end))
                run.end = run.end->next;
            if (!is_aggregate || !is_copy(run.first, found, count))
                visit(context, found[i], run);
        }
    }
    free(found);
    return true;
}
