#include "gate/views/device_list.h"

#include "gate/views/devices.h"
#include "lib/base/percent.h"

#include <ctype.h>
#include <inttypes.h>

#define LARGEST_COUNT INT32_MAX // so that the product of two cannot overflow

// Whether it needs no escape in a URL, a selector or JSON.
static bool is_plain(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((unsigned char)text.ptr[i]) && !span_has(SPAN("-_."), text.ptr[i]))
            return false;
    return true;
}

// The first parameter of this name, still encoded. Its `ptr` is NULL if there is none.
static struct span find_parameter(struct span query, const char *name)
{
    for (struct span rest = span_skip(query, 1); rest.len > 0;) {
        struct span value = span_cut(&rest, '&');
        if (span_is(span_cut(&value, '='), name))
            return value;
    }
    return (struct span){NULL, 0};
}

static bool decode_parameter(struct span query, const char *name, struct buf *out, struct error *error)
{
    for (struct span rest = find_parameter(query, name); rest.len > 0;) {
        bool space_follows = span_has(rest, '+');
        if (!percent_decode(out, span_cut(&rest, '+')))
            return fail(error, "%s has a bad percent escape", name);
        buf_add_text(out, space_follows ? " " : "");
    }
    return !out->failed || fail_memory(error);
}

// Adds nothing for an empty value.
static void add_parameter(struct buf *query, const char *name, struct span value)
{
    if (value.len == 0)
        return;
    buf_printf(query, "&%s=", name);
    percent_encode(query, value);
}

static bool select_health(struct device_listing *listing, struct span value, bool is_equal,
                          struct error *error)
{
    for (unsigned health = 0; health < HEALTH_COUNT; health++) {
        if (span_is(value, health_names[health])) {
            listing->hidden_healths |= is_equal ? ~(1U << health) : 1U << health;
            return true;
        }
    }
    return fail(error, "a device's health is Healthy, Unhealthy, Unknown or Unreported");
}

// Terms about the node go to `for_pods`, since the API server can select by that.
static bool read_field_selector(struct device_listing *listing, struct span selector, struct buf *for_pods,
                                struct error *error)
{
    while (selector.len > 0) {
        struct span value = span_cut(&selector, ',');
        if (value.len == 0)
            continue;
        if (!span_has(value, '='))
            return fail(error, "each part of a field selector needs =, == or !=");
        struct span field = span_cut(&value, '=');
        bool is_equal = !span_ends_with(field, SPAN("!"));
        field.len -= !is_equal;
        value = span_skip(value, is_equal && span_starts_with(value, SPAN("=")));

        if (span_is(field, "health") || span_is(field, "status.health")) {
            if (!select_health(listing, value, is_equal, error))
                return false;
        } else if (!span_is(field, "node") && !span_is(field, "spec.nodeName")) {
            return fail(error, "devices can be selected only by the fields health and node");
        } else if (!is_plain(value)) {
            return fail(error, "the field selector's node is not a valid name");
        } else {
            buf_printf(for_pods, "%sspec.nodeName%s%.*s", for_pods->len > 0 ? "," : "",
                       is_equal ? "=" : "!=", SPAN_ARG(value));
        }
    }
    return !for_pods->failed || fail_memory(error);
}

static bool read_paging(struct device_listing *listing, struct span query, struct span *version,
                        struct error *error)
{
    struct span limit = find_parameter(query, "limit"), token = find_parameter(query, "continue");
    if (limit.len > 0 && !span_to_uint(limit, INT64_MAX, &listing->limit))
        return fail(error, "limit must be a whole number");
    listing->page_size = listing->limit = MIN(listing->limit, LARGEST_COUNT);
    if (token.len == 0)
        return true;

    uint64_t size = 0;
    bool valid = is_plain(token) && span_to_uint(span_cut(&token, '.'), INT64_MAX, &listing->skip) &&
                 span_to_uint(span_cut(&token, '.'), LARGEST_COUNT, &size) && size > 0;
    *version = span_cut(&token, '.');
    listing->pods_continue = token;
    listing->page_size = MIN(size, listing->limit);
    return (valid && (version->len > 0) != (token.len > 0)) ||
           fail(error, "the continue token is not one that a list of devices gave");
}

static bool read_row_object(struct device_listing *listing, struct span value, struct error *error)
{
    if (span_is(value, "Object"))
        listing->row_object = ROW_OBJECT;
    else if (span_is(value, "None"))
        listing->row_object = ROW_NONE;
    else if (value.len > 0 && !span_is(value, "Metadata"))
        return fail(error, "includeObject must be None, Metadata or Object");
    return true;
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

bool device_listing_read(struct device_listing *listing, struct span query, struct span accept,
                         struct buf *pods_query, struct error *error)
{
    *listing = (struct device_listing){.table_version = table_version(accept)};
    struct span watch = find_parameter(query, "watch"), version = SPAN("");
    if (watch.ptr && !span_is(watch, "0") && !span_equal_fold(watch, SPAN("false")))
        return fail(error, "devices can be listed, but not watched");

    AUTO_BUF struct buf labels = {0}, fields = {0}, fields_of_pods = {0};
    if (!decode_parameter(query, "labelSelector", &labels, error) ||
        !decode_parameter(query, "fieldSelector", &fields, error) ||
        !read_field_selector(listing, buf_span(&fields), &fields_of_pods, error) ||
        !read_paging(listing, query, &version, error) ||
        !read_row_object(listing, find_parameter(query, "includeObject"), error))
        return false;

    buf_printf(pods_query, "?limit=%" PRIu64, listing->page_size); // the API server, too, takes 0 for none
    add_parameter(pods_query, "labelSelector", buf_span(&labels));
    add_parameter(pods_query, "fieldSelector", buf_span(&fields_of_pods));
    add_parameter(pods_query, "continue", listing->pods_continue);
    add_parameter(pods_query, "resourceVersion", version);
    add_parameter(pods_query, "resourceVersionMatch", version.len > 0 ? SPAN("Exact") : SPAN(""));
    return !pods_query->failed || fail_memory(error);
}

bool device_listing_continue(const struct device_listing *listing, uint64_t matched, struct span version,
                             struct span pods_continue, struct buf *token)
{
    uint64_t limit = listing->limit, skip = listing->skip, size = listing->page_size;
    if (limit > 0 && matched > skip + limit) {
        // The same page again.
        skip += limit;
        pods_continue = listing->pods_continue;
    } else if (pods_continue.len > 0) {
        // The next page, with about as many pods as have `limit` devices, so that few pages are read twice.
        skip -= MIN(skip, matched);
        size = MAX(matched > size ? size * limit / matched : limit, 1);
    } else {
        return true;
    }
    if (pods_continue.len > 0)
        version = SPAN("");
    buf_printf(token, "%" PRIu64 ".%" PRIu64 ".%.*s.%.*s", skip, size, SPAN_ARG(version),
               SPAN_ARG(pods_continue));
    return version.len + pods_continue.len > 0 && is_plain(version) && !span_has(version, '.') &&
           is_plain(pods_continue);
}
