#include "tools/scan/roles.h"

#include "tools/output/tally.h"

#include <stdlib.h>

struct span object_field(const cJSON *object, const char *field)
{
    return span_of(json_get_string(json_get_object(object, "metadata"), field));
}

struct span object_entry(const cJSON *object, const char *map, const char *key)
{
    return span_of(json_get_string(json_get_object(json_get_object(object, "metadata"), map), key));
}

struct sourced_run {
    const cJSON *source;
    struct rule_run run;
};

bool roles_add(struct roles *roles, cJSON *json)
{
    const struct span name[] = {object_field(json, "namespace"), object_field(json, "name")};
    struct role *role = calloc(1, sizeof *role);
    if (!role || !buf_reserve(&roles->all, sizeof(struct role *)) ||
        !digest_parts(name, COUNT_OF(name), &role->entry.key) ||
        (!table_find(&roles->by_name, &role->entry.key) && !table_add(&roles->by_name, &role->entry))) {
        free(role);
        return false;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(cJSON_GetObjectItemCaseSensitive(json, "metadata"),
                                            "managedFields");
    role->json = json;
    buf_add(&roles->all, (struct span){(const char *)&role, sizeof(struct role *)});
    roles->count++;
    return true;
}

struct role *roles_at(const struct roles *roles, size_t index)
{
    return ((struct role **)(void *)roles->all.data)[index];
}

struct role *roles_find(const struct roles *roles, struct span namespace, struct span name)
{
    struct digest key;
    struct table_entry *entry =
        digest_parts((struct span[]){namespace, name}, 2, &key) ? table_find(&roles->by_name, &key) : NULL;
    return entry ? CONTAINER_OF(entry, struct role, entry) : NULL;
}

void roles_free(struct roles *roles)
{
    table_free(&roles->by_name);
    for (size_t i = 0; i < roles->count; i++) {
        struct role *role = roles_at(roles, i);
        cJSON_Delete(role->json);
        buf_free(&role->runs[false]);
        buf_free(&role->runs[true]);
        free(role);
    }
    buf_free(&roles->all);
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

static bool is_aggregate(const cJSON *role)
{
    return json_get_object(role, "aggregationRule") != NULL;
}

// Fills `found` with the role and all that it aggregates, at any depth. Returns how many.
static size_t gather(struct roles *roles, struct role *role, const cJSON **found)
{
    size_t count = 0;
    found[count++] = role->json;
    role->last_search = ++roles->searches;
    for (size_t next = 0; next < count; next++) {
        for (size_t i = 0; is_aggregate(found[next]) && i < roles->count; i++) {
            struct role *other = roles_at(roles, i);
            if (other->last_search != roles->searches && aggregates(found[next], other->json)) {
                other->last_search = roles->searches;
                found[count++] = other->json;
            }
        }
    }
    return count;
}

// Whether `written` has the rule, which is first added if `add`. A failure only repeats a finding.
static bool has_rule(struct tally *written, const cJSON *rule, bool add)
{
    static const char *const lists[] = {"apiGroups", "resources", "verbs", "resourceNames"};
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const cJSON *list = json_get_array(rule, lists[i]), *item;
        cJSON_ArrayForEach (item, list)
            buf_printf(&text, "%zu%.*s%c", i, SPAN_ARG(span_of(cJSON_GetStringValue(item))), '\0');
    }
    struct span key = buf_span(&text);
    return !text.failed && (add ? tally_note(written, &key, 1, 1, 0) : tally_find(written, &key, 1));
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

// A rule that the controller copied into an aggregate counts only where someone wrote it.
static void find_runs(const cJSON **found, size_t count, struct buf *runs)
{
    struct tally written = {0};
    for (size_t i = 1; i < count; i++) {
        const cJSON *rules = is_aggregate(found[i]) ? NULL : json_get_array(found[i], "rules"), *rule;
        cJSON_ArrayForEach (rule, rules)
            has_rule(&written, rule, true);
    }
    for (size_t i = 0; i < count; i++) {
        struct rule_run run = {.first = cJSON_GetArrayItem(json_get_array(found[i], "rules"), 0)};
        for (; run.first; run.first = run.end) {
            run.end = run.first->next;
            while (!is_aggregate(found[i]) && run.end && belong_together(run.first, run.end))
                run.end = run.end->next;
            struct sourced_run sourced = {found[i], run};
            if (!is_aggregate(found[i]) || !has_rule(&written, run.first, false))
                buf_add(runs, (struct span){(const char *)&sourced, sizeof sourced});
        }
    }
    tally_free(&written);
}

bool roles_each_rule(struct roles *roles, struct role *role, bool namespaced, role_rule_fn *visit,
                     void *context)
{
    struct buf *list = &role->runs[namespaced];
    if (!role->has_runs[namespaced]) {
        const cJSON **found = calloc(is_aggregate(role->json) ? roles->count : 1, sizeof(cJSON *));
        if (!found)
            return false;
        find_runs(found, gather(roles, role, found), list);
        free(found);
        role->has_runs[namespaced] = true;
    }
    struct sourced_run *runs = (struct sourced_run *)(void *)list->data;
    size_t kept = 0;
    for (size_t i = 0; i < list->len / sizeof *runs; i++)
        if (visit(context, runs[i].source, runs[i].run))
            runs[kept++] = runs[i];
    list->len = kept * sizeof *runs;
    return !list->failed;
}
