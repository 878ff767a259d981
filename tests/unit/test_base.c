#include "lib/base/base64.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/table.h"
#include "unit.h"

#include <stdlib.h>
#include <unistd.h>

START_TEST(spans)
{
    struct span rest = SPAN(" \ta,,b\r\n");
    rest = span_trim(rest);
    const char *const parts[] = {"a", "", "b", ""};
    EACH (part, parts)
        assert_span(span_cut(&rest, ','), *part);
    ck_assert(span_equal_fold(SPAN("Az"), SPAN("aZ")) && !span_equal_fold(SPAN("["), SPAN("{")));
    ck_assert(span_ends_with(SPAN("ab"), SPAN("b")) && !span_ends_with(SPAN("b"), SPAN("ab")));

    char text[3];
    ck_assert(!span_to_string(SPAN("abc"), text, sizeof text) &&
              !span_to_string(SPAN("a\0"), text, sizeof text));
    uint64_t value;
    const char *const bad_numbers[] = {
        "", "+1", "-1", "1 ", "0x1", "18446744073709551616", "99999999999999999999"};
    EACH (number, bad_numbers)
        ck_assert_msg(!span_to_uint(span_of(*number), UINT64_MAX, &value), "%s", *number);
    ck_assert(span_to_uint(SPAN("18446744073709551615"), UINT64_MAX, &value) && value == UINT64_MAX);
    ck_assert(span_to_uint(SPAN("007"), 7, &value) && value == 7 && !span_to_uint(SPAN("8"), 7, &value));
}
END_TEST

START_TEST(buffers_wipe_secrets_and_remember_a_failure)
{
    AUTO_BUF struct buf buf = {.secret = true};
    buf_printf(&buf, "%300s", "a");
    buf_printf(&buf, "%300s", "b");
    buf_add_uint(&buf, UINT64_MAX);
    buf_consume(&buf, 599);
    ck_assert_str_eq(buf_string(&buf), "b18446744073709551615");
    ck_assert(buf.data[299] == 0 && buf.data[619] == 0);

    ck_assert(!buf_reserve(&buf, SIZE_MAX));
    buf_add_text(&buf, "x");
    buf_printf(&buf, "y");
    ck_assert(buf.failed && buf.len == 21 && !buf_string(&buf)[0]);
    buf_clear(&buf);
    buf_add_char(&buf, 'z');
    ck_assert_str_eq(buf_string(&buf), "z");

    AUTO_ARENA struct arena arena = {0};
    ck_assert_ptr_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
}
END_TEST

START_TEST(base64)
{
    const struct {
        const char *text, *standard, *url;
    } cases[] = {
        {"", "", ""},
        {"YWJj", "abc", "abc"},
        {"YQ==", "a", NULL},
        {"YQ", NULL, "a"},
        {"YWI", NULL, "ab"},
        {"YW\r\nJj\n", "abc", NULL},
        {"+/8=", "\xfb\xff", NULL},
        {"-_8", NULL, "\xfb\xff"},
        {"Y", NULL, NULL},
        {"Y===", NULL, NULL},
        {"YQ==YQ==", NULL, NULL},
        {"YWJj=", NULL, NULL},
        {"YW*j", NULL, NULL},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf standard = {0}, url = {0};
        ck_assert_pstr_eq(base64_decode(span_of(c->text), &standard) ? buf_string(&standard) : NULL,
                          c->standard);
        ck_assert_pstr_eq(base64url_decode(span_of(c->text), &url) ? buf_string(&url) : NULL, c->url);
    }
}
END_TEST

START_TEST(durations_and_timestamps)
{
    const struct {
        const char *text;
        int64_t millis;
    } cases[] = {
        {"0", 0},
        {"0s", 0},
        {"1ns", 1},
        {"1500us", 2},
        {"2000µs", 2},
        {"5ms", 5},
        {"1.1s", 1100},
        {".5s", 500},
        {"1m30s", 90000},
        {"1.5h", 5400000},
        {"8760h", 8760 * HOUR},
        {"9000h", -1},
        {"", -1},
        {"5", -1},
        {"-1s", -1},
        {"1d", -1},
        {".s", -1},
        {"1.2.3s", -1},
        {"1s ", -1},
        {"1e3s", -1},
        {"9999999999999999999999s", -1},
    };
    EACH (c, cases) {
        int64_t millis;
        ck_assert_msg((duration_parse(span_of(c->text), &millis) ? millis : -1) == c->millis, "%s", c->text);
    }

    AUTO_BUF struct buf out = {0};
    clock_write_timestamp(&out, 0);
    clock_write_timestamp(&out, INT64_C(1709251199000042));
    clock_write_timestamp(&out, INT64_C(1709251199999999));
    assert_span(buf_span(&out),
                "1970-01-01T00:00:00.000000Z2024-02-29T23:59:59.000042Z2024-02-29T23:59:59.999999Z");
}
END_TEST

START_TEST(text_stays_text)
{
    const struct {
        const char *text, *json, *printable;
    } cases[] = {
        {"é€😀", "\"é€😀\"", "é€😀"},
        {"\"\\", "\"\\\"\\\\\"", "\"\\"},
        {"\n\x1b\x7f", "\"\\u000a\\u001b\\u007f\"", "\\x0a\\x1b\\x7f"},
        {"\xc2\x9b", "\"\\u009b\"", "\\xc2\\x9b"},
        {"\xe2\x80\xa9", "\"\\u2029\"", "\\xe2\\x80\\xa9"},
        {"\xc2\xa0\xe2\x80\x8b", "\"\xc2\xa0\xe2\x80\x8b\"", "\\xc2\\xa0\\xe2\\x80\\x8b"},
        {"\xc0\xaf", "\"\\ufffd\\ufffd\"", "\\xc0\\xaf"},
        {"\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\"", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\"", "\\xf4\\x90\\x80\\x80"},
        {"\xc3\"\xe2\x80", "\"\\ufffd\\\"\\ufffd\\ufffd\"", "\\xc3\"\\xe2\\x80"},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf json = {0}, printable = {0};
        json_write_string(&json, span_of(c->text));
        log_write_printable(&printable, span_of(c->text));
        assert_span(buf_span(&json), c->json);
        assert_span(buf_span(&printable), c->printable);
    }
}
END_TEST

START_TEST(json_with_two_readings_is_refused)
{
    const struct {
        const char *text;
        bool loose, strict;
    } cases[] = {
        {" {\"a\":[1],\"A\":\"\\\\u0000\"}\n", true, true},
        {"[{\"a\":1,\"\\u0061\":2}]", true, false},
        {"\"admin\\u0000x\"", false, false},
        {"\"admin\\uzzzzx\"", false, false},
        {"\"\\\\\\u0000\"", false, false},
        {"{}{}", false, false},
        {"{", false, false},
        {"", false, false},
    };
    EACH (c, cases) {
        AUTO_JSON cJSON *loose = json_parse(span_of(c->text)), *strict = json_parse_strict(span_of(c->text));
        ck_assert_msg(!!loose == c->loose && !!strict == c->strict, "%s", c->text);
    }
    ck_assert_ptr_null(json_parse(SPAN("\"a\0b\"")));
    AUTO_JSON cJSON *json = json_parse(SPAN("{\"Name\":\"a\"}"));
    ck_assert(json_string_is(json, "Name", "a") && !json_get_string(json, "name") &&
              !json_get_array(json, "Name"));
}
END_TEST

static void assert_document_error(struct span text, const char *expected)
{
    AUTO_ARENA struct arena arena = {0};
    const struct node *root;
    struct error error;
    ck_assert_msg(!document_parse(text, &arena, &root, &error), "expected %s", expected);
    assert_contains(error.text, expected);
}

START_TEST(document_errors_name_their_line)
{
    const char *const cases[][2] = {
        {"# nothing\n", "line 1: the file is empty"},
        {"a: 1\nb: ]\n", "line 2: not valid YAML"},
        {"a: 1\n\nb: \xff\n", "line 3: not valid YAML"},
        {"a: 1\nb: 2\na: 3\n", "line 3: the key \"a\" is already on line 1"},
        {"a: 1\n---\nb: 2\n", "line 3: a second document"},
        {"a: \"x\\0y\"", "line 1: a string holds a NUL"},
        {"a: 1\n[b]: 2", "line 2: a key must be a string"},
        {"a: &a [*a]", "line 1: no anchor is named \"a\""},
    };
    EACH (c, cases)
        assert_document_error(span_of((*c)[0]), (*c)[1]);
}
END_TEST

START_TEST(documents_are_bounded)
{
    AUTO_BUF struct buf deep = {0}, bomb = {0}, anchors = {0}, keys = {0};
    add_repeated(&deep, "[", 33);
    add_repeated(&deep, "]", 33);
    assert_document_error(buf_span(&deep), "nested more than 32 deep");
    buf_add_text(&bomb, "- &a0 x\n");
    for (int i = 0; i < 70; i++)
        buf_printf(&bomb, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_document_error(buf_span(&bomb), "more than 200000 values");
    add_repeated(&anchors, "- &a x\n", 257);
    assert_document_error(buf_span(&anchors), "line 257: more than 256 anchors");
    for (int i = 0; i < 1025; i++)
        buf_printf(&keys, "k%d: x\n", i);
    assert_document_error(buf_span(&keys), "more than 1024 keys");
}
END_TEST

START_TEST(tables_keep_their_order_as_they_grow)
{
    static struct table_entry entries[200];
    struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        entries[i].key = (struct digest){{i % 7, i}};
        ck_assert(!table_find(&table, &entries[i].key) && table_add(&table, &entries[i]));
    }
    table_touch(&table, &entries[0]);
    for (size_t i = 1; i <= COUNT_OF(entries); i++) {
        struct table_entry *entry = &entries[i % COUNT_OF(entries)];
        ck_assert(table_oldest(&table) == entry && table_find(&table, &entry->key) == entry);
        table_remove(&table, entry);
        table_remove(&table, entry);
        ck_assert(!table_find(&table, &entry->key) && table_count(&table) == COUNT_OF(entries) - i);
    }
    table_free(&table);

    struct digest one, other;
    ck_assert(digest_parts((struct span[]){SPAN("ab"), SPAN("c")}, 2, &one) &&
              digest_parts((struct span[]){SPAN("a"), SPAN("bc")}, 2, &other) && !digest_equal(&one, &other));
}
END_TEST

static struct identity *identity_of(const char *user_info)
{
    AUTO_JSON cJSON *json = json_parse(span_of(quoted(user_info)));
    ck_assert_ptr_nonnull(json);
    return identity_from_user_info(json);
}

START_TEST(identities)
{
    const char *const cases[][3] = {
        {"{'username':'a'}", ",'groups':['system:authenticated']"},
        {"{'username':'a','uid':'1','groups':null}", ",'uid':'1','groups':['system:authenticated']"},
        {"{'username':'a','groups':['system:unauthenticated']}", ",'groups':['system:unauthenticated']"},
        {"{'username':'a','groups':['g'],'extra':{'k':[],'authentication.kubernetes.io/node-name':['n']}}",
         ",'groups':['g','system:authenticated'],'extra':{'k':[],'authentication.kubernetes.io/node-name':['n']}",
         "n"},
        {"{'username':'a','extra':{'authentication.kubernetes.io/node-name':['n','m']}}",
         ",'groups':['system:authenticated'],'extra':{'authentication.kubernetes.io/node-name':['n','m']}"},
    };
    struct identity *plain = identity_new("a", &(struct strings){0});
    EACH (c, cases) {
        struct identity *identity = identity_of((*c)[0]);
        assert_span(identity->details, quoted((*c)[1]));
        ck_assert_pstr_eq(identity->node_name, (*c)[2]);
        ck_assert(digest_equal(&identity->name_key, &plain->name_key));
        ck_assert(digest_equal(&identity->key, &plain->key) == (c == cases));
        identity_unref(identity);
    }
    identity_unref(plain);

    const char *const malformed[] = {
        "{}",
        "{'username':''}",
        "{'username':'\xff'}",
        "{'username':'a','uid':1}",
        "{'username':'a','groups':'g'}",
        "{'username':'a','groups':[1]}",
        "{'username':'a','groups':['\xff']}",
        "{'username':'a','extra':[]}",
        "{'username':'a','extra':{'k':'v'}}",
    };
    EACH (text, malformed)
        ck_assert_msg(!identity_of(*text), "%s", *text);
    AUTO_BUF struct buf name = {0};
    add_repeated(&name, "a", 64 * KIB);
    ck_assert_ptr_null(identity_new(buf_string(&name), &(struct strings){0}));
}
END_TEST

START_TEST(files_lose_their_byte_order_mark_and_have_a_limit)
{
    AUTO_BUF struct buf text = {0};
    struct file_set noted = {0};
    struct error error;
    char path[] = "/tmp/kubelet-gate-test-XXXXXX";
    int fd = mkstemp(path);
    ck_assert(write(fd, "\xef\xbb\xbfhi", 5) == 5 && file_read(path, &noted, &text, &error));
    assert_span(buf_span(&text), "hi");
    ck_assert(ftruncate(fd, 4 * MIB + 1) == 0 && !file_read(path, &noted, &text, &error));
    assert_contains(error.text, "larger than the limit of 4 MiB");
    ck_assert(noted.count == 1 && noted.files[0].version.size == 5);
    ck_assert(close(fd) == 0 && unlink(path) == 0 && !file_read(path, NULL, &text, &error));
    assert_contains(error.text, path);
    ck_assert(!file_read("/", NULL, &text, &error));
    assert_contains(error.text, "Is a directory");
    file_set_free(&noted);
    assert_span(file_folder("a"), ".");
    assert_span(file_folder("/a"), "/");
}
END_TEST

START_TEST(histogram_buckets_are_cumulative)
{
    AUTO_BUF struct buf out = {0};
    struct histogram histogram = {0};
    const int64_t observed[] = {1000, 1001, 61000000};
    EACH (micros, observed)
        histogram_observe(&histogram, *micros);
    metrics_write_histogram(&out, "x", "a=\"b\"", &histogram);
    const char *const lines[] = {"le=\"0.001\"} 1\n", "le=\"0.0025\"} 2\n", "le=\"60\"} 2\n",
                                 "le=\"+Inf\"} 3\n", "kubelet_gate_x_sum{a=\"b\"} 61.002001\n"};
    EACH (line, lines)
        assert_contains(buf_string(&out), *line);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, spans);
    tcase_add_test(tests, buffers_wipe_secrets_and_remember_a_failure);
    tcase_add_test(tests, base64);
    tcase_add_test(tests, durations_and_timestamps);
    tcase_add_test(tests, text_stays_text);
    tcase_add_test(tests, json_with_two_readings_is_refused);
    tcase_add_test(tests, document_errors_name_their_line);
    tcase_add_test(tests, documents_are_bounded);
    tcase_add_test(tests, tables_keep_their_order_as_they_grow);
    tcase_add_test(tests, identities);
    tcase_add_test(tests, files_lose_their_byte_order_mark_and_have_a_limit);
    tcase_add_test(tests, histogram_buckets_are_cumulative);
}
