#include "gate/views/view.h"

#include "gate/views/envelope.h"
#include "gate/views/families.h"
#include "gate/views/gzip.h"

#include <stdlib.h>

// Input is filtered and compressed this much at a time, which bounds what waits between the two.
#define SLICE (16 * KIB)
// To complete a line or an escape that the last input broke off, this much of the next is added to it at a
// time.
#define TOP_UP 512
// Any run of whole lines is valid Prometheus text, so stopping is not enough to make the output look broken.
#define BROKEN_MARK "\n!kubelet-gate: this body is incomplete"

static const struct envelope_format *const json_formats[VIEW_KIND_COUNT] = {
    [VIEW_REDACTED_PODS] = &redacted_pods_format,   [VIEW_TENANT_PODS] = &tenant_pods_format,
    [VIEW_TENANT_STATS] = &tenant_stats_format,     [VIEW_DEVICES] = &devices_format,
    [VIEW_DEVICE_METRICS] = &device_metrics_format, [VIEW_DEVICE_LIST] = &device_list_format,
};

struct view {
    struct filter filter;
    struct envelope envelope; // reads JSON, if it has a format
    struct families families; // otherwise reads Prometheus text
    struct buf unread;        // the end of the last input, which the reader could not take without more
    struct gzip *gzip;        // made when there is first something to compress, and freed at the end
    struct buf plain;         // output on its way to gzip
};

struct view *view_new(const struct view_options *options)
{
    struct view *view = calloc(1, sizeof *view);
    if (!view)
        return NULL;
    view->filter.options = *options;
    if (options->kind == VIEW_NONE || options->kind >= VIEW_KIND_COUNT)
        filter_fail(&view->filter, "no such view");
    else if (view_types[options->kind].needs_namespace && options->namespace.len == 0)
        filter_fail(&view->filter, "the view needs a namespace");
    else
        view->envelope.format = json_formats[options->kind];
    return view;
}

// Returns how much the reader took.
static size_t read_some(struct view *view, struct span input)
{
    return view->envelope.format ? envelope_read(&view->envelope, &view->filter, input)
                                 : families_read(&view->families, &view->filter, input);
}

// Reads the input where it lies. Only what straddles two inputs is copied.
static void read_all(struct view *view, struct span input)
{
    struct buf *unread = &view->unread;
    while (unread->len > 0 && input.len > 0 && !view->filter.error && !unread->failed) {
        struct span top_up = span_head(input, MAX(TOP_UP, unread->len));
        buf_add(unread, top_up);
        buf_consume(unread, read_some(view, buf_span(unread)));
        input = span_skip(input, top_up.len);
        if (unread->len <= top_up.len) { // what is left all came from this input, so go back to it
            input = (struct span){top_up.ptr + top_up.len - unread->len, input.len + unread->len};
            empty_and_shrink(unread);
        }
    }
    if (input.len > 0 && !view->filter.error && !unread->failed)
        buf_add(unread, span_skip(input, read_some(view, input)));
    if (unread->failed)
        filter_fail(&view->filter, OUT_OF_MEMORY);
}

static void read_end(struct view *view)
{
    if (view->unread.len > 0)
        filter_fail(&view->filter, TRUNCATED);
    if (view->envelope.format)
        envelope_finish(&view->envelope, &view->filter);
}

static bool compress_plain(struct view *view, bool last, struct buf *out)
{
    if (view->plain.len == 0 && !last)
        return true;
    if (!view->gzip)
        view->gzip = gzip_new();
    bool compressed = view->gzip && gzip_write(view->gzip, buf_span(&view->plain), last, out);
    view->plain.len = 0;
    if (last || view->plain.capacity > 4 * SLICE)
        buf_free(&view->plain);
    if (last) {
        gzip_free(view->gzip);
        view->gzip = NULL;
    }
    return compressed;
}

static bool advance(struct view *view, struct span input, bool last, struct buf *out)
{
    struct filter *filter = &view->filter;
    size_t start = out->len;
    filter->out = filter->options.gzip ? &view->plain : out;
    read_all(view, input);
    if (last)
        read_end(view);

    if (filter->out->failed || (filter->options.gzip && !filter->error && !compress_plain(view, last, out)))
        filter_fail(filter, OUT_OF_MEMORY);
    if (filter->error) {
        out->len = start;
        buf_add(out, SPAN(BROKEN_MARK));
    }
    return !filter->error;
}

bool view_feed(struct view *view, struct span input, struct buf *out)
{
    do {
        if (!advance(view, span_head(input, SLICE), false, out))
            return false;
        input = span_skip(input, SLICE);
    } while (input.len > 0);
    return true;
}

bool view_finish(struct view *view, struct buf *out)
{
    return advance(view, SPAN(""), true, out);
}

const char *view_error(const struct view *view)
{
    return view->filter.error ? view->filter.error : "";
}

size_t view_memory(const struct view *view)
{
    return sizeof *view + envelope_memory(&view->envelope) + families_memory(&view->families) +
           view->unread.capacity + gzip_memory(view->gzip) + view->plain.capacity;
}

void view_free(struct view *view)
{
    if (!view)
        return;
    envelope_free(&view->envelope);
    families_free(&view->families);
    gzip_free(view->gzip);
    buf_free(&view->unread);
    buf_free(&view->plain);
    free(view);
}
