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
    for (struct field_term term; field_selector_has_more(&selector);) {
        if (!field_term_take(&selector, &term, error))
            return false;
        struct span field = term.field, value = term.value;
        bool is_equal = term.is_equal;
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
    struct span limit = query_find(query, "limit"), token = query_find(query, "continue");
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

bool device_listing_read(struct device_listing *listing, struct span query, struct span accept,
                         struct buf *pods_query, struct error *error)
{
    *listing = (struct device_listing){0};
    struct span version = SPAN("");
    if (!list_query_read_form(&listing->form, "devices", query, accept, error))
        return false;

    AUTO_BUF struct buf labels = {0}, fields = {0}, fields_of_pods = {0};
    if (!query_decode(query, "labelSelector", &labels, error) ||
        !query_decode(query, "fieldSelector", &fields, error) ||
        !read_field_selector(listing, buf_span(&fields), &fields_of_pods, error) ||
        !read_paging(listing, query, &version, error))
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
