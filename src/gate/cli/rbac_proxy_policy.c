#include "gate/cli/rbac_proxy_policy.h"

#include "gate/admission/rbac_proxy_rules.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#include <ctype.h>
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

static bool read_text(const struct node *map, const char *key, struct span *text, struct error *error)
{
    const struct node *value = setting(map, key);
    *text = span_of(value ? value->text : NULL);
    return !value || (value->kind == NODE_SCALAR && !header_holds_control(*text)) ||
           node_fail(value, error, "%s must be a plain name", key);
}

static bool read_map(const struct node *parent, const char *key, const struct node **map, struct error *error)
{
    *map = setting(parent, key);
    return !*map || (*map)->kind == NODE_MAP || node_fail(*map, error, "%s must be a mapping", key);
}

static bool read_right(const struct node *map, struct check *right, struct error *error)
{
    return read_text(map, "namespace", &right->namespace, error) &&
           read_text(map, "apiGroup", &right->group, error) &&
           read_text(map, "apiVersion", &right->version, error) &&
           read_text(map, "resource", &right->resource, error) &&
           read_text(map, "subresource", &right->subresource, error) &&
           read_text(map, "name", &right->name, error);
}

// Of Go's templates, only {{ .Value }} is understood.
static bool mark_values(struct span *field, struct arena *arena, struct error *error)
{
    AUTO_BUF struct buf marked = {0};
    struct span rest = *field;
    for (const char *start; rest.len > 0 && (start = memmem(rest.ptr, rest.len, "{{", 2));) {
        buf_add(&marked, span_head(rest, (size_t)(start - rest.ptr)));
        rest = span_skip(rest, (size_t)(start - rest.ptr) + 2);
        if (!span_is(span_trim(span_cut(&rest, '}')), ".Value") || !span_starts_with(rest, SPAN("}")))
            return fail(error, "the only template that rewrites can fill in is {{ .Value }}");
        buf_add_char(&marked, VALUE_SIGN);
        rest = span_skip(rest, 1);
    }
    buf_add(&marked, rest);
    const char *text = marked.failed ? NULL : arena_string(arena, buf_span(&marked));
    *field = span_of(text);
    return text || fail_memory(error);
}

static bool read_attributes(const struct node *attributes, bool has_rewrites, struct arena *arena,
                            struct check *check, struct error *error)
{
    check->url = SPAN("");
    if (!read_right(attributes, check, error))
        return false;
    struct span *fields[] = {&check->namespace, &check->group,       &check->version,
                             &check->resource,  &check->subresource, &check->name};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (has_rewrites && !mark_values(fields[i], arena, error))
            return fail_in(error, "line %zu", attributes->line);
        // A check would read a leading brace as a placeholder.
        if (span_starts_with(*fields[i], SPAN("{")))
            return node_fail(attributes, error,
                             "resourceAttributes must be plain names, unless there are rewrites");
    }
    if (setting(attributes, "verb"))
        log_info(
            "--config-file: as in kube-rbac-proxy, verb does nothing; the verb is that of the HTTP method");
    return true;
}

// kube-rbac-proxy never looks at a rule's groups, so one that names only groups would be for everybody.
static bool read_groups(const struct node *user, struct arena *arena, struct static_rule *rule,
                        struct error *error)
{
    const struct node *groups = setting(user, "groups");
    if (!groups || rule->user.len > 0)
        return true;
    if (groups->kind != NODE_LIST)
        return node_fail(groups, error, "groups must be a list of names");
    if (!(rule->groups.items = arena_alloc(arena, groups->count + 1, sizeof(char *))))
        return fail_memory(error);
    for (size_t i = 0; i < groups->count; i++) {
        if (groups->items[i]->kind != NODE_SCALAR)
            return node_fail(groups, error, "groups must be a list of names");
        rule->groups.items[rule->groups.count++] = groups->items[i]->text;
    }
    return true;
}

static bool read_static_rule(const struct node *map, struct arena *arena, struct static_rule *rule,
                             struct error *error)
{
    const struct node *user, *kind = setting(map, "resourceRequest");
    bool is_for_resource = false;
    if (map->kind != NODE_MAP)
        return node_fail(map, error, "a static rule must be a mapping");
    if (kind && !node_is_loose_bool(kind, &is_for_resource))
        return node_fail(kind, error, "resourceRequest must be true or false");
    if (!read_map(map, "user", &user, error) || !read_text(user, "name", &rule->user, error) ||
        !read_groups(user, arena, rule, error) || !read_right(map, &rule->right, error) ||
        !read_text(map, "verb", &rule->right.verb, error) || !read_text(map, "path", &rule->right.url, error))
        return false;
    return is_for_resource == (rule->right.url.len == 0) ||
           node_fail(map, error, "a static rule needs either a path or resourceRequest: true");
}

static bool read_static_rules(const struct node *list, struct arena *arena, struct rbac_proxy_rules *rules,
                              struct error *error)
{
    if (!list)
        return true;
    if (list->kind != NODE_LIST)
        return node_fail(list, error, "static must be a list of rules");
    if (!(rules->static_rules = arena_alloc(arena, list->count + 1, sizeof *rules->static_rules)))
        return fail_memory(error);
    for (; rules->static_count < list->count; rules->static_count++)
        if (!read_static_rule(list->items[rules->static_count], arena,
                              &rules->static_rules[rules->static_count], error))
            return false;
    return true;
}

static bool read_rewrites(const struct node *rewrites, struct rbac_proxy_rules *rules, struct error *error)
{
    const struct node *parameter, *header;
    return read_map(rewrites, "byQueryParameter", &parameter, error) &&
           read_map(rewrites, "byHttpHeader", &header, error) &&
           read_text(parameter, "name", &rules->value_parameter, error) &&
           read_text(header, "name", &rules->value_header, error) &&
           (rules->value_parameter.len + rules->value_header.len > 0 ||
            node_fail(rewrites, error, "rewrites need the name of a query parameter or of a header"));
}

static bool read_authorization(const struct node *root, struct arena *arena, struct check *check,
                               struct rbac_proxy_rules *rules, struct error *error)
{
    const struct node *authorization, *attributes, *rewrites;
    if (root->kind != NODE_MAP)
        return node_fail(root, error, "expected a mapping with the key authorization");
    if (!read_map(root, "authorization", &authorization, error) ||
        !read_map(authorization, "resourceAttributes", &attributes, error) ||
        !read_map(authorization, "rewrites", &rewrites, error))
        return false;
    // A variant of kube-rbac-proxy narrows access with these, so ignoring them could widen it.
    if (setting(authorization, "endpoints"))
        return node_fail(authorization, error, "endpoints are not supported; write a policy for serve");
    // kube-rbac-proxy would authorize no value, and the upstream would believe each.
    if (rewrites && !attributes)
        return node_fail(rewrites, error, "rewrites need resourceAttributes to put their value in");
    return read_static_rules(setting(authorization, "static"), arena, rules, error) &&
           (!rewrites || read_rewrites(rewrites, rules, error)) &&
           (!attributes || read_attributes(attributes, rewrites != NULL, arena, check, error));
}

static bool read_config(const char *path, struct arena *arena, struct check *check,
                        struct rbac_proxy_rules *rules, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    const struct node *root;
    if (!file_read(path, NULL, &text, error))
        return fail_in(error, "--config-file");
    return (document_parse(buf_span(&text), arena, &root, error) &&
            read_authorization(root, arena, check, rules, error)) ||
           fail_in(error, "--config-file %s", path);
}

// No unknown header of the caller's is forwarded, so under such a name the upstream gets only ours.
static bool is_unknown_header(struct span name)
{
    for (size_t i = 0; i < name.len; i++)
        if (!isalnum((unsigned char)name.ptr[i]) && !span_has(SPAN("-_."), name.ptr[i]))
            return false;
    return name.len > 0 && header_id_of(name) == HEADER_UNKNOWN;
}

static bool add_headers(const struct rbac_proxy_settings *settings, struct rbac_proxy_rules *rules,
                        struct error *error)
{
    struct span user = settings->user_header, groups = settings->groups_header, value = rules->value_header;
    if (value.len > 0 && !is_unknown_header(value))
        return fail(error, "--config-file: byHttpHeader needs a header of its own, such as X-Namespace");
    if (!settings->names_caller)
        return true;
    rules->user_header = user;
    rules->groups_header = groups;
    rules->groups_separator = settings->groups_separator;
    return (is_unknown_header(user) && is_unknown_header(groups) && !span_equal_fold(user, groups) &&
            !span_equal_fold(user, value) && !span_equal_fold(groups, value)) ||
           fail(error,
                "--auth-header-fields-enabled: the user and the groups each need a header of their own");
}

static struct route *add_route(struct policy *policy, const char *name, struct route_path *path,
                               struct strings globs)
{
    struct route *route = &policy->routes[policy->route_count++];
    *route = (struct route){.name = name, .paths = path, .globs = globs, .timeout = TIMEOUT};
    route->enabled = route->allows_body = route->allows_query = route->is_transparent = true;
    return route;
}

static void write_for_people(struct buf *out, const struct check *check)
{
    check_write(out, check);
    for (size_t i = 0; i < out->len; i++)
        if (out->data[i] == VALUE_SIGN)
            out->data[i] = '*';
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
        write_for_people(&text, &check);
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
    struct rbac_proxy_rules *rules = arena_alloc(&policy->arena, 1, sizeof *rules);
    if ((rules || fail_memory(error)) &&
        (!settings->config_file ||
         read_config(settings->config_file, &policy->arena, &check, rules, error)) &&
        add_headers(settings, rules, error) && (add_routes(policy, settings, check) || fail_memory(error))) {
        bool needs_rules = rules->static_count + rules->value_parameter.len + rules->value_header.len > 0;
        policy->rbac_proxy = needs_rules || settings->names_caller ? rules : NULL;
        return policy;
    }
    policy_unref(policy);
    return NULL;
}
