// What all the JSON views share: the scanner, the envelope and the choice of namespace.
#include "gate/views/envelope.h"
#include "harness.h"

#define OURS "{'metadata':{'namespace':'a'}}"
#define TENANT options_for(VIEW_TENANT_PODS, "a")

static const char *with_value(struct buf *body, const char *value)
{
    buf_printf(body, POD_LIST("{'metadata':{'namespace':'a'},'x':%s,'padding':'0123456789'}"), value);
    return buf_string(body);
}

static const char *const good_values[] = {
    "0",
    "-0",
    "18446744073709551615",
    "9007199254740993",
    "-1.50e+300",
    "1E-2",
    "2e5",
    "true",
    "false",
    "null",
    "[ ]",
    "{\t}",
    "[ 1 ,\r\n[2] , { 'a' : 3 , 'a' : 4 } ]",
    "''",
    "'\\'\\\\\\/\\b\\f\\n\\r\\t'",
    "'\\u0000\\uD83d\\ude00\\uffff'",
    "'é€😀\x7f'",
    "'}]},{'",
};

START_TEST(copies_any_json_byte_for_byte)
{
    AUTO_BUF struct buf body = {0};
    const char *text = with_value(&body, good_values[_i]);
    assert_view(TENANT, text, text);
}

static const char *const bad_values[] = {
    "",
    "01",
    "+1",
    "-",
    "1.",
    ".5",
    "1e",
    "1e+",
    "0x1",
    "NaN",
    "tru",
    "True",
    "nulll",
    "[1,]",
    "[,1]",
    "[1 2]",
    "[1}",
    "{'a':1]",
    "{'a'}",
    "{'a':}",
    "{a:1}",
    "{1:1}",
    "{'a':1,}",
    "\f1",
    "/**/1",
    "'\t'",
    "'\\x'",
    "'\\u12g4'",
    "'\\ud800\\u12g4'",
    "'\xff\t'",
    "1.2.3",
    "--1",
    "1e2e3",
};

START_TEST(refuses_malformed_json_in_any_namespace)
{
    AUTO_BUF struct buf body = {0};
    const char *text = with_value(&body, bad_values[_i]);
    assert_refused(TENANT, text, "malformed JSON");
    assert_refused(options_for(VIEW_TENANT_PODS, "b"), text, "malformed JSON");
}

#define FFFD "\xef\xbf\xbd"

// The API server keeps these in the names under a pod's managedFields. Go reads them as on the right.
static const char *const odd_texts[][2] = {
    {"a\xffz", "a" FFFD "z"},
    {"\xc0\xa2", FFFD FFFD},
    {"\xe2\x82", FFFD FFFD},
    {"\xed\xa0\x80", FFFD FFFD FFFD},
    {"\xf0\\'€", FFFD "\\'€"},
    {"\\ud800", FFFD},
    {"\\udc00\\udc00", FFFD FFFD},
    {"\\ud800\\u0041", FFFD "\\u0041"},
    {"\\ud800\\ue000", FFFD "\\ue000"},
    {"\\ud800\\ud83d\\ude00\\ud800\\\\", FFFD "\\ud83d\\ude00" FFFD "\\\\"},
};

START_TEST(text_that_is_not_unicode_is_replaced_and_costs_no_other_pod)
{
#define ODD_POD "{'metadata':{'namespace':'a','managedFields':[{'%s':{}}],'name':'%s'}}"
#define THEIRS "{'metadata':{'namespace':'b'}}"
    const char *odd = odd_texts[_i][0], *mended = odd_texts[_i][1];
    AUTO_BUF struct buf body = {0}, whole = {0}, redacted = {0};
    buf_printf(&body, POD_LIST(THEIRS "," ODD_POD), odd, odd);
    buf_printf(&whole, POD_LIST(ODD_POD), mended, mended);
    buf_printf(&redacted, POD_LIST(THEIRS ",{'metadata':{'namespace':'a','name':'%s'}}"), mended);
    assert_view(TENANT, buf_string(&body), buf_string(&whole));
    assert_view(options_for(VIEW_TENANT_PODS, "b"), buf_string(&body), POD_LIST(THEIRS));
    assert_view(options_for(VIEW_REDACTED_PODS, ""), buf_string(&body), buf_string(&redacted));
}

static void add_nested_pod(struct buf *out, size_t levels, const char *core)
{
    buf_add_text(out, "{'kind':'PodList','apiVersion':'v1','metadata':{},'items':[");
    buf_add_text(out, "{'metadata':{'namespace':'a'},'x':");
    add_repeated(out, "{'f':", levels);
    buf_add_text(out, core);
    add_repeated(out, ",'g':1}", levels);
    buf_add_text(out, "}," OURS "]}\n");
}

// The API server takes a pod of 10,000 levels, and Go cannot read a list of such pods, which has two more.
START_TEST(what_is_nested_too_deeply_gives_way_to_a_marker)
{
    const size_t room = JSON_COPIED_DEPTH - 3; // the list, its items and the pod
    AUTO_BUF struct buf deepest = {0}, too_deep = {0}, marked = {0};
    add_nested_pod(&deepest, room, "1");
    add_nested_pod(&too_deep, 10000, "'\xff'");
    add_nested_pod(&marked, room, "{'kubelet-gate/omitted':'nested too deeply'}");
    assert_view(TENANT, buf_string(&deepest), buf_string(&deepest));
    assert_view(TENANT, buf_string(&too_deep), buf_string(&marked));
}

static const char *const bad_documents[][2] = {
    {"", "cut short"},
    {"[]", "expected kind"},
    {"{}", "expected kind"},
    {"404 page not found\n", "expected kind"},
    {"{'items':[]}", "expected kind"},
    {"{'kind':'PodList'}", "expected kind"},
    {"{'kind' 'PodList'}", "malformed JSON"},
    {"{'kind':'PodList','items':[],}", "malformed JSON"},
    {POD_LIST(OURS) "{}", "malformed JSON"},
    {POD_LIST(OURS OURS), "malformed JSON"},
    {POD_LIST(OURS ","), "malformed JSON"},
    {"{'items':[" OURS "],'kind':'Status'}", "not a PodList"},
    {"{'kind':'PodList','items':{}}", "unexpected type"},
    {"{'kind':'PodList','items':[],'items':[]}", "two readings"},
    {"{'kind':'PodList','items':[],'Items':[]}", "two readings"},
    {"{'kind':'PodList','items':[],'item\\u0073':[]}", "two readings"},
    {POD_LIST("null"), "unexpected type"},
    {POD_LIST("{'metadata':[]}"), "unexpected type"},
    {POD_LIST("{'metadata':{'namespace':['a']}}"), "unexpected type"},
    {POD_LIST("{'namespace':'a'}"), "plain namespace"},
    {POD_LIST("{'metadata':{'namespace':''}}"), "plain namespace"},
    {POD_LIST("{'metadata':{'namespace':'\\u0061'}}"), "plain namespace"},
    {POD_LIST("{'metadata':{'namespace':'a','namespace':'b'}}"), "two readings"},
    {POD_LIST("{'metadata':{'namespace':null,'namespace':'a'}}"), "two readings"},
    {POD_LIST("{'metadata':{'namespace':'a','NameSpace':'b'}}"), "two readings"},
    {POD_LIST("{'metadata':{'namespace':'a','nameſpace':'b'}}"), "two readings"},
    {POD_LIST("{'metadata':{'namespace':'a','n\\u0061mespace':'b'}}"), "two readings"},
    {POD_LIST("{'metadata':{'namespace':'a'},'metadata':{'namespace':'b'}}"), "two readings"},
    {POD_LIST("{'Metadata':{'namespace':'b'},'metadata':{'namespace':'a'}}"), "two readings"},
};

START_TEST(refuses_what_is_no_plain_pod_list)
{
    static const enum view_kind kinds[] = {VIEW_REDACTED_PODS, VIEW_TENANT_PODS, VIEW_DEVICES,
                                           VIEW_DEVICE_METRICS};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_refused(options_for(kinds[i], "a"), bad_documents[_i][0], bad_documents[_i][1]);
}

START_TEST(only_the_real_namespace_decides)
{
    assert_view(TENANT,
                POD_LIST("{'namespace':'a','spec':" OURS
                         ",'metadata':{'labels':{'namespace':'a'},'namespace':'b'}},"
                         "{'metadata':{'name':'\\',\\'namespace\\':\\'a','namespace':'ab'}}," OURS
                         ",{'metadata':{'namespace':'A'}}," OURS),
                POD_LIST(OURS "," OURS));
}

START_TEST(keeps_one_pod_by_its_name_and_namespace_in_either_order)
{
#define NAMED "{'metadata':{'name':'p','namespace':'a'}},{'metadata':{'namespace':'a','name':'p'},'x':1}"
    struct view_options options = TENANT;
    options.pod = SPAN("p");
    assert_view(
        options,
        POD_LIST("{'metadata':{'name':'p','namespace':'b'}},{'metadata':{'name':'pp','namespace':'a'}},"
                 "{'metadata':{'namespace':'b','name':'p'}},{'metadata':{'namespace':'a','name':'P'}},"
                 "{'name':'p','metadata':{'labels':{'name':'p'},'namespace':'a'}}," NAMED),
        POD_LIST(NAMED));
    assert_refused(options, POD_LIST("{'metadata':{'name':'q','name':'p','namespace':'a'}}"), "two readings");
    assert_refused(options, POD_LIST("{'metadata':{'name':'p'}}"), "plain namespace");

    options.kind = VIEW_TENANT_STATS;
    assert_view(
        options,
        "{'node':{},'pods':[{'podRef':{'name':'q','namespace':'a'}},{'podRef':{'name':'p','namespace':'a'}}]}",
        "{'pods':[{'podRef':{'name':'p','namespace':'a'}}],'node':{'nodeName':''}}\n");
}

START_TEST(writes_its_own_envelope)
{
    assert_view(TENANT, "{'kind':'PodList','items':null}", POD_LIST(""));
    assert_view(TENANT, " { 'items' : [ ] , 'kind' : 'PodList' }\r\n", POD_LIST(""));
    assert_view(TENANT,
                "{'n':12,'more':[" OURS "],'metadata':{'continue':'b'},'items':[" OURS "],'kind':'PodList'}",
                POD_LIST(OURS));
}

START_TEST(fails_wherever_the_input_is_cut)
{
    char text[] = POD_LIST("{'metadata':{'namespace':'a'},'x':[-1.5e3,true,'\\ud83d\\ude00€']}," OURS);
    for (size_t len = strlen(text) - 2; len > 0; len--) {
        text[len] = '\0';
        assert_refused(TENANT, text, "cut short");
    }
}

// The error for a pod with a member made of `open`, `count` times `fill`, and `close`.
static const char *error_with(const char *open, const char *fill, size_t count, const char *close)
{
    AUTO_BUF struct buf body = {0}, out = {0};
    add_unquoted(&body, "{'kind':'PodList','items':[{'metadata':{'namespace':'a'},'x':");
    add_unquoted(&body, open);
    for (size_t i = 0; i < count; i++)
        buf_add_text(&body, fill);
    add_unquoted(&body, close);
    add_unquoted(&body, "}]}");
    return run_view(TENANT, buf_span(&body), 64, &out);
}

START_TEST(holds_to_its_limits)
{
    ck_assert_pstr_eq(error_with("'", "xxxxxxxx", 2 * MIB, "'"), NULL);
    ck_assert_pstr_eq(error_with("{'", "x", MIB, "':0}"), NULL);
    ck_assert_pstr_eq(error_with("[", "0,", MIB, "0]"), NULL);
    ck_assert_pstr_eq(error_with("1", "0", MIB, ""), NULL);
    ck_assert_pstr_eq(error_with("", "[", JSON_DEPTH_LIMIT, ""), "JSON that is nested too deeply");

    // Go writes 10,000 levels, and a tenant can put them in its own pod's managedFields.
    static char closers[100000 + 1];
    memset(closers, ']', sizeof closers - 1);
    ck_assert_pstr_eq(error_with("", "[", sizeof closers - 1, closers), NULL);
    closers[50000] = '}';
    ck_assert_pstr_eq(error_with("", "[", sizeof closers - 1, closers), "malformed JSON");
}

START_TEST(holds_back_only_so_much_of_a_pod_before_its_namespace)
{
    AUTO_BUF struct buf body = {0}, out = {0};
    add_unquoted(&body, "{'kind':'PodList','items':[{'x':'");
    add_repeated(&body, "01234567", ENVELOPE_HELD_LIMIT / 8);
    add_unquoted(&body, "','metadata':{'namespace':'a'}}]}");
    ck_assert_pstr_eq(run_view(options_for(VIEW_TENANT_PODS, "b"), buf_span(&body), MIB, &out), NULL);
    ck_assert_pstr_eq(run_view(TENANT, buf_span(&body), MIB, &out),
                      "a pod over the size limit before its namespace");
}

START_TEST(refuses_to_run_without_a_kind_or_a_needed_namespace)
{
    assert_refused(options_for(VIEW_NONE, "a"), POD_LIST(""), "no such view");
    assert_refused(options_for(VIEW_KIND_COUNT, "a"), POD_LIST(""), "no such view");
    assert_refused(options_for(VIEW_TENANT_PODS, ""), POD_LIST(OURS), "needs a namespace");
    assert_refused(options_for(VIEW_TENANT_STATS, ""), "{'node':{},'pods':[]}", "needs a namespace");
    assert_refused(options_for(VIEW_TENANT_METRICS, ""), "m{pod='p'} 1\n", "needs a namespace");
}

START_TEST(stays_dead_after_a_failure)
{
    AUTO_BUF struct buf out = {0};
    struct view_options options = TENANT;
    struct view *view = view_new(&options);
    ck_assert(view_feed(view, SPAN("{\"kind\":\"PodList\",\"items\":[]}"), &out));
    ck_assert(!view_feed(view, SPAN("x"), &out));
    ck_assert(!view_feed(view, SPAN(" "), &out));
    ck_assert(!view_finish(view, &out));
    ck_assert(!span_has(buf_span(&out), ']'));
    view_free(view);
    view_free(NULL);
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, copies_any_json_byte_for_byte, 0, COUNT_OF(good_values));
    tcase_add_loop_test(tests, refuses_malformed_json_in_any_namespace, 0, COUNT_OF(bad_values));
    tcase_add_loop_test(tests, refuses_what_is_no_plain_pod_list, 0, COUNT_OF(bad_documents));
    tcase_add_loop_test(tests, text_that_is_not_unicode_is_replaced_and_costs_no_other_pod, 0,
                        COUNT_OF(odd_texts));
    tcase_add_test(tests, what_is_nested_too_deeply_gives_way_to_a_marker);
    tcase_add_test(tests, holds_back_only_so_much_of_a_pod_before_its_namespace);
    tcase_add_test(tests, only_the_real_namespace_decides);
    tcase_add_test(tests, keeps_one_pod_by_its_name_and_namespace_in_either_order);
    tcase_add_test(tests, writes_its_own_envelope);
    tcase_add_test(tests, fails_wherever_the_input_is_cut);
    tcase_add_test(tests, holds_to_its_limits);
    tcase_add_test(tests, refuses_to_run_without_a_kind_or_a_needed_namespace);
    tcase_add_test(tests, stays_dead_after_a_failure);
}
