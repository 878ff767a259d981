// Input: the query of a request to list devices, and after a line break its Accept header.
#include "fuzz.h"
#include "gate/views/device_list.h"

#include <ctype.h>

// Whatever the caller wrote, the API server gets only these parameters, once each, and nothing unescaped.
static void require_only_known_parameters(struct span query)
{
    static const char *const in_order[] = {"limit",    "labelSelector",   "fieldSelector",
                                           "continue", "resourceVersion", "resourceVersionMatch"};
    size_t next = 0;
    REQUIRE(span_starts_with(query, SPAN("?limit=")));
    for (struct span rest = span_skip(query, 1); rest.len > 0; next++) {
        struct span value = span_cut(&rest, '&'), name = span_cut(&value, '=');
        while (next < COUNT_OF(in_order) && !span_is(name, in_order[next]))
            next++;
        REQUIRE(next < COUNT_OF(in_order));
        for (size_t i = 0; i < value.len; i++)
            REQUIRE(isalnum((unsigned char)value.ptr[i]) || span_has(SPAN("-._~%"), value.ptr[i]));
    }
}

// A token that the gate gives out must be taken back.
static void require_next_page_readable(const struct device_listing *listing, uint64_t matched)
{
    AUTO_BUF struct buf token = {0}, query = {0}, pods_query = {0};
    struct device_listing next;
    struct error error;
    REQUIRE(device_listing_continue(listing, matched, SPAN("7"), SPAN("more"), &token));
    buf_printf(&query, "?limit=1&continue=%s", buf_string(&token));
    REQUIRE(listing->limit == 0 ||
            device_listing_read(&next, buf_span(&query), SPAN(""), &pods_query, &error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span accept = {(const char *)data, size}, query = span_cut(&accept, '\n');
    AUTO_BUF struct buf pods_query = {0};
    struct device_listing listing;
    struct error error = {0};
    if (!device_listing_read(&listing, query, accept, &pods_query, &error)) {
        REQUIRE(error.text[0]);
        return 0;
    }
    require_only_known_parameters(buf_span(&pods_query));
    require_next_page_readable(&listing, size);
    return 0;
}
