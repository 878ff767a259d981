#include "gate/views/device_list.h"

#include "gate/views/devices.h"
#include "lib/base/percent.h"

#include <ctype.h>
#include <inttypes.h>

#define NAME_SELECTOR_LIMIT KIB // it is read again for each device
#define LONGEST_WATCH_SECONDS 3600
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

// A device's name is its pod's, a dash and a number. Any other name leads to a pod that does not exist.
static struct span pod_in(struct span device)
{
    const char *dash = device.len > 0 ? memrchr(device.ptr, '-', device.len) : NULL;
    return dash ? span_head(device, (size_t)(dash - device.ptr)) : SPAN("");
}

static void add_term(struct buf *selector, const char *field, bool is_equal, struct span value)
{
    buf_printf(selector, "%s%s%s%.*s", selector->len > 0 ? "," : "", field,
               is_equal ? "=" : "!=", SPAN_ARG(value));
}

// What the API server can select by goes to `for_pods`.
static bool read_field_term(struct device_listing *listing, const struct field_term *term, struct span query,
                            struct buf *for_pods, struct error *error)
{
    bool is_node = span_is(term->field, "node") || span_is(term->field, "spec.nodeName");
    bool is_name = span_is(term->field, "metadata.name");
    if (span_is(term->field, "health") || span_is(term->field, "status.health"))
        return select_health(listing, term->value, term->is_equal, error);
    if (!is_node && !is_name && !span_is(term->field, "metadata.namespace"))
        return fail(
            error,
            "devices can be selected only by the fields metadata.name, metadata.namespace, health and node");
    if (!is_plain(term->value))
        return fail(error, "the field selector's %.*s is not a valid name", SPAN_ARG(term->field));
    if (!is_name) {
        add_term(for_pods, is_node ? "spec.nodeName" : "metadata.namespace", term->is_equal, term->value);
        return true;
    }
    if (term->is_equal)
        add_term(for_pods, "metadata.name", true, pod_in(term->value));
    listing->name_selector = query_find(query, "fieldSelector");
    return listing->name_selector.len <= NAME_SELECTOR_LIMIT ||
           fail(error, "a field selector with metadata.name may have 1 KiB");
}

static bool add_selectors(struct device_listing *listing, struct span query, struct buf *pods_query,
                          struct error *error)
{
    AUTO_BUF struct buf labels = {0}, fields = {0}, fields_of_pods = {0};
    if (!query_decode(query, "labelSelector", &labels, error) ||
        !query_decode(query, "fieldSelector", &fields, error))
        return false;
    struct field_term term;
    for (struct span rest = buf_span(&fields); field_selector_has_more(&rest);)
        if (!field_term_take(&rest, &term, error) ||
            !read_field_term(listing, &term, query, &fields_of_pods, error))
            return false;
    add_parameter(pods_query, "labelSelector", buf_span(&labels));
    add_parameter(pods_query, "fieldSelector", buf_span(&fields_of_pods));
    return (!fields_of_pods.failed && !pods_query->failed) || fail_memory(error);
}

bool device_listing_has_name(const struct device_listing *listing, struct span name, bool *failed)
{
    AUTO_BUF struct buf selector = {0};
    struct field_term term;
    struct error error;
    bool matches = listing->name.len == 0 || span_equal(name, listing->name);
    *failed = !percent_decode(&selector, listing->name_selector) || selector.failed;
    for (struct span rest = buf_span(&selector);
         field_selector_has_more(&rest) && field_term_take(&rest, &term, &error);)
        matches &= !span_is(term.field, "metadata.name") || span_equal(term.value, name) == term.is_equal;
    return matches && !*failed;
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
    if (!list_query_read_form(&listing->form, "devices", query, accept, error) ||
        !read_paging(listing, query, &version, error))
        return false;
    buf_printf(pods_query, "?limit=%" PRIu64, listing->page_size); // the API server, too, takes 0 for none
    if (!add_selectors(listing, query, pods_query, error))
        return false;
    add_parameter(pods_query, "continue", listing->pods_continue);
    add_parameter(pods_query, "resourceVersion", version);
    add_parameter(pods_query, "resourceVersionMatch", version.len > 0 ? SPAN("Exact") : SPAN(""));
    return !pods_query->failed || fail_memory(error);
}

bool device_listing_read_watch(struct device_listing *listing, struct span query, struct span accept,
                               struct buf *pods_query, struct error *error)
{
    struct span seconds = query_find(query, "timeoutSeconds");
    *listing = (struct device_listing){.watch_from = query_find(query, "resourceVersion")};
    if (!is_plain(listing->watch_from))
        return fail(error, "resourceVersion is not one that a list of devices gave");
    if (seconds.len > 0 && !span_to_uint(seconds, INT64_MAX, &listing->watch_seconds))
        return fail(error, "timeoutSeconds must be a whole number");
    // Clients then fall back to a list and a watch.
    if (query_find(query, "sendInitialEvents").ptr)
        return fail(error, "sendInitialEvents is not supported; list the devices first");
    if (listing->watch_seconds == 0 || listing->watch_seconds > LONGEST_WATCH_SECONDS)
        listing->watch_seconds = LONGEST_WATCH_SECONDS;
    buf_add_text(pods_query, "?limit=0");
    return list_query_read_form(&listing->form, NULL, query, accept, error) &&
           add_selectors(listing, query, pods_query, error);
}

bool device_listing_read_get(struct device_listing *listing, struct span name, struct span query,
                             struct span accept, struct buf *pods_query, struct error *error)
{
    *listing = (struct device_listing){.name = name};
    if (!is_plain(name))
        return fail(error, "that is not the name of a device");
    buf_printf(pods_query, "?fieldSelector=metadata.name%%3D%.*s", SPAN_ARG(pod_in(name)));
    return list_query_read_form(&listing->form, "single devices", query, accept, error) &&
           (!pods_query->failed || fail_memory(error));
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
