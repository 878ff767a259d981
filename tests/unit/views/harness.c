#include "harness.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

static const size_t splits[] = {1, 7, 300, 100000};
static unsigned short random_state[3];

struct view_options options_for(enum view_kind kind, const char *namespace)
{
    static const char *prefixes[] = {"keep.io/", "kubectl."};
    return (struct view_options){
        .kind = kind, .namespace = span_of(namespace), .annotation_prefixes = {prefixes, COUNT_OF(prefixes)}};
}

void add_unquoted(struct buf *out, const char *text)
{
    for (; *text; text++)
        buf_add_char(out, *text == '\'' ? '"' : *text);
}

void random_seed(int seed)
{
    random_state[0] = random_state[1] = random_state[2] = (unsigned short)seed;
}

size_t random_below(size_t limit)
{
    return (size_t)(erand48(random_state) * (double)limit);
}

const char *run_view(struct view_options options, struct span input, size_t longest, struct buf *out)
{
    struct view *view = view_new(&options);
    if (!view)
        return "out of memory";
    bool ok = true;
    while (ok && input.len > 0) {
        struct span piece = span_head(input, random_below(longest + 1));
        ok = view_feed(view, piece, out);
        input = span_skip(input, piece.len);
    }
    const char *error = ok && view_finish(view, out) ? NULL : view_error(view);
    view_free(view);
    return error;
}

static void assert_gzip_of(struct span packed, struct span expected)
{
    AUTO_BUF struct buf plain = {0};
    ck_assert(buf_reserve(&plain, expected.len + 1));
    z_stream stream = {.next_in = (const Bytef *)packed.ptr,
                       .avail_in = (uInt)packed.len,
                       .next_out = (Bytef *)plain.data,
                       .avail_out = (uInt)expected.len + 1};
    ck_assert_int_eq(inflateInit2(&stream, 16 + MAX_WBITS), Z_OK);
    ck_assert_int_eq(inflate(&stream, Z_FINISH), Z_STREAM_END);
    ck_assert_uint_eq(stream.avail_in, 0);
    ck_assert(span_equal((struct span){plain.data, stream.total_out}, expected));
    inflateEnd(&stream);
}

void run_view_every_way(struct view_options options, struct span input, struct buf *out)
{
    const char *error = run_view(options, input, 4 * input.len, out);
    ck_assert_msg(!error, "%s: %.*s", error, SPAN_ARG(span_head(input, 2000)));
    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        AUTO_BUF struct buf again = {0};
        ck_assert_pstr_eq(run_view(options, input, splits[i], &again), NULL);
        ck_assert(span_equal(buf_span(&again), buf_span(out)));
    }
    AUTO_BUF struct buf packed = {0};
    options.gzip = true;
    ck_assert_pstr_eq(run_view(options, input, PICK(splits), &packed), NULL);
    assert_gzip_of(buf_span(&packed), buf_span(out));
}

void assert_view(struct view_options options, const char *input, const char *expected)
{
    AUTO_BUF struct buf body = {0}, wanted = {0}, out = {0};
    add_unquoted(&body, input);
    add_unquoted(&wanted, expected);
    run_view_every_way(options, buf_span(&body), &out);
    assert_span(buf_span(&out), buf_string(&wanted));
}

void assert_refused(struct view_options options, const char *input, const char *error_part)
{
    AUTO_BUF struct buf body = {0};
    add_unquoted(&body, input);
    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        AUTO_BUF struct buf out = {0};
        const char *error = run_view(options, buf_span(&body), splits[i], &out);
        ck_assert_msg(error, "accepted: %.200s", input);
        ck_assert_msg(strstr(error, error_part), "%s: %.200s", error, input);
        ck_assert(span_ends_with(buf_span(&out), SPAN("\n!kubelet-gate: this body is incomplete")));
    }
}
