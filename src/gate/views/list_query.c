#include "gate/views/list_query.h"

#include "lib/base/percent.h"

struct span query_find(struct span query, const char *name)
{
    for (struct span rest = span_skip(query, 1); rest.len > 0;) {
        struct span value = span_cut(&rest, '&');
        if (span_is(span_cut(&value, '='), name))
            return value;
    }
    return (struct span){NULL, 0};
}

bool query_decode(struct span query, const char *name, struct buf *out, struct error *error)
{
    for (struct span rest = query_find(query, name); rest.len > 0;) {
        bool space_follows = span_has(rest, '+');
        if (!percent_decode(out, span_cut(&rest, '+')))
            return fail(error, "%s has a bad percent escape", name);
        buf_add_text(out, space_follows ? " " : "");
    }
    return !out->failed || fail_memory(error);
}

// The first of the accepted types that can be served decides. NULL stands for a plain list.
static const char *table_version(struct span accept)
{
    while (accept.len > 0) {
        struct span parameters = span_cut(&accept, ','), as = SPAN(""), group = as, version = as;
        struct span type = span_trim(span_cut(&parameters, ';'));
        while (parameters.len > 0) {
            struct span value = span_trim(span_cut(&parameters, ';')), name = span_cut(&value, '=');
            as = span_is(name, "as") ? value : as;
            group = span_is(name, "g") ? value : group;
            version = span_is(name, "v") ? value : version;
        }
        if (!span_is(type, "application/json") && !span_is(type, "*/*"))
            continue;
        if (as.len == 0)
            break;
        if (span_is(as, "Table") && span_is(group, "meta.k8s.io") &&
            (span_is(version, "v1") || span_is(version, "v1beta1")))
            return span_is(version, "v1") ? "v1" : "v1beta1";
    }
    return NULL;
}

bool query_asks_to_watch(struct span query)
{
    struct span watch = query_find(query, "watch");
    return watch.ptr && !span_is(watch, "0") && !span_equal_fold(watch, SPAN("false"));
}

bool list_query_read_form(struct list_form *form, const char *resource, struct span query, struct span accept,
                          struct error *error)
{
    struct span object = query_find(query, "includeObject");
    if (resource && query_asks_to_watch(query))
        return fail(error, "%s can be listed, but not watched", resource);
    *form = (struct list_form){.table_version = table_version(accept)};
    if (span_is(object, "Object"))
        form->row_object = ROW_OBJECT;
    else if (span_is(object, "None"))
        form->row_object = ROW_NONE;
    else if (object.len > 0 && !span_is(object, "Metadata"))
        return fail(error, "includeObject must be None, Metadata or Object");
    return true;
}

bool field_selector_has_more(struct span *selector)
{
    while (span_starts_with(*selector, SPAN(",")))
        *selector = span_skip(*selector, 1);
    return selector->len > 0;
}

bool field_term_take(struct span *selector, struct field_term *term, struct error *error)
{
    size_t len = 0;
    while (len < selector->len && selector->ptr[len] != ',')
        len += selector->ptr[len] == '\\' ? 2 : 1;
    struct span value = span_head(*selector, len);
    *selector = span_skip(*selector, len);
    if (!span_has(value, '='))
        return fail(error, "each part of a field selector needs =, == or !=");
    term->field = span_cut(&value, '=');
    term->is_equal = !span_ends_with(term->field, SPAN("!"));
    term->field.len -= !term->is_equal;
    term->value = span_skip(value, term->is_equal && span_starts_with(value, SPAN("=")));
    return true;
}
