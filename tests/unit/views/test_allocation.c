// What views allocate, and what happens when that fails. The linker sends our allocations here, zlib's among
// them, but not cJSON's.
#include "gate/views/devices.h"
#include "harness.h"

#include <malloc.h>

static long countdown = -1; // allocations left before the one that fails
static size_t largest_request;

static bool may_allocate(size_t size)
{
    largest_request = MAX(largest_request, size);
    return countdown < 0 || countdown-- > 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size),
    *__real_realloc(void *old, size_t size);
void *__wrap_malloc(size_t size), *__wrap_calloc(size_t count, size_t size),
    *__wrap_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size)
{
    return may_allocate(size) ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate(count * size) ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *old, size_t size)
{
    return may_allocate(size) ? __real_realloc(old, size) : NULL;
}
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier)

static void write_body(struct buf *out, enum view_kind kind, size_t items)
{
    static const char item[] =
        "{'metadata':{'namespace':'a','name':'\\u0070'},'podRef':{'namespace':'a'},'spec':{'nodeName':'n','resourceClaims':"
        "[{'name':'g','resourceClaimName':'n'}],'containers':[{'resources':{'claims':[{'name':'g'}]}}]}}";
    if (kind == VIEW_TENANT_METRICS) {
        for (size_t i = 0; i < items; i++)
            buf_printf(out, "n%0300zu{} 1\n# TYPE m gauge\nm{namespace=\"a\",pod=\"p\"} 1\n", i);
        return;
    }
    add_unquoted(out, kind == VIEW_TENANT_STATS ? "{'node':{},'pods':[" : "{'kind':'PodList','items':[");
    for (size_t i = 0; i < items; i++) {
        add_unquoted(out, item);
        buf_add_text(out, i + 1 < items ? "," : "]}");
    }
}

START_TEST(any_failed_allocation_fails_the_view)
{
    AUTO_BUF struct buf body = {0};
    struct view_options options = options_for((enum view_kind)(_i / 2), "a");
    options.gzip = _i % 2;
    write_body(&body, options.kind, 10);
    for (long spared = 0;; spared++) {
        AUTO_BUF struct buf out = {0};
        countdown = spared;
        const char *error = run_view(options, buf_span(&body), 500, &out);
        bool injected = countdown < 0;
        countdown = -1;
        ck_assert_pstr_eq(error, injected ? "out of memory" : NULL);
        if (!injected) {
            ck_assert_int_gt(spared, 3);
            break;
        }
    }
}

START_TEST(no_buffer_grows_with_the_body)
{
    AUTO_BUF struct buf body = {0}, out = {0};
    struct view_options options = options_for((enum view_kind)(_i / 2), "a");
    options.gzip = _i % 2;
    write_body(&body, options.kind, 10000);
    ck_assert(body.len > MIB && buf_reserve(&out, 4 * body.len));
    largest_request = 0;
    ck_assert_pstr_eq(run_view(options, buf_span(&body), body.len, &out), NULL);
    ck_assert_uint_lt(largest_request, 100 * KIB);
}

static size_t heap_in_use(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

// Each is a place in a pod, and what a tenant can fill it with: 1 MB of it follows.
static const struct {
    const char *before, *fill, *after;
} huge_parts[] = {
    {"'annotations':{'keep.io/a':'", "\\u003c", "'}}"},
    {"'labels':{", "'a':'b',", "'z':''}}"},
    {"'managedFields':[{'", "\xff", "':{}}]}"},
    {"'uid':'u'},'spec':{'containers':[{'image':'", "x", "'}]}"},
    {"'uid':'u'},'spec':{'containers':[", "{'name':'c','resources':{'limits':{'a.b/c':'1'}}},", "{}]}"},
    {"'uid':'u'},'volume':[", "{'inodes':1,'name':'v'},", "{}]"},
};

static void write_huge_body(struct buf *out, enum view_kind kind, size_t part)
{
    AUTO_BUF struct buf fill = {0};
    add_unquoted(&fill, kind == VIEW_TENANT_METRICS ? "x" : huge_parts[part].fill);
    if (kind == VIEW_TENANT_METRICS) {
        add_unquoted(out, "m{image='");
    } else {
        add_unquoted(out, kind == VIEW_TENANT_STATS ? "{'node':{},'pods':[{'podRef':"
                                                    : "{'kind':'PodList','items':[{'metadata':");
        add_unquoted(out, "{'name':'huge','namespace':'a',");
        add_unquoted(out, huge_parts[part].before);
    }
    add_repeated(out, buf_string(&fill), MIB / fill.len);
    add_unquoted(out, kind == VIEW_TENANT_METRICS ? "',namespace='a',pod='p'} 1\n" : huge_parts[part].after);
    buf_add_text(out, kind == VIEW_TENANT_METRICS ? "" : "}]}");
}

// Feeds the body and checks view.h's promises after each piece. Returns the most that the view held.
static size_t most_held(struct view_options options, struct span body)
{
    const size_t piece = 16 * KIB, framing = 256, allocator_slack = 8 * KIB;
    size_t growth = options.kind >= VIEW_DEVICES ? DEVICE_GROWTH_LIMIT : 3;
    AUTO_BUF struct buf out = {0};
    ck_assert(buf_reserve(&out, 2 * MIB));
    size_t before = heap_in_use(), most = 0;
    struct view *view = view_new(&options);
    for (; body.len > 0; body = span_skip(body, piece), out.len = 0) {
        size_t held = view_memory(view);
        if (!view_feed(view, span_head(body, piece), &out))
            ck_abort_msg("%s", view_error(view));
        if (out.len > growth * (piece + held) + framing)
            ck_abort_msg("wrote %zu bytes, having held %zu", out.len, held);
        size_t allocated = heap_in_use() - before;
        if (allocated > view_memory(view) + allocator_slack ||
            view_memory(view) > allocated + allocator_slack)
            ck_abort_msg("says that it holds %zu bytes, and holds %zu", view_memory(view), allocated);
        most = MAX(most, view_memory(view));
    }
    ck_assert(view_finish(view, &out));
    ck_assert_uint_lt(view_memory(view), 8 * KIB);
    view_free(view);
    return most;
}

START_TEST(a_huge_pod_makes_no_view_large_and_view_memory_is_true)
{
    enum view_kind kind = (enum view_kind)_i;
    bool is_text = kind == VIEW_TENANT_METRICS, converts = kind >= VIEW_DEVICES;
    size_t of_a_line = is_text ? 160 * KIB : 0, of_devices = converts ? 384 * KIB : 0, of_gzip = 180 * KIB;
    for (size_t part = 0; part < (is_text ? 1 : COUNT_OF(huge_parts)); part++) {
        AUTO_BUF struct buf body = {0};
        write_huge_body(&body, kind, part);
        ck_assert_uint_lt(most_held(options_for(kind, "b"), buf_span(&body)), 4 * KIB + of_a_line);
        struct view_options with_the_pod = options_for(kind, view_types[kind].needs_namespace ? "a" : "");
        ck_assert_uint_lt(most_held(with_the_pod, buf_span(&body)), 4 * KIB + of_a_line + of_devices);
        with_the_pod.gzip = true;
        ck_assert_uint_lt(most_held(with_the_pod, buf_span(&body)), of_gzip + of_a_line + of_devices);
    }
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_huge_pod_makes_no_view_large_and_view_memory_is_true, VIEW_NONE + 1,
                        VIEW_KIND_COUNT);
    // Each kind twice: without and with gzip.
    tcase_add_loop_test(tests, any_failed_allocation_fails_the_view, 2 * (VIEW_NONE + 1),
                        2 * VIEW_KIND_COUNT);
    tcase_add_loop_test(tests, no_buffer_grows_with_the_body, 2 * (VIEW_NONE + 1), 2 * VIEW_KIND_COUNT);
}
