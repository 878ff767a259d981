#include "lib/policy/load_check.h"

#include <ctype.h>

#define FIELD_SIZE_LIMIT 253

bool load_keys(const struct node *map, const char *allowed, struct error *error)
{
    if (!node_check_keys(map, allowed, error))
        return false;
    for (size_t i = 0; i < map->count; i += 2)
        if (map->items[i + 1]->kind == NODE_NULL)
            return node_fail(map->items[i], error, "%s has no value; give it one, or remove it",
                             map->items[i]->text);
    return true;
}

static size_t paths_capturing(const struct route *route, struct span name)
{
    size_t count = 0;
    for (size_t i = 0; i < route->path_count; i++) {
        const struct part *part = pattern_find(&route->paths[i].pattern, name);
        count += part && part->kind != PART_REST;
    }
    return count;
}

static bool read_short_form(const struct node *node, const struct route *route, struct check *check,
                            struct error *error)
{
    struct span rest = span_trim(span_of(node->text));
    check->verb = span_cut(&rest, ' ');
    rest = span_trim(rest);
    if (span_starts_with(rest, SPAN("/"))) {
        check->url = rest;
        return true;
    }

    check->subresource = rest;
    check->group = span_cut(&check->subresource, '/');
    check->resource = span_cut(&check->group, '.');
    check->version = SPAN("v1");
    bool whole = !span_ends_with(rest, SPAN("/")) && !span_ends_with(rest, SPAN(".")) &&
                 !span_contains(rest, SPAN("./"));
    if (whole && span_is(check->resource, "nodes")) {
        check->name = SPAN("{node}");
    } else if (whole && span_is(check->resource, "pods")) {
        check->namespace = SPAN("{namespace}");
        check->name = paths_capturing(route, SPAN("pod")) > 0 ? SPAN("{pod}") : SPAN("");
    } else {
        return node_fail(
            node, error,
            "\"%s\" is not a check; write VERB nodes[.GROUP][/SUBRESOURCE], the same with pods, or "
            "VERB /URL, or use the long form",
            node->text);
    }
    return true;
}

static bool read_long_form(const struct node *node, struct check *check, struct error *error)
{
    const struct {
        const char *key;
        struct span *field;
    } fields[] = {
        {"verb", &check->verb},
        {"group", &check->group},
        {"version", &check->version},
        {"resource", &check->resource},
        {"subresource", &check->subresource},
        {"namespace", &check->namespace},
        {"name", &check->name},
        {"nonResourceURL", &check->url},
    };
    if (!load_keys(node, "verb, group, version, resource, subresource, namespace, name, nonResourceURL",
                   error))
        return false;
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *text = NULL;
        if (!node_get_string(node, fields[i].key, &text, error))
            return false;
        *fields[i].field = span_of(text);
        total += fields[i].field->len;
    }
    if (check->url.len > 0 ? total != check->verb.len + check->url.len : check->resource.len == 0)
        return node_fail(node, error, "a check has either a resource, or a nonResourceURL and a verb alone");
    return true;
}

static bool validate_text(const struct node *node, struct span text, const char *punctuation,
                          struct error *error)
{
    if (text.len > FIELD_SIZE_LIMIT)
        return node_fail(node, error, "a check's fields may have at most %d bytes", FIELD_SIZE_LIMIT);
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((unsigned char)text.ptr[i]) && !strchr(punctuation, text.ptr[i]))
            return node_fail(node, error, "\"%.*s\" may hold only letters, digits and %s", SPAN_ARG(text),
                             punctuation);
    return true;
}

static bool validate_name(const struct node *node, const struct route *route, struct span text,
                          struct error *error)
{
    if (!span_starts_with(text, SPAN("{")) || !span_ends_with(text, SPAN("}")))
        return validate_text(node, text, "-._:@", error);
    struct span capture = span_head(span_skip(text, 1), text.len - 2);
    return span_is(capture, "node") || paths_capturing(route, capture) == route->path_count ||
           node_fail(node, error, "this check needs %.*s in every path of the route", SPAN_ARG(text));
}

static bool validate_url(const struct node *node, struct span url, struct error *error)
{
    if (url.len == 0 || span_is(url, "{requestPath}"))
        return true;
    return url.ptr[0] == '/'
               ? validate_text(node, url, "-._~/", error)
               : node_fail(node, error, "nonResourceURL must start with /, or be \"{requestPath}\"");
}

bool load_check(const struct node *node, const struct route *route, struct check *check, struct error *error)
{
    if (!(node->kind == NODE_SCALAR ? read_short_form(node, route, check, error)
                                    : read_long_form(node, check, error)))
        return false;
    if (!is_dns_label(check->verb))
        return node_fail(node, error, "a check needs a lower-case verb, such as get");
    const struct span fixed[] = {check->group, check->version, check->resource, check->subresource};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (!validate_text(node, fixed[i], "-._", error))
            return false;
    if (!validate_name(node, route, check->namespace, error) ||
        !validate_name(node, route, check->name, error) || !validate_url(node, check->url, error))
        return false;

    if (span_is(check->resource, "nodes") && check->namespace.len > 0)
        return node_fail(node, error,
                         "a nodes check takes no namespace: that namespace's * Role would pass it");
    if (span_is(check->resource, "nodes") && span_is(check->name, "{node}"))
        check->scope = SCOPE_NODE;
    if (span_is(check->resource, "pods"))
        check->scope = SCOPE_POD;
    return true;
}
