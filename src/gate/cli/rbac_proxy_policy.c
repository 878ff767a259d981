#include "gate/cli/rbac_proxy_policy.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <stdlib.h>

// kube-rbac-proxy waits for ever.
#define TIMEOUT HOUR

static const struct {
    const char *route, *methods, *verb;
} verbs[] = {
    {"get", "GET", "get"},       {"create", "POST", "create"},   {"update", "PUT", "update"},
    {"patch", "PATCH", "patch"}, {"delete", "DELETE", "delete"}, {"other", "HEAD OPTIONS", "*"},
};

// As Go reads it: a key matches in any case, and unknown keys are ignored. NULL if it is absent or empty.
static const struct node *setting(const struct node *map, const char *key)
{
    const struct node *found = NULL;
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->count; i += 2)
        if (span_equal_fold(span_of(map->items[i]->text), span_of(key)))
            found = map->items[i + 1];
    return found && found->kind != NODE_NULL ? found : NULL;
}

static bool read_attributes(const struct node *root, struct check *check, struct error *error)
{
    const struct node *authorization = setting(root, "authorization");
    const struct node *attributes = setting(authorization, "resourceAttributes");
    const struct node *rules = setting(authorization, "static"),
                      *rewrites = setting(authorization, "rewrites");
    if (root->kind != NODE_MAP || (authorization && authorization->kind != NODE_MAP) ||
        (attributes && attributes->kind != NODE_MAP))
        return node_fail(root, error, "authorization and resourceAttributes must be mappings");
    if (rules && (rules->kind != NODE_LIST || rules->count > 0))
        return node_fail(rules, error, "static rules are not supported; grant those rights in RBAC");
    if (rewrites)
        return node_fail(
            rewrites, error,
            "rewrites are not supported; write a policy for serve that takes the value from the path");
    // Some variants of kube-rbac-proxy narrow access with these, so ignoring them could widen it.
    if (setting(authorization, "endpoints") || setting(attributes, "verb"))
        return node_fail(authorization, error,
                         "endpoints and verb are not supported; write a policy for serve");
    if (!attributes)
        return true;

    const struct {
        const char *key;
        struct span *field;
    } fields[] = {{"namespace", &check->namespace}, {"apiGroup", &check->group},
                  {"apiVersion", &check->version},  {"resource", &check->resource},
                  {"name", &check->name},           {"subresource", &check->subresource}};
    check->url = SPAN("");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const struct node *value = setting(attributes, fields[i].key);
        // A check would read a leading brace as a placeholder.
        if (value && (value->kind != NODE_SCALAR || value->text[0] == '{'))
            return node_fail(value, error, "%s must be a plain name", fields[i].key);
        *fields[i].field = span_of(value ? value->text : NULL);
    }
    return true;
}

static bool read_config(const char *path, struct arena *arena, struct check *check, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    const struct node *root;
    if (!file_read(path, NULL, &text, error))
        return fail_in(error, "--config-file");
    return (document_parse(buf_span(&text), arena, &root, error) && read_attributes(root, check, error)) ||
           fail_in(error, "--config-file %s", path);
}

static struct route *add_route(struct policy *policy, const char *name, struct route_path *path,
                               struct strings globs)
{
    struct route *route = &policy->routes[policy->route_count++];
    *route = (struct route){.name = name, .paths = path, .globs = globs, .timeout = TIMEOUT};
    route->enabled = route->allows_body = route->allows_query = route->is_transparent = true;
    return route;
}

static bool add_routes(struct policy *policy, const struct rbac_proxy_settings *settings, struct check check)
{
    struct arena *arena = &policy->arena;
    struct span prefix = settings->upstream_path;
    struct route_path *path = arena_alloc(arena, 1, sizeof *path);
    struct grant *grants = arena_alloc(arena, COUNT_OF(verbs), sizeof *grants);
    policy->routes = arena_alloc(arena, COUNT_OF(verbs) + 1, sizeof *policy->routes);
    prefix.len -= span_ends_with(prefix, SPAN("/"));
    if (!path || !grants || !policy->routes || !(path->upstream.text = arena_string(arena, prefix)))
        return false;
    path->max_age = NOT_SHARED;

    if (settings->ignore_paths.count > 0) {
        struct route *ignored = add_route(policy, "ignored", path, settings->ignore_paths);
        ignored->anonymous = true;
        ignored->methods = ~0U;
    }
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        struct route *route = add_route(policy, verbs[i].route, path, settings->allow_paths);
        for (struct span rest = span_of(verbs[i].methods); rest.len > 0;)
            route->methods |= method_bit(span_cut(&rest, ' '));
        AUTO_BUF struct buf text = {0};
        check.verb = span_of(verbs[i].verb);
        check_write(&text, &check);
        grants[i] =
            (struct grant){.checks = {check}, .check_count = 1, .text = arena_string(arena, buf_span(&text))};
        route->grants = &grants[i];
        route->grant_count = 1;
        route->subject = grants[i].checks;
        if (!grants[i].text)
            return false;
    }
    return true;
}

struct policy *rbac_proxy_policy(const struct rbac_proxy_settings *settings, struct error *error)
{
    struct check check = {.url = SPAN("{requestPath}")};
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy) {
        error_set(error, "out of memory");
        return NULL;
    }
    policy->references = 1;
    if ((!settings->config_file || read_config(settings->config_file, &policy->arena, &check, error)) &&
        (add_routes(policy, settings, check) || fail_memory(error)))
        return policy;
    policy_unref(policy);
    return NULL;
}
