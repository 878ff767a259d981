#include "gate/audit/rules.h"

#include <stdlib.h>

#define RULE_LIMIT 1024

struct group_resources {
    const char *group;
    struct strings resources, names;
};

struct rule {
    struct audit_choice choice;
    struct strings users, groups, verbs, namespaces, urls;
    struct group_resources *resources;
    size_t resource_count;
};

struct audit_rules {
    struct rule *rules;
    size_t count;
    struct arena arena;
};

// Loading

// `count` if it is not there.
static size_t index_of(const char *const *names, size_t count, const char *name)
{
    size_t i = 0;
    while (i < count && !span_is(span_of(name), names[i]))
        i++;
    return i;
}

// No event has managed fields, so omitManagedFields is only checked.
static bool load_omissions(const struct node *map, struct arena *arena, unsigned *stages, struct error *error)
{
    struct strings names = {0};
    bool unused;
    if (!node_get_strings(map, "omitStages", arena, &names, error) ||
        !node_get_bool(map, "omitManagedFields", &unused, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        size_t stage = index_of(audit_stage_names, STAGE_COUNT, names.items[i]);
        if (stage == STAGE_COUNT)
            return node_fail(
                node_get(map, "omitStages"), error,
                "unknown stage \"%s\"; the stages are: RequestReceived, ResponseStarted, ResponseComplete, Panic",
                names.items[i]);
        *stages |= 1U << stage;
    }
    return true;
}

static bool load_resources(const struct node *node, struct arena *arena, struct rule *rule,
                           struct error *error)
{
    const struct node *list = NULL;
    if (!node_get_list(node, "resources", &list, error))
        return false;
    if (list && !(rule->resources = arena_alloc(arena, list->count, sizeof *rule->resources)))
        return fail_memory(error);
    for (; list && rule->resource_count < list->count; rule->resource_count++) {
        const struct node *item = list->items[rule->resource_count];
        struct group_resources *entry = &rule->resources[rule->resource_count];
        entry->group = "";
        if (!node_check_keys(item, "group, resources, resourceNames", error) ||
            !node_get_string(item, "group", &entry->group, error) ||
            !node_get_strings(item, "resources", arena, &entry->resources, error) ||
            !node_get_strings(item, "resourceNames", arena, &entry->names, error))
            return false;
        if (entry->names.count > 0 && entry->resources.count == 0)
            return node_fail(item, error, "resourceNames needs resources");
    }
    return true;
}

static bool validate_urls(const struct node *node, const struct rule *rule, struct error *error)
{
    if (rule->urls.count > 0 && (rule->resource_count > 0 || rule->namespaces.count > 0))
        return node_fail(node, error, "a rule has nonResourceURLs, or resources and namespaces, not both");
    for (size_t i = 0; i < rule->urls.count; i++) {
        const char *url = rule->urls.items[i];
        const char *star = strchr(url, '*');
        if ((url[0] != '/' && strcmp(url, "*") != 0) || (star && star[1]))
            return node_fail(node, error, "\"%s\" must start with /, and may have * only at its end", url);
    }
    return true;
}

static bool load_rule(const struct node *node, struct arena *arena, struct rule *rule, struct error *error)
{
    const char *level = NULL;
    if (!node_check_keys(
            node,
            "level, users, userGroups, verbs, resources, namespaces, nonResourceURLs, omitStages, "
            "omitManagedFields",
            error) ||
        !node_get_string(node, "level", &level, error))
        return false;
    rule->choice.level = index_of(audit_level_names, LEVEL_COUNT, level);
    if (rule->choice.level == LEVEL_COUNT)
        return node_fail(node, error, "level must be None, Metadata, Request or RequestResponse");
    return node_get_strings(node, "users", arena, &rule->users, error) &&
           node_get_strings(node, "userGroups", arena, &rule->groups, error) &&
           node_get_strings(node, "verbs", arena, &rule->verbs, error) &&
           node_get_strings(node, "namespaces", arena, &rule->namespaces, error) &&
           node_get_strings(node, "nonResourceURLs", arena, &rule->urls, error) &&
           load_resources(node, arena, rule, error) && validate_urls(node, rule, error) &&
           load_omissions(node, arena, &rule->choice.omitted_stages, error);
}

static bool load_rules(struct span text, struct audit_rules *rules, struct error *error)
{
    const struct node *root, *list = NULL;
    unsigned omitted = 0;
    if (!document_parse(text, &rules->arena, &root, error) ||
        !node_check_kind(root, "audit.k8s.io/v1", "Policy", error) ||
        !node_check_keys(root, "apiVersion, kind, metadata, rules, omitStages, omitManagedFields", error) ||
        !load_omissions(root, &rules->arena, &omitted, error) || !node_get_list(root, "rules", &list, error))
        return false;
    if (!list || list->count == 0 || list->count > RULE_LIMIT)
        return node_fail(list ? list : root, error, "rules must be a list of 1 to %d entries", RULE_LIMIT);
    if (!(rules->rules = arena_alloc(&rules->arena, list->count, sizeof *rules->rules)))
        return fail_memory(error);
    for (; rules->count < list->count; rules->count++) {
        rules->rules[rules->count].choice.omitted_stages = omitted;
        if (!load_rule(list->items[rules->count], &rules->arena, &rules->rules[rules->count], error))
            return false;
    }
    return true;
}

struct audit_rules *audit_rules_parse(struct span text, struct error *error)
{
    struct audit_rules *rules = calloc(1, sizeof *rules);
    if (rules ? load_rules(text, rules, error) : fail_memory(error))
        return rules;
    audit_rules_free(rules);
    return NULL;
}

void audit_rules_free(struct audit_rules *rules)
{
    if (rules)
        arena_free(&rules->arena);
    free(rules);
}

// Matching

static bool admits(const struct strings *list, struct span value)
{
    return list->count == 0 || strings_have(list, value);
}

static bool admits_groups(const struct strings *groups, const struct audit_event *event)
{
    for (size_t i = 0; i < groups->count; i++) {
        bool member = strcmp(groups->items[i], ALLOWED_GROUP) == 0
                          ? span_is(event->decision, "allow") && !event->legacy && !event->stale
                          : event->user && strings_have(&event->user->groups, span_of(groups->items[i]));
        if (member)
            return true;
    }
    return groups->count == 0;
}

// "pods" has no subresource, while "pods/*" covers pods too.
static bool resource_matches(const char *pattern, const struct object_ref *object)
{
    struct span subresource = span_of(pattern);
    struct span resource = span_cut(&subresource, '/');
    if (strcmp(pattern, "*") == 0)
        return true;
    if (span_is(resource, "*"))
        return object->subresource.len > 0 && span_equal(subresource, object->subresource);
    return span_equal(resource, object->resource) &&
           (span_is(subresource, "*") || span_equal(subresource, object->subresource));
}

static bool admits_object(const struct rule *rule, const struct object_ref *object)
{
    if (object->resource.len == 0 || !admits(&rule->namespaces, object->namespace))
        return false;
    for (size_t i = 0; i < rule->resource_count; i++) {
        const struct group_resources *entry = &rule->resources[i];
        if ((!span_is(object->group, entry->group) && strcmp(entry->group, "*") != 0) ||
            !admits(&entry->names, object->name))
            continue;
        if (entry->resources.count == 0)
            return true;
        for (size_t j = 0; j < entry->resources.count; j++)
            if (resource_matches(entry->resources.items[j], object))
                return true;
    }
    return rule->resource_count == 0;
}

static bool admits_url(const struct strings *urls, const struct audit_event *event)
{
    for (size_t i = 0; i < urls->count && event->object.resource.len == 0; i++) {
        struct span url = span_of(urls->items[i]);
        if (span_ends_with(url, SPAN("*")) ? span_starts_with(event->path, span_head(url, url.len - 1))
                                           : span_equal(event->path, url))
            return true;
    }
    return false;
}

static bool rule_matches(const struct rule *rule, const struct audit_event *event)
{
    if ((rule->users.count > 0 &&
         !(event->user && strings_have(&rule->users, span_of(event->user->username)))) ||
        !admits_groups(&rule->groups, event) || !admits(&rule->verbs, event->verb))
        return false;
    if (rule->namespaces.count > 0 || rule->resource_count > 0)
        return admits_object(rule, &event->object);
    return rule->urls.count == 0 || admits_url(&rule->urls, event);
}

struct audit_choice audit_rules_choose(const struct audit_rules *rules, const struct audit_event *event)
{
    for (size_t i = 0; rules && i < rules->count; i++)
        if (rule_matches(&rules->rules[i], event))
            return rules->rules[i].choice;
    return (struct audit_choice){.level = rules ? LEVEL_NONE : LEVEL_METADATA};
}
