#include "lib/net/address.h"
#include "lib/net/listener.h"
#include "lib/net/loop.h"
#include "lib/net/pem.h"
#include "lib/net/socket_tls.h"
#include "lib/net/tls.h"
#include "lib/net/wide_output.h"
#include "unit.h"

#include <netinet/tcp.h>
#include <openssl/pem.h>
#include <unistd.h>

START_TEST(listen_addresses)
{
    const struct {
        const char *text, *ip;
        uint16_t port;
    } good[] = {
        {":10270", "::", 10270},
        {"192.0.2.1:0", "192.0.2.1", 0},
        {"[192.0.2.1]:1", "192.0.2.1", 1},
        {"[2001:DB8::1]:65535", "2001:db8::1", 65535},
        {"[::ffff:192.0.2.1]:1", "192.0.2.1", 1},
        {"localhost:80", "127.0.0.1", 80},
    };
    struct address address;
    struct error error;
    char ip[INET6_ADDRSTRLEN];
    EACH (c, good) {
        ck_assert_msg(address_parse(c->text, &address, &error), "%s", error.text);
        address_format_ip(&address, ip);
        ck_assert_str_eq(ip, c->ip);
        ck_assert_int_eq(address_port(&address), c->port);
    }
    const char *const bad[] = {"",        "80",      ":",     ":65536",  "::1:80", "[::1]",
                               "[::1]80", "[::1:80", "[]:80", "node:80", "unix:",  "127.1:80"};
    EACH (text, bad)
        ck_assert_msg(!address_parse(*text, &address, &error), "%s", *text);
    ck_assert(address_parse("unix:///run/a", &address, &error));
    ck_assert_str_eq(address.local.sun_path, "/run/a");
    address_format_ip(&address, ip);
    ck_assert(!ip[0] && !address_is_loopback(&address) && !address_is_routable(&address));
}
END_TEST

START_TEST(only_other_machines_are_routable)
{
    const struct {
        const char *ip;
        bool loopback, routable;
    } cases[] = {
        {"192.0.2.1", false, true},
        {"10.0.0.1", false, true},
        {"fd00::1", false, true},
        {"::ffff:10.0.0.1", false, true},
        {"127.9.9.9", true, false},
        {"::1", true, false},
        {"::ffff:127.0.0.1", true, false},
        {"0.0.0.0", false, false},
        {"::", false, false},
        {"169.254.0.1", false, false},
        {"::ffff:169.254.0.1", false, false},
        {"::127.0.0.1", false, false},
        {"fe80::1", false, false},
        {"224.0.0.1", false, false},
        {"ff02::1", false, false},
        {"255.255.255.255", false, false},
    };
    EACH (c, cases) {
        struct address address;
        ck_assert(address_from_ip(c->ip, 1, &address));
        ck_assert_msg(address_is_loopback(&address) == c->loopback &&
                          address_is_routable(&address) == c->routable,
                      "%s", c->ip);
    }
}
END_TEST

START_TEST(urls)
{
    const char *const cases[][2] = {
        {"https://node-1", "tls node-1 443  "}, {"http://[::1]:8/a?b", "plain ::1 8 /a?b "},
        {"http://a/", "plain a 80 / "},         {"unix:run/a", "plain localhost 0  run/a"},
        {"unix:", "must have 1 to 107 bytes"},  {"node-1:443", "must start with https://"},
        {"https://", "no valid host"},          {"https://user@a", "no valid host"},
        {"https://user:s3cret@a", "the URL"},   {"https://a?b", "no valid host"},
        {"https://a:0", "port must be"},        {"https://a:65536", "port must be"},
        {"https://a/b c", "percent-encoded"},   {"https://a/#b", "percent-encoded"},
    };
    EACH (c, cases) {
        struct url url;
        struct error result;
        if (url_parse((*c)[0], &url, &result))
            error_set(&result, "%s %s %d %s %s", url.secure ? "tls" : "plain", url.host, url.port, url.path,
                      url.socket_path);
        assert_contains(result.text, (*c)[1]);
        ck_assert_ptr_null(strstr(result.text, "s3cret"));
    }
}
END_TEST

static void add_pair(struct buf *certificate_pem, struct buf *key_pem, time_t expiry, const char *password)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    BIO *out = BIO_new(BIO_s_mem());
    char text[2048];
    ck_assert(X509_set_pubkey(certificate, key) && ASN1_TIME_set(X509_getm_notBefore(certificate), 0) &&
              ASN1_TIME_set(X509_getm_notAfter(certificate), expiry) &&
              X509_sign(certificate, key, EVP_sha256()) && PEM_write_bio_X509(out, certificate));
    buf_add(certificate_pem, (struct span){text, (size_t)BIO_read(out, text, sizeof text)});
    ck_assert(PEM_write_bio_PrivateKey(out, key, password ? EVP_aes_128_cbc() : NULL, NULL, 0, NULL,
                                       (void *)password));
    buf_add(key_pem, (struct span){text, (size_t)BIO_read(out, text, sizeof text)});
    BIO_free(out);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

// 0 if the text is refused.
static int64_t trust_expiry(struct span pem)
{
    int64_t expiry;
    X509_STORE *store = pem_read_trust(pem, &expiry, &(struct error){0});
    expiry = store ? expiry : 0;
    X509_STORE_free(store);
    return expiry;
}

START_TEST(a_bundle_that_is_cut_short_is_no_shorter_bundle)
{
    AUTO_BUF struct buf pem = {0}, keys = {0}, edited = {0};
    add_pair(&pem, &keys, 2000, NULL);
    size_t first = pem.len;
    add_pair(&pem, &keys, 1000, NULL);
    for (size_t len = 0; len <= pem.len; len++) {
        int64_t expected = len >= pem.len - 1 ? 1000 : len == first || len == first - 1 ? 2000 : 0;
        ck_assert_msg(trust_expiry(span_head(buf_span(&pem), len)) == expected, "cut at %zu of %zu", len,
                      pem.len);
    }
    buf_add_text(&edited, "# a comment\r\n");
    add_with_crlf(&edited, buf_span(&pem));
    buf_add(&edited, buf_span(&keys));
    ck_assert_int_eq(trust_expiry(buf_span(&edited)), 1000);
}
END_TEST

START_TEST(a_key_must_be_the_leafs_and_readable)
{
    AUTO_BUF struct buf chain = {0}, key = {0}, other = {0}, encrypted = {0};
    add_pair(&chain, &key, 2000, NULL);
    add_pair(&chain, &other, 1000, NULL);
    add_pair(&chain, &encrypted, 1000, "password");
    const struct {
        struct span chain, key;
        const char *problem;
    } bad[] = {
        {buf_span(&key), buf_span(&key), "no PEM certificate found"},
        {buf_span(&chain), buf_span(&other), "does not belong"},
        {buf_span(&chain), buf_span(&encrypted), "not encrypted"},
        {buf_span(&chain), span_head(buf_span(&key), 100), "must be whole"},
    };
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    int64_t expiry;
    struct error error;
    EACH (c, bad) {
        ck_assert(!pem_use_pair(context, c->chain, c->key, &expiry, &error));
        assert_contains(error.text, c->problem);
    }
    ck_assert(pem_use_pair(context, buf_span(&chain), buf_span(&key), &expiry, &error) && expiry == 2000);
    SSL_CTX_free(context);
}
END_TEST

static void note_time(void *context)
{
    int64_t *rang_at = context;
    ck_assert_int_eq(*rang_at, 0);
    *rang_at = loop_now();
}

START_TEST(a_timer_rings_once_and_only_for_its_last_start)
{
    struct error error;
    ck_assert(loop_init(&error));
    int64_t start = loop_now(), rang_at[3] = {0};
    struct timer *later = timer_new(note_time, &rang_at[0]), *sooner = timer_new(note_time, &rang_at[1]),
                 *stopped = timer_new(note_time, &rang_at[2]);
    timer_start(later, 1);
    timer_stop(later);
    timer_start(later, 30);
    timer_start(sooner, HOUR);
    timer_start(sooner, 10);
    timer_start(stopped, 5);
    timer_stop(stopped);
    while (rang_at[0] == 0 || rang_at[1] == 0)
        loop_run_for(20);
    loop_run_for(20);
    ck_assert(rang_at[0] >= start + 30 && rang_at[1] >= start + 10 && rang_at[2] == 0);
    timer_free(later);
    timer_free(sooner);
    timer_free(stopped);
    loop_close();
}
END_TEST

// Two ends of TLS, between which the test carries the bytes.
struct tls_pair {
    struct socket_tls client, server;
    struct buf to_server, to_client;
};

static bool shake_hands_once(struct socket_tls *tls, struct buf *input)
{
    tls->input = buf_span(input);
    enum tls_step step = socket_tls_shake_hands(tls);
    ck_assert_msg(step != TLS_CLOSED, "%s", tls->problem);
    buf_consume(input, input->len - tls->input.len);
    return step == TLS_DONE;
}

static void connect_pair(struct tls_pair *pair, SSL_CTX *client, SSL_CTX *server)
{
    static const struct tls_names names = {.host = "localhost"};
    ck_assert(socket_tls_start(&pair->client, tls_client_new(client, &names), &pair->to_server));
    ck_assert(socket_tls_start(&pair->server, tls_server_new(server), &pair->to_client));
    for (bool client_done = false, server_done = false; !client_done || !server_done;) {
        client_done = client_done || shake_hands_once(&pair->client, &pair->to_client);
        server_done = server_done || shake_hands_once(&pair->server, &pair->to_server);
    }
}

static void assert_carries_text(struct socket_tls *from, struct socket_tls *to)
{
    static char text[TLS_RECORD_SIZE];
    size_t len = 0;
    socket_tls_write(from, SPAN("hello"));
    socket_tls_flush(from);
    to->input = buf_span(from->outgoing);
    ck_assert_int_eq(socket_tls_read(to, text, &len), TLS_DONE);
    assert_span(((struct span){text, len}), "hello");
    buf_clear(from->outgoing);
}

static void assert_no_exchange_key_and_close(struct socket_tls *tls)
{
    EVP_PKEY *keys[2] = {0};
    SSL_get_tmp_key(tls->ssl, &keys[0]);
    SSL_get_peer_tmp_key(tls->ssl, &keys[1]);
    EACH (key, keys) {
        ck_assert(!*key || !EVP_PKEY_get0_provider(*key));
        EVP_PKEY_free(*key);
    }
    socket_tls_stop(tls);
    socket_tls_free(tls);
    buf_free(tls->outgoing);
}

START_TEST(connections_share_a_servers_certificate_and_keep_no_key_of_the_exchange)
{
    const struct tls_server_options options = {.min_version = "VersionTLS12"};
    struct error error;
    int64_t expiry;
    SSL_CTX *servers[2];
    X509_STORE *trust = X509_STORE_new();
    EACH (server, servers) {
        ck_assert((*server = tls_server_context(&options, &error)));
        ck_assert(tls_use_self_signed(*server, "node", &expiry, &error));
        ck_assert(X509_STORE_add_cert(trust, SSL_CTX_get0_certificate(*server)));
    }
    ck_assert(SSL_CTX_set1_groups_list(servers[1], "P-384")); // which costs a second hello
    SSL_CTX *client = tls_client_context(trust, false);
    SSL_CTX_set_max_proto_version(client, _i ? TLS1_3_VERSION : TLS1_2_VERSION);
    if (!_i)
        ck_assert(SSL_CTX_set1_groups_list(servers[1], "P-384:P-256")); // TLS 1.2 needs the certificate's too

    struct tls_pair pairs[4] = {0};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        connect_pair(&pairs[i], client, servers[i % 2]);
        const X509 *seen = SSL_get0_peer_certificate(pairs[i].client.ssl);
        ck_assert_int_eq(X509_cmp(seen, SSL_CTX_get0_certificate(servers[i % 2])), 0);
        ck_assert_ptr_eq(seen, SSL_get0_peer_certificate(pairs[i % 2].client.ssl));
    }
    EACH (pair, pairs) {
        ck_assert(!_i || SSL_key_update(pair->client.ssl, SSL_KEY_UPDATE_REQUESTED));
        assert_carries_text(&pair->client, &pair->server);
        assert_carries_text(&pair->server, &pair->client);
        assert_no_exchange_key_and_close(&pair->client);
        assert_no_exchange_key_and_close(&pair->server);
    }
    SSL_CTX_free(client);
    EACH (server, servers)
        SSL_CTX_free(*server);
}
END_TEST

struct tcp_pair {
    int sender, receiver;
};

static struct tcp_pair connect_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), receiver = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(listener, (struct sockaddr *)&address, len) == 0 && listen(listener, 1) == 0);
    ck_assert(getsockname(listener, (struct sockaddr *)&address, &len) == 0);
    ck_assert(connect(receiver, (struct sockaddr *)&address, len) == 0);
    struct tcp_pair pair = {accept(listener, NULL, NULL), receiver};
    close(listener);
    socket_tune(pair.sender);
    return pair;
}

static int room_in_kernel(int fd)
{
    int bytes;
    ck_assert(getsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, &(socklen_t){sizeof bytes}) == 0);
    return bytes;
}

// In the second round, every holder has output that its peer does not read.
START_TEST(wide_output_passes_from_an_idle_socket_to_a_busy_one)
{
    static const char filling[64 * KIB];
    struct tcp_pair holders[WIDE_OUTPUT_LIMIT], late = connect_on_loopback();
    int usual = room_in_kernel(late.sender), still_wide = 0;
    EACH (holder, holders) {
        *holder = connect_on_loopback();
        wide_output_ask(holder->sender);
        while (_i && send(holder->sender, filling, sizeof filling, MSG_DONTWAIT) > 0)
            continue;
    }
    for (int i = 0; i < WIDE_OUTPUT_LIMIT; i++)
        wide_output_ask(late.sender);
    ck_assert_int_eq(room_in_kernel(late.sender) > usual, !_i);
    EACH (holder, holders) {
        still_wide += room_in_kernel(holder->sender) > usual;
        wide_output_forget(holder->sender);
    }
    ck_assert_int_eq(still_wide, WIDE_OUTPUT_LIMIT - !_i);
    wide_output_ask(late.sender);
    ck_assert_int_gt(room_in_kernel(late.sender), usual);
    wide_output_forget(late.sender);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, wide_output_passes_from_an_idle_socket_to_a_busy_one, 0, 2);
    tcase_add_test(tests, a_timer_rings_once_and_only_for_its_last_start);
    tcase_add_loop_test(tests, connections_share_a_servers_certificate_and_keep_no_key_of_the_exchange, 0, 2);
    tcase_add_test(tests, listen_addresses);
    tcase_add_test(tests, only_other_machines_are_routable);
    tcase_add_test(tests, urls);
    tcase_add_test(tests, a_bundle_that_is_cut_short_is_no_shorter_bundle);
    tcase_add_test(tests, a_key_must_be_the_leafs_and_readable);
}
