#include "gate/views/families.h"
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

void unit_tests(TCase *tests)
{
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
