#include "gate/relay/snapshot_body.h"
#include "gate/views/families.h"
#include "gate/views/sieve.h"
#include "harness.h"

#define TENANT options_for(VIEW_TENANT_METRICS, "a")
#define OURS "{namespace='a',pod='p'} 1\n"
#define THEIRS "{namespace='b',pod='p'} 1\n"

static const char *const kept[] = {
    "",
    "m{namespace='a',pod='p'} 1.8446744073709552e+19 1700000000000\n",
    "m{namespace='a',persistentvolumeclaim='data'} 18446744073709551615\n",
    ":m:1{ pod = 'p' ,\tnamespace='a', }  NaN -1\n",
    "m{namespace='a',pod='p',x='\\\\\\'\\n\té}#'} -Inf\n",
    "# HELP 'm.é' Says 'hi' \\\\ \\n\n# TYPE 'm.é' gauge\n{'m.é','namespace'='a','pod'='p','x.y'=''} +1E-3\n",
    "# TYPE h histogram\n# HELP h\nh_bucket" OURS "h_sum" OURS "h_count" OURS,
    "# TYPE s summary\ns_count" OURS,
};

START_TEST(keeps_the_tenants_lines_as_they_are)
{
    assert_view(TENANT, kept[_i], kept[_i]);
}

static const char *const dropped[] = {
    "m 1\nm{} 1\n{'m.n'} 1\n\n#\n# about b\n",
    "# HELP m Help.\n# TYPE m gauge\nm" THEIRS,
    "m{namespace='',pod='p'} 1\nm{namespace='ab',pod='p'} 1\nm{namespace='A',pod='p'} 1\n",
    "m{exported_namespace='a',Namespace='a',pod='p'} 1\n",
    "m{image='x\\',namespace=\\'a',namespace='b',pod='p'} 1\n",
    "m{'x\\',namespace'='a',pod='p'} 1\n",
    "{'m{namespace=\\'a\\'',pod='p'} 1\n",
    "# m" OURS,
    "m{namespace='a'} 1\nm{namespace='a',pod=''} 1\n",
    "container_fs_limit_bytes" OURS "container_fs_inodes_free" OURS "container_fs_inodes_total" OURS,
};

START_TEST(drops_look_alikes_and_node_level_series)
{
    assert_view(TENANT, dropped[_i], "");
}

START_TEST(writes_a_heading_once_and_only_above_its_own_samples)
{
    assert_view(TENANT, "# HELP m M\n# TYPE m gauge\nm" THEIRS "m" OURS "m" OURS "# HELP n N\n",
                "# HELP m M\n# TYPE m gauge\nm" OURS "m" OURS);
    assert_view(TENANT, "# TYPE m gauge\nm_sum" OURS "# TYPE s summary\ns_bucket" OURS,
                "m_sum" OURS "s_bucket" OURS);
}

START_TEST(keeps_one_pod)
{
    struct view_options options = TENANT;
    options.pod = SPAN("p");
    assert_view(options,
                "m{namespace='a',pod='pp'} 1\nm{namespace='a',persistentvolumeclaim='p'} 1\nm" THEIRS
                "m" OURS,
                "m" OURS);
}

static const char *const malformed[] = {
    "m{namespace='a',pod='p',namespace='b'} 1",
    "m{namespace='','namespace'='a',pod='p'} 1",
    "m{pod='p',pod='q'} 1",
    "m{__name__='n'} 1",
    "m{'n'} 1",
    "{'m','n'} 1",
    "{x='1'} 1",
    "{''} 1",
    "{} 1",
    "m{''='1'} 1",
    "m{x:y='1'} 1",
    "m{1='1'} 1",
    "m{x=1} 1",
    "m{x='1} 1",
    "m{x='1' y='2'} 1",
    "m{,} 1",
    "m{x='\\t'} 1",
    "m{x='1'",
    "m{x='1'}1",
    "m",
    "1m 1",
    " m 1",
    "m one",
    "m 1.",
    "m 1e",
    "m 1 ",
    "m 1 2.5",
    "m 1 2 3",
    "m 1\r",
    "m 1 # {trace='b'} 1",
    "# HELP ",
    "# HELP m-n x",
    "# HELP m \\x",
    "# TYPE m",
    "# TYPE m info",
    "# TYPE m gauge b",
    "<html>",
    "{'kind':'Status'}",
};

START_TEST(refuses_malformed_and_ambiguous_lines)
{
    AUTO_BUF struct buf body = {0};
    buf_printf(&body, "m" OURS "%s\n", malformed[_i]);
    assert_refused(TENANT, buf_string(&body), "malformed or ambiguous");
}

START_TEST(refuses_misplaced_headings_and_an_unfinished_line)
{
    assert_refused(TENANT, "# HELP m a\n# HELP m b\n", "repeated or late");
    assert_refused(TENANT, "m" OURS "# TYPE m gauge\n", "repeated or late");
    assert_refused(TENANT, "m{namespace='a',pod='p'} 12", "cut short");
}

START_TEST(bytes_that_are_not_utf8_are_replaced_and_cost_no_other_line)
{
    const char *body = "m{namespace='a',pod='p',x='\xffé\xe2'} 1\nm" THEIRS;
    assert_view(TENANT, body, "m{namespace='a',pod='p',x='\xef\xbf\xbdé\xef\xbf\xbd'} 1\n");
    assert_view(options_for(VIEW_TENANT_METRICS, "b"), body, "m" THEIRS);
}

static void add_line_of_length(struct buf *out, size_t len)
{
    const char *end = "',namespace='a',pod='p'} 1\n";
    buf_printf(out, "m{image='%*s%s", (int)(len - strlen("m{image='") - strlen(end)), "", end);
}

START_TEST(a_line_over_the_limit_costs_only_that_line_and_its_owner_is_told)
{
    AUTO_BUF struct buf longest = {0}, overlong = {0};
    add_line_of_length(&longest, FAMILIES_LINE_LIMIT);
    assert_view(TENANT, buf_string(&longest), buf_string(&longest));

    add_line_of_length(&overlong, _i ? 3 * FAMILIES_LINE_LIMIT : FAMILIES_LINE_LIMIT + 1);
    buf_add_text(&overlong, "m" OURS "m" THEIRS);
    assert_view(TENANT, buf_string(&overlong), "# kubelet-gate/omitted: a line of over 64 KiB\nm" OURS);
    assert_view(options_for(VIEW_TENANT_METRICS, "b"), buf_string(&overlong), "m" THEIRS);
    overlong.len = FAMILIES_LINE_LIMIT;
    assert_refused(TENANT, buf_string(&overlong), "cut short");
}

START_TEST(a_declared_family_is_read_as_strictly_wherever_it_names_the_tenant)
{
#define DECLARED "# TYPE m gauge\n"
    assert_view(TENANT, DECLARED "m{pod='a',namespace='b'} 1\nm{ 'namespace' = 'a',pod='p'} 1\n",
                DECLARED "m{ 'namespace' = 'a',pod='p'} 1\n");
    assert_refused(TENANT, DECLARED "m{namespace='b',pod='p',namespace='a'} 1\n", "malformed or ambiguous");
    assert_refused(TENANT, DECLARED "m" THEIRS "# HELP m late\n", "repeated or late");
    assert_refused(TENANT, DECLARED "<html>{\n", "malformed or ambiguous");
}

START_TEST(a_sieve_passes_all_but_valid_samples_that_go_on_with_a_name_for_others)
{
    AUTO_BUF struct buf block = {0}, expected = {0}, sifted = {0};
    struct sieve sieve;
    add_unquoted(&block, "m" THEIRS "m" THEIRS "m" THEIRS "m 1\nm" OURS "m{namespace='b'} x\nm" THEIRS
                         "m" THEIRS "n" THEIRS "n" THEIRS "n{namespace='b'} 1");
    add_unquoted(&expected, "m" THEIRS "m" THEIRS "m" OURS "m{namespace='b'} x\nm" THEIRS "n" THEIRS
                            "n{namespace='b'} 1");
    sieve_make(&sieve, buf_span(&block));
    sieve_sift(&sieve, buf_span(&block), SPAN("a"), &sifted);
    assert_span(buf_span(&sifted), buf_string(&expected));
}
END_TEST

START_TEST(a_block_with_more_runs_than_a_sieve_holds_loses_none_of_the_tenants_lines)
{
    AUTO_BUF struct buf input = {0};
    for (int i = 0; i < 2000; i++)
        add_unquoted(&input, "m" THEIRS "m" OURS);
    run_views_on_a_snapshot(TENANT, buf_span(&input));
}
END_TEST

START_TEST(kept_views_take_an_eighth_of_their_body_at_most)
{
    static const char bytes[8 * SNAPSHOT_BLOCK_SIZE];
    const struct span half = {bytes, SNAPSHOT_BLOCK_SIZE / 2 + 2 * KIB};
    struct snapshot_body body = {0};
    ck_assert(snapshot_body_add(&body, (struct span){bytes, sizeof bytes}));
    size_t before = body.memory;
    snapshot_body_keep_view(&body, SPAN("a"), half, SIZE_MAX);
    snapshot_body_keep_view(&body, SPAN("b"), half, SIZE_MAX);
    snapshot_body_keep_view(&body, SPAN("c"), SPAN("of c"), 4);
    snapshot_body_keep_view(&body, SPAN("d"), SPAN("of d"), SIZE_MAX);
    ck_assert_uint_eq(snapshot_body_find_view(&body, SPAN("a")).len, half.len);
    assert_span(snapshot_body_find_view(&body, SPAN("b")), "");
    assert_span(snapshot_body_find_view(&body, SPAN("c")), "");
    assert_span(snapshot_body_find_view(&body, SPAN("d")), "of d");
    ck_assert_uint_gt(body.memory, before + half.len);
    snapshot_body_free(&body);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, a_sieve_passes_all_but_valid_samples_that_go_on_with_a_name_for_others);
    tcase_add_test(tests, a_block_with_more_runs_than_a_sieve_holds_loses_none_of_the_tenants_lines);
    tcase_add_test(tests, kept_views_take_an_eighth_of_their_body_at_most);
    tcase_add_loop_test(tests, keeps_the_tenants_lines_as_they_are, 0, COUNT_OF(kept));
    tcase_add_loop_test(tests, drops_look_alikes_and_node_level_series, 0, COUNT_OF(dropped));
    tcase_add_test(tests, keeps_one_pod);
    tcase_add_test(tests, writes_a_heading_once_and_only_above_its_own_samples);
    tcase_add_loop_test(tests, refuses_malformed_and_ambiguous_lines, 0, COUNT_OF(malformed));
    tcase_add_test(tests, refuses_misplaced_headings_and_an_unfinished_line);
    tcase_add_test(tests, bytes_that_are_not_utf8_are_replaced_and_cost_no_other_line);
    tcase_add_loop_test(tests, a_line_over_the_limit_costs_only_that_line_and_its_owner_is_told, 0, 2);
    tcase_add_test(tests, a_declared_family_is_read_as_strictly_wherever_it_names_the_tenant);
}
