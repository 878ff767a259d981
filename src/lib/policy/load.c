// Reads a policy, and refuses one that says something other than it seems to.
#include "lib/base/clock.h"
#include "lib/policy/load_check.h"

#include <stdlib.h>

#define DEFAULT_TIMEOUT MINUTE
#define MAX_AGE_LIMIT HOUR
#define ANNOTATION_PREFIX_LIMIT 128

// Allocates an array for the list under `key`, which must have 1 to `limit` entries.
static void *start_list(const struct node *map, const char *key, size_t limit, size_t item_size,
                        struct arena *arena, const struct node **list, struct error *error)
{
    *list = NULL;
    if (!node_get_list(map, key, list, error))
        return NULL;
    if (!*list || (*list)->count == 0 || (*list)->count > limit) {
        node_set_error(*list ? *list : map, error, "%s must be a list of 1 to %zu entries", key, limit);
        return NULL;
    }
    void *items = arena_alloc(arena, (*list)->count, item_size);
    if (!items)
        error_set(error, "out of memory");
    return items;
}

static bool load_view(const struct node *map, enum view_kind *view, struct error *error)
{
    const char *name = NULL;
    if (!node_get_string(map, "view", &name, error))
        return false;
    AUTO_BUF struct buf known = {0};
    for (int kind = VIEW_NONE + 1; name && kind < VIEW_DEVICE_LIST; kind++) {
        if (strcmp(view_types[kind].name, name) == 0)
            *view = kind;
        buf_printf(&known, "%s%s", known.len > 0 ? ", " : "", view_types[kind].name);
    }
    return !name || *view != VIEW_NONE ||
           node_fail(node_get(map, "view"), error, "unknown view \"%s\"; the views are: %s", name,
                     buf_string(&known));
}

static bool load_pattern(const struct node *node, const char *text, struct arena *arena,
                         struct pattern *pattern, struct error *error)
{
    return pattern_parse(text, arena, pattern, error) || fail_in(error, "line %zu: %s", node->line, text);
}

// Leaves `max_age` as it is if the mapping has none.
static bool load_max_age(const struct node *map, const struct route *route, int64_t *max_age,
                         struct error *error)
{
    const struct node *node = node_get(map, "maxAge");
    bool only_reads = route->forwards_as_get ||
                      (route->methods & ~(method_bit(SPAN("GET")) | method_bit(SPAN("HEAD")))) == 0;
    if (node && (!duration_parse(span_of(node->text), max_age) || *max_age > MAX_AGE_LIMIT))
        return node_fail(node, error, "maxAge must be a duration from 0 to 1h, such as 10s");
    return !node || (only_reads && !route->sensitive && !route->stream) ||
           node_fail(node, error,
                     "maxAge is only for a route that reads, and is neither sensitive nor a stream");
}

static bool load_path(const struct node *node, struct arena *arena, const struct route *route,
                      struct route_path *path, struct error *error)
{
    const char *text = node->kind == NODE_SCALAR ? node->text : NULL;
    const char *upstream = NULL;
    path->legacy = true;
    path->line = node->line;
    if (!text &&
        !(load_keys(node, "path, upstream, view, legacy, maxAge", error) &&
          load_max_age(node, route, &path->max_age, error) && node_get_string(node, "path", &text, error) &&
          node_get_string(node, "upstream", &upstream, error) &&
          node_get_bool(node, "legacy", &path->legacy, error) && load_view(node, &path->view, error)))
        return false;
    if (!text)
        return node_fail(node, error, "this entry needs a path");
    if (!load_pattern(node, text, arena, &path->pattern, error) ||
        !load_pattern(node, upstream ? upstream : text, arena, &path->upstream, error))
        return false;

    if (pattern_find(&path->pattern, SPAN("pod")) && !pattern_find(&path->pattern, SPAN("namespace")))
        return node_fail(node, error, "a path with {pod} needs {namespace} too");
    for (size_t i = 0; i < path->upstream.count; i++) {
        const struct part *part = &path->upstream.parts[i];
        const struct part *source = pattern_find(&path->pattern, part->text);
        if (part->kind != PART_LITERAL && (!source || source->kind != part->kind))
            return node_fail(node, error,
                             "upstream uses {%.*s}, which the path does not capture in that form",
                             SPAN_ARG(part->text));
    }
    return true;
}

static bool load_grant(const struct node *node, struct arena *arena, const struct route *route,
                       struct grant *grant, struct error *error)
{
    const struct node *list = NULL;
    if (!load_keys(node, "require, view, legacy", error) || !node_get_list(node, "require", &list, error) ||
        !load_view(node, &grant->view, error) || !node_get_bool(node, "legacy", &grant->legacy, error))
        return false;
    if (!list || list->count == 0 || list->count > GRANT_CHECK_LIMIT)
        return node_fail(node, error, "require must be a list of 1 to %d checks", GRANT_CHECK_LIMIT);

    AUTO_BUF struct buf text = {0};
    for (; grant->check_count < list->count; grant->check_count++) {
        struct check *check = &grant->checks[grant->check_count];
        if (!load_check(list->items[grant->check_count], route, check, error))
            return false;
        if (check_is_nodes_proxy(check) && !grant->legacy)
            return node_fail(node, error, "a grant that rests on nodes/proxy must say \"legacy: true\"");
        buf_add_text(&text, grant->check_count > 0 ? ", " : "");
        check_write(&text, check);
    }
    grant->text = arena_string(arena, buf_span(&text));
    return (grant->text && !text.failed) || fail_memory(error);
}

static bool load_paths(const struct node *node, struct arena *arena, struct route *route, struct error *error)
{
    const struct node *list;
    if (!(route->paths =
              start_list(node, "paths", ROUTE_PATH_LIMIT, sizeof *route->paths, arena, &list, error)))
        return false;
    int64_t max_age = NOT_SHARED;
    if (!load_max_age(node, route, &max_age, error))
        return false;
    for (; route->path_count < list->count; route->path_count++) {
        route->paths[route->path_count].max_age = max_age;
        if (!load_path(list->items[route->path_count], arena, route, &route->paths[route->path_count], error))
            return false;
    }
    return true;
}

static void summarize_grant(struct route *route, const struct grant *grant)
{
    for (size_t i = 0; i < grant->check_count; i++) {
        const struct check *check = &grant->checks[i];
        route->node_scoped |= check->scope == SCOPE_NODE;
        if (!route->subject ||
            (span_is(check->group, GATE_API_GROUP) && !span_is(route->subject->group, GATE_API_GROUP)))
            route->subject = check;
    }
}

static bool load_grants(const struct node *node, struct arena *arena, struct route *route,
                        struct error *error)
{
    const struct node *list;
    if (route->anonymous)
        return (!node_get(node, "grants") && !route->sensitive) ||
               node_fail(node, error, "an anonymous route has no grants, and cannot be sensitive");
    if (!(route->grants =
              start_list(node, "grants", ROUTE_GRANT_LIMIT, sizeof *route->grants, arena, &list, error)))
        return false;
    for (; route->grant_count < list->count; route->grant_count++) {
        struct grant *grant = &route->grants[route->grant_count];
        if (!load_grant(list->items[route->grant_count], arena, route, grant, error))
            return false;
        if (route->grant_count > 0 && grant[-1].legacy && !grant->legacy)
            return node_fail(list->items[route->grant_count], error, "legacy grants must come last");
        if (route->grant_count > 0 && grant[-1].view != VIEW_NONE && grant->view == VIEW_NONE &&
            !grant->legacy)
            return node_fail(list->items[route->grant_count], error,
                             "a grant without a view must come before those with one");
        summarize_grant(route, grant);
    }
    return true;
}

static bool load_methods(const struct node *node, struct arena *arena, struct route *route,
                         struct error *error)
{
    struct strings names = {(const char *[]){"GET"}, 1};
    if (!node_get_strings(node, "methods", arena, &names, error))
        return false;
    bool valid = names.count > 0;
    for (size_t i = 0; i < names.count; i++) {
        valid &= method_bit(span_of(names.items[i])) != 0;
        route->methods |= method_bit(span_of(names.items[i]));
    }
    if (!valid)
        return node_fail(node_get(node, "methods"), error,
                         "methods must list some of GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");
    const struct node *upstream = node_get(node, "upstreamMethod");
    route->forwards_as_get = upstream != NULL;
    return !upstream || span_is(span_of(upstream->text), "GET") ||
           node_fail(upstream, error, "upstreamMethod can only be GET");
}

static bool load_limits(const struct node *node, struct route *route, struct error *error)
{
    const struct node *timeout = node_get(node, "timeout");
    const struct node *concurrent = node_get(node, "maxConcurrent");
    uint64_t number = 0;
    if (timeout && (!duration_parse(span_of(timeout->text), &route->timeout) || route->timeout == 0))
        return node_fail(timeout, error, "timeout must be a duration above zero, such as 30s");
    if (concurrent && (!span_to_uint(span_of(concurrent->text), 1000000, &number) || number == 0))
        return node_fail(concurrent, error, "maxConcurrent must be a number from 1 to 1000000");
    route->max_concurrent = number;
    return true;
}

static bool load_switches(const struct node *node, struct route *route, struct error *error)
{
    if (!node_get_bool(node, "anonymous", &route->anonymous, error) ||
        !node_get_bool(node, "sensitive", &route->sensitive, error) ||
        !node_get_bool(node, "upgrade", &route->upgrade, error) ||
        !node_get_bool(node, "stream", &route->stream, error))
        return false;
    route->stream |= route->upgrade;
    route->allows_body = !route->sensitive && !route->upgrade;
    route->allows_query = true;
    return node_get_bool(node, "body", &route->allows_body, error) &&
           node_get_bool(node, "query", &route->allows_query, error);
}

static bool validate_view(const struct route *route, const struct route_path *path, enum view_kind view,
                          struct error *error)
{
    if (view == VIEW_NONE)
        return true;
    if (route->upgrade || route->methods != method_bit(SPAN("GET")))
        return fail(error, "line %zu: a route with a view takes only GET, and no upgrade", path->line);
    return !view_types[view].needs_namespace || pattern_find(&path->pattern, SPAN("namespace")) ||
           fail(error, "line %zu: the view %s needs {namespace} in the path", path->line,
                view_types[view].name);
}

// What is authorized for one namespace must not be answered for all.
static bool validate_reach(const struct route_path *path, const struct grant *grant, struct error *error)
{
    bool drops_namespace =
        pattern_find(&path->pattern, SPAN("namespace")) && !pattern_find(&path->upstream, SPAN("namespace"));
    return !drops_namespace || path->view != VIEW_NONE || grant->view != VIEW_NONE ||
           fail(error, "line %zu: upstream leaves out {namespace}, so the path needs a view", path->line);
}

static bool validate_views(const struct route *route, struct error *error)
{
    for (const struct route_path *path = route->paths; path < route->paths + route->path_count; path++) {
        if (!validate_view(route, path, path->view, error))
            return false;
        for (size_t i = 0; i < route->grant_count; i++) {
            if (route->grants[i].view != VIEW_NONE && path->view != VIEW_NONE)
                return fail(error, "line %zu: give a view to the path or to a grant, not to both",
                            path->line);
            if (!validate_view(route, path, route->grants[i].view, error) ||
                !validate_reach(path, &route->grants[i], error))
                return false;
        }
    }
    return true;
}

static bool load_route(const struct node *node, struct arena *arena, struct route *route, struct error *error)
{
    *route = (struct route){.enabled = true, .timeout = DEFAULT_TIMEOUT};
    if (!load_keys(
            node,
            "name, methods, paths, grants, anonymous, sensitive, upgrade, stream, body, query, timeout, "
            "maxConcurrent, podSubresource, upstreamRight, upstreamMethod, maxAge",
            error) ||
        !node_get_string(node, "name", &route->name, error))
        return false;
    if (!is_dns_label(span_of(route->name)) || strcmp(route->name, NO_ROUTE_NAME) == 0)
        return node_fail(node, error,
                         "a route needs a name of lower-case letters, digits and dashes, other than none");

    route->pod_subresource = route->name;
    const struct node *upstream_right = node_get(node, "upstreamRight");
    return load_methods(node, arena, route, error) && load_switches(node, route, error) &&
           load_limits(node, route, error) && load_paths(node, arena, route, error) &&
           load_grants(node, arena, route, error) && validate_views(route, error) &&
           node_get_string(node, "podSubresource", &route->pod_subresource, error) &&
           (!upstream_right || load_check(upstream_right, route, &route->upstream_right, error));
}

// Against the paths that come before it, in its own route and in the earlier ones.
static bool check_no_overlap(const struct policy *policy, const struct route *route,
                             const struct route_path *path, struct error *error)
{
    for (const struct route *other = policy->routes; other <= route; other++) {
        for (size_t i = 0; i < other->path_count && &other->paths[i] != path; i++) {
            const struct route_path *earlier = &other->paths[i];
            if ((other->methods & route->methods) && patterns_overlap(&earlier->pattern, &path->pattern))
                return fail(
                    error, "line %zu: %s can match the same request as %s of the route %s, on line %zu",
                    path->line, path->pattern.text, earlier->pattern.text, other->name, earlier->line);
        }
    }
    return true;
}

static bool load_routes(const struct node *root, struct policy *policy, struct error *error)
{
    const struct node *list;
    policy->routes =
        start_list(root, "routes", ROUTE_LIMIT, sizeof *policy->routes, &policy->arena, &list, error);
    if (!policy->routes)
        return false;
    for (; policy->route_count < list->count; policy->route_count++) {
        const struct node *node = list->items[policy->route_count];
        struct route *route = &policy->routes[policy->route_count];
        if (!load_route(node, &policy->arena, route, error))
            return false;
        if (policy_find_route(policy, span_of(route->name)))
            return node_fail(node, error, "there is already a route named %s", route->name);
        for (size_t i = 0; i < route->path_count; i++)
            if (!check_no_overlap(policy, route, &route->paths[i], error))
                return false;
        policy->node_scoped |= route->node_scoped;
    }
    return true;
}

static bool load_view_settings(const struct node *root, struct policy *policy, struct error *error)
{
    const struct node *views = node_get(root, "views");
    const struct node *redacted = node_get(views, "redactedPods");
    struct strings *prefixes = &policy->annotation_prefixes;
    if ((views && !load_keys(views, "redactedPods", error)) ||
        (redacted && !load_keys(redacted, "annotationPrefixes", error)) ||
        !node_get_strings(redacted, "annotationPrefixes", &policy->arena, prefixes, error))
        return false;
    if (redacted && (prefixes->count > ANNOTATION_PREFIX_LIMIT || strings_have(prefixes, SPAN(""))))
        return node_fail(redacted, error, "annotationPrefixes may list %d prefixes, none of them empty",
                         ANNOTATION_PREFIX_LIMIT);
    return true;
}

struct policy *policy_parse(struct span text, struct error *error)
{
    struct policy *policy = calloc(1, sizeof *policy);
    const struct node *root;
    if (!policy) {
        error_set(error, "out of memory");
        return NULL;
    }
    policy->references = 1;
    if (document_parse(text, &policy->arena, &root, error) &&
        node_check_kind(root, "kubelet-gate/v1", "Policy", error) &&
        load_keys(root, "apiVersion, kind, routes, views", error) && load_routes(root, policy, error) &&
        load_view_settings(root, policy, error))
        return policy;
    policy_unref(policy);
    return NULL;
}
