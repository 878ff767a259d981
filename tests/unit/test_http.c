#include "../fuzz/http1_reading.h"
#include "gate/listen/http2_request.h"
#include "unit.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

// 200 for a whole message, 0 for an unfinished one.
static int status_of(llhttp_type_t type, struct span bytes)
{
    struct reading reading;
    read_in_every_way(&reading, type, false, bytes);
    int status = reading.step == HTTP1_ERROR ? outcomes[reading.message.refusal.outcome].status
                 : reading.step == HTTP1_END ? 200
                                             : 0;
    request_free(&reading.message);
    return status;
}

START_TEST(ambiguous_requests_are_refused)
{
    const char *const cases[] = {
        "GET / HTTP/1.2\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.0\r\nHost: a\r\nHost: a\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a:1:2\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: ::1:65536\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: [::1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: [::1]1\r\n\r\n",
        "GET  / HTTP/1.1\r\nHost: a\r\n\r\n",
        "get / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET https://a/ HTTP/1.1\r\nHost: a\r\n\r\n",
        "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n",
        "CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /#a HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /é HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a:65536\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\n",
        GET "Host: a\r\n\r\n",
        GET "A: b\n\r\n",
        GET "A: b\rC: d\r\n\r\n",
        GET "A: b\r\n c\r\n\r\n",
        GET "A : b\r\n\r\n",
        GET "A\r\n\r\n",
        GET ": b\r\n\r\n",
        GET "Accept: \x01\r\n\r\n",
        GET "X-A: \x01\r\n\r\n",
        GET "X-A: a\x7f\r\n\r\n",
        "X-A / HTTP/1.1\r\nHost: a\r\n\r\n",
        GET "Authorization: a\r\nAuthorization: a\r\n\r\n",
        GET "Upgrade: a\r\nUpgrade: a\r\n\r\n",
        GET "Connection: close, authorization\r\n\r\n",
        GET "Connection: X-Forwarded-Uri\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
        POST "Content-Length: +1\r\n\r\na",
        POST "Content-Length: 1, 1\r\n\r\na",
        POST "Content-Length: 9223372036854775808\r\n\r\n",
        POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: identity\r\n\r\n",
        CHUNKED "1;a=b\r\na\r\n0\r\n\r\n",
        CHUNKED "0\r\nA: b\r\n\r\n",
        CHUNKED "1\na\r\n0\r\n\r\n",
        CHUNKED "1\r\nab\r\n0\r\n\r\n",
        CHUNKED "0x1\r\na\r\n0\r\n\r\n",
        CHUNKED "10000000000000001\r\na\r\n0\r\n\r\n",
    };
    EACH (text, cases)
        ck_assert_msg(status_of(HTTP_REQUEST, span_of(*text)) == 400, "%s", *text);
}
END_TEST

START_TEST(limits_are_exact)
{
    const struct {
        const char *before, *unit;
        size_t most;
        const char *after;
        int status;
    } cases[] = {
        {"GET /", "a", 16 * KIB - 1, " HTTP/1.1\r\nHost: a\r\n\r\n", 414},
        {GET, "A: b\r\n", 99, "\r\n", 431},
        {GET "A: ", "b", 32 * KIB - strlen("Host: a\r\nA: \r\n\r\n"), "\r\n\r\n", 431},
        {CHUNKED, "10\r\n0123456789abcdef\r\n", 4 * KIB, "0\r\n\r\n", 413},
        {CHUNKED, "0", KIB - 4, "\r\n\r\n", 400},
    };
    EACH (c, cases) {
        for (size_t extra = 0; extra <= 1; extra++) {
            AUTO_BUF struct buf text = {0};
            buf_add_text(&text, c->before);
            add_repeated(&text, c->unit, c->most + extra);
            buf_add_text(&text, c->after);
            ck_assert_int_eq(status_of(HTTP_REQUEST, buf_span(&text)), extra ? c->status : 200);
        }
    }
    ck_assert_int_eq(status_of(HTTP_REQUEST, SPAN(POST "Content-Length: 65536\r\n\r\n")), 0);
    ck_assert_int_eq(status_of(HTTP_REQUEST, SPAN(POST "Content-Length: 65537\r\n\r\n")), 413);
}
END_TEST

START_TEST(requests_are_understood)
{
    const struct {
        const char *text, *upgrade, *body;
        bool gzip, keeps_alive;
    } cases[] = {
        {"\r\n" GET "\r\nnext", "", "", false, true},
        {GET "connection: a, CLOSE\r\nAccept-Encoding: br\r\nAccept-Encoding: GZip ; q=0.01\r\n\r\n", "", "",
         true, false},
        {GET "Accept-Encoding: gzip;q=0.0\r\nUpgrade: websocket\r\n\r\n", "", "", false, true},
        {GET "Connection: upgrade\r\nUpgrade: WebSocket\r\n\r\nframes", "websocket", "", false, true},
        {POST "Connection: Upgrade\r\nUpgrade: spdy/3.1\r\nContent-Length: 0\r\n\r\n", "SPDY/3.1", "", false,
         true},
        {POST "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nabc", "", "ab", false, true},
        {CHUNKED "1\r\na\r\nA\r\n\r\n\r\n\n\r0123\r\n0\r\n\r\n", "", "a\r\n\r\n\n\r0123", false, true},
    };
    EACH (c, cases) {
        struct reading reading;
        read_in_every_way(&reading, HTTP_REQUEST, false, span_of(c->text));
        ck_assert_msg(reading.step == HTTP1_END, "%s", c->text);
        assert_span(reading.message.upgrade, c->upgrade);
        assert_span(buf_span(&reading.message.body), c->body);
        ck_assert_msg(request_accepts_gzip(&reading.message) == c->gzip &&
                          http1_keeps_alive(&reading.parser) == c->keeps_alive,
                      "%s", c->text);
        request_free(&reading.message);
    }
}
END_TEST

START_TEST(the_host_is_read_without_its_port_and_brackets)
{
    const char *const cases[][2] = {
        {"a:1", "a"},
        {"[::1]:10250", "::1"},
        {"::1:10250", "::1"},
        {"::1", "::1"},
        {"fd00::a", "fd00::a"},
        {"1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7:8"},
        {"1:2:3:4:5:6:7:8:443", "1:2:3:4:5:6:7:8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[80];
        struct reading reading;
        snprintf(text, sizeof text, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", cases[i][0]);
        read_in_every_way(&reading, HTTP_REQUEST, false, span_of(text));
        ck_assert_msg(reading.step == HTTP1_END && span_is(reading.message.host, cases[i][1]), "%s", text);
        request_free(&reading.message);
    }
}
END_TEST

static void assert_extensions(const struct request *request, const char *expected)
{
    AUTO_BUF struct buf found = {0};
    struct span name, value;
    for (size_t cursor = 0; request_next_extension(request, &cursor, &name, &value);)
        buf_printf(&found, "%.*s=%.*s;", SPAN_ARG(name), SPAN_ARG(value));
    ck_assert_str_eq(buf_string(&found), expected);
}

START_TEST(extensions_are_kept_in_order_and_groups_are_not_counted)
{
    AUTO_BUF struct buf text = {0};
    struct reading reading;
    struct request request = {0};
    struct http2_fields fields = {0};
    const char *const headers[][2] = {{"x-a", " b:c "}, {"xy", "d"}, {"x-real-ip", "e"}, {"X-A", ""}};
    request_reset(&request);
    buf_add_text(&text, GET);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        buf_printf(&text, "%s:%s\r\n", headers[i][0], headers[i][1]);
        http2_request_add(&request, &fields, span_of(headers[i][0]), span_of(headers[i][1]));
    }
    http2_request_finish(&request, &fields);
    buf_add_text(&text, "\r\n");
    read_in_every_way(&reading, HTTP_REQUEST, false, buf_span(&text));
    assert_extensions(&reading.message, "x-a=b:c;X-A=;");
    assert_extensions(&request, "x-a=b:c;X-A=;");
    request_free(&reading.message);
    request_free(&request);

    text.len -= 2;
    for (int i = 0; i < 500; i++)
        buf_add_text(&text, "X-Remote-Group: a\r\n");
    buf_add_text(&text, "\r\n");
    ck_assert_int_eq(status_of(HTTP_REQUEST, buf_span(&text)), 200);
}
END_TEST

START_TEST(answers)
{
    const struct {
        const char *text;
        int status;
    } cases[] = {
        {"HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n", 200},
        {"HTTP/1.1 304 x\r\nContent-Length: 5\r\n\r\n", 200},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;a\r\nb\r\n0\r\nA: b\r\n\r\n", 200},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n", 0},
        {"HTTP/1.0 200 OK\r\n\r\nuntil the end", 0},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\na", 0},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 9\r\n\r\n0\r\n\r\n", 200},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\ncontent-length:1\r\n\r\na", 200},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n 2\r\n\r\nab", 400},
        {"HTTP/1.1 200 OK\nContent-Length: 1\n\na", 200},
        {"HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n1\na\n0\n\n", 400},
        {"HTTP/1.1 200 OK\r\n b\r\n\r\n", 400},
        {"HTTP/1.1 200 OK\r\nLocation: a\r\n b\rc\r\n\r\n", 400},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n", 400},
        {"HTTP/1.1 200 OK\r\nLocation: a\r\n b\r\n\r\n", 0},
        {"HTTP/1.1 2000 OK\r\n\r\n", 400},
        {"SSH-2.0\r\n\r\n", 400},
    };
    EACH (c, cases)
        ck_assert_msg(status_of(HTTP_RESPONSE, span_of(c->text)) == c->status, "%s", c->text);
}
END_TEST

START_TEST(http2_has_the_same_rules)
{
    static char filler[32 * KIB];
    const struct {
        size_t path_len;
        const char *name;
        struct span value;
        size_t times;
        enum outcome outcome;
    } cases[] = {
        {16 * KIB, "host", SPAN("a"), 1, OUTCOME_OK},
        {16 * KIB + 1, "", SPAN(""), 0, OUTCOME_URL_TOO_LONG},
        {1, "host", SPAN("b"), 1, OUTCOME_BAD_REQUEST},
        {1, "authorization", SPAN("a"), 2, OUTCOME_BAD_REQUEST},
        {1, "accept", SPAN("a\r\nb: c"), 1, OUTCOME_BAD_REQUEST},
        {1, "x-a", SPAN("a\nx-b: c"), 1, OUTCOME_BAD_REQUEST},
        {1, "x-remote-group", SPAN("a"), 500, OUTCOME_OK},
        {1, "content-length", SPAN("65537"), 1, OUTCOME_BODY_TOO_LARGE},
        {1, "unknown", SPAN("a"), 99, OUTCOME_OK},
        {1, "unknown", SPAN("a"), 100, OUTCOME_HEADERS_TOO_LARGE},
        {1, "accept", {filler, sizeof filler}, 1, OUTCOME_HEADERS_TOO_LARGE},
    };
    memset(filler, '/', sizeof filler);
    EACH (c, cases) {
        struct request request = {0};
        struct http2_fields fields = {0};
        request_reset(&request);
        http2_request_add(&request, &fields, SPAN(":method"), SPAN("GET"));
        http2_request_add(&request, &fields, SPAN(":authority"), SPAN("a"));
        http2_request_add(&request, &fields, SPAN(":path"), (struct span){filler, c->path_len});
        for (size_t i = 0; i < c->times; i++)
            http2_request_add(&request, &fields, span_of(c->name), c->value);
        http2_request_finish(&request, &fields);
        ck_assert_int_eq(request.refusal.outcome, c->outcome);
        ck_assert(c->outcome != OUTCOME_OK || request.path.len == c->path_len);
        request_free(&request);
    }
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, ambiguous_requests_are_refused);
    tcase_add_test(tests, limits_are_exact);
    tcase_add_test(tests, requests_are_understood);
    tcase_add_test(tests, the_host_is_read_without_its_port_and_brackets);
    tcase_add_test(tests, extensions_are_kept_in_order_and_groups_are_not_counted);
    tcase_add_test(tests, answers);
    tcase_add_test(tests, http2_has_the_same_rules);
}
