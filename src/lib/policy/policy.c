#include "lib/policy/policy.h"

#include <stdlib.h>

static const char *const method_names[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"};

struct span policy_default_text(void)
{
    static const unsigned char text[] = {
#include "lib/default_policy.inc"
    };
    return (struct span){(const char *)text, sizeof text};
}

const struct route *policy_find_route(const struct policy *policy, struct span name)
{
    for (size_t i = 0; i < policy->route_count; i++)
        if (span_is(name, policy->routes[i].name))
            return &policy->routes[i];
    return NULL;
}

bool policy_keep_routes(struct policy *policy, const struct strings *names, struct error *error)
{
    AUTO_BUF struct buf known = {0};
    for (size_t i = 0; i < policy->route_count; i++) {
        policy->routes[i].enabled = strings_have(names, span_of(policy->routes[i].name));
        buf_printf(&known, "%s%s", i > 0 ? ", " : "", policy->routes[i].name);
    }
    for (size_t i = 0; i < names->count; i++)
        if (!policy_find_route(policy, span_of(names->items[i])))
            return fail(error, "there is no route \"%s\"; the routes are: %s", names->items[i],
                        buf_string(&known));
    return true;
}

struct policy *policy_ref(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_unref(struct policy *policy)
{
    if (!policy || --policy->references > 0)
        return;
    arena_free(&policy->arena);
    free(policy);
}

unsigned method_bit(struct span method)
{
    for (size_t i = 0; i < COUNT_OF(method_names); i++)
        if (span_is(method, method_names[i]))
            return 1U << i;
    return 0;
}

void methods_write(struct buf *out, unsigned methods)
{
    for (size_t i = 0; i < COUNT_OF(method_names); i++)
        if (methods & (1U << i))
            buf_printf(out, "%s%s", methods & ((1U << i) - 1) ? ", " : "", method_names[i]);
}

void check_write(struct buf *out, const struct check *check)
{
    buf_printf(out, "%.*s %.*s%.*s", SPAN_ARG(check->verb), SPAN_ARG(check->url), SPAN_ARG(check->resource));
    if (check->group.len > 0)
        buf_printf(out, ".%.*s", SPAN_ARG(check->group));
    if (check->subresource.len > 0)
        buf_printf(out, "/%.*s", SPAN_ARG(check->subresource));
}

bool check_is_nodes_proxy(const struct check *check)
{
    return check->group.len == 0 && span_is(check->resource, "nodes") && span_is(check->subresource, "proxy");
}

struct check route_upstream_right(const struct route *route, struct span method)
{
    struct check right = route->upstream_right;
    // The kubelet takes its verb from the method, so a WebSocket exec needs get.
    if (right.scope == SCOPE_NODE && span_is(method, "GET"))
        right.verb = SPAN("get");
    return right;
}
