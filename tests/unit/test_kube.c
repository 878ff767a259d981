#include "../fuzz/signer.h"
#include "gate/auth/jwt.h"
#include "gate/upstream/node_table.h"
#include "lib/kube/kubeconfig.h"
#include "lib/kube/review.h"
#include "unit.h"

#include <openssl/hmac.h>
#include <openssl/rsa.h>
#include <unistd.h>

#define CONTEXT "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
#define CLUSTER(fields) "clusters: [{name: k, cluster: {" fields "}}]\n"
#define USER(fields) "users: [{name: u, user: {" fields "}}]\n"
#define SERVER "server: 'https://api:6443', "

START_TEST(kubeconfig_paths_start_at_its_folder)
{
    AUTO_ARENA struct arena arena = {0};
    struct kubeconfig config;
    struct error error;
    ck_assert(kubeconfig_parse(
        SPAN(CONTEXT CLUSTER(SERVER "certificate-authority: ca.crt, tls-server-name: b, proxy-url: ''") USER(
            "token: t, tokenFile: /token, client-certificate-data: YQ==, client-key: ../k, exec: {}")),
        "/etc/gate/config", NULL, &arena, &config, &error));
    ck_assert(config.remote.url.port == 6443 && !config.remote.skip_verification && !config.exec);
    ck_assert_str_eq(config.remote.server_name, "b");
    ck_assert_str_eq(config.remote.ca.path, "/etc/gate/ca.crt");
    ck_assert_str_eq(config.remote.key.path, "/etc/gate/../k");
    ck_assert_str_eq(config.remote.token.path, "/token");
    assert_span(config.remote.certificate.text, "a");

    ck_assert(kubeconfig_parse(SPAN(CONTEXT CLUSTER(SERVER) USER("exec: {command: login}")), "config", "c",
                               &arena, &config, &error));
    ck_assert_str_eq(node_get(config.exec, "command")->text, "login");
}
END_TEST

START_TEST(kubeconfig_errors)
{
    const char *const cases[][2] = {
        {"a: ]", "line 1: not valid YAML"},
        {"text", "this is not a kubeconfig"},
        {"kind: Config", "there is no current-context"},
        {"current-context: []", "line 1: current-context must be a string"},
        {"current-context: d", "contexts has no entry named \"d\""},
        {"current-context: c\ncontexts: c", "line 2: contexts must be a list"},
        {"current-context: c\ncontexts: [{name: c, context: k}]", "line 2: context must be a mapping"},
        {"current-context: c\ncontexts: [{name: c, context: {cluster: []}}]",
         "line 2: cluster must be a string"},
        {"current-context: c\ncontexts: [{name: c}]", "the context \"c\" names no cluster"},
        {CONTEXT CLUSTER(SERVER), "users has no entry named \"u\""},
        {CONTEXT CLUSTER("") USER(""), "the context's cluster has no server"},
        {CONTEXT CLUSTER("server: api") USER(""), "line 3: server: the URL must start with"},
        {CONTEXT CLUSTER(SERVER "proxy-url: a") USER(""), "line 3: proxy-url is not supported"},
        {CONTEXT CLUSTER(SERVER "tls-server-name: a/b") USER(""), "line 3: tls-server-name must be"},
        {CONTEXT CLUSTER(SERVER "certificate-authority: a, insecure-skip-tls-verify: true") USER(""),
         "line 3: give a certificate authority or"},
        {CONTEXT CLUSTER(SERVER) USER("client-key: a, client-key-data: YQ=="),
         "line 4: give client-key or client-key-data"},
        {CONTEXT CLUSTER(SERVER) USER("client-key-data: s3cret!"),
         "line 4: client-key-data must be PEM text in base64"},
        {CONTEXT CLUSTER(SERVER) USER("client-key: a"),
         "the context's user needs a client certificate and its key"},
        {CONTEXT CLUSTER(SERVER) USER("password: s3cret"), "line 4: password is not supported"},
        {CONTEXT CLUSTER(SERVER) USER("as-groups: [a]"), "line 4: as-groups is not supported"},
    };
    EACH (c, cases) {
        AUTO_ARENA struct arena arena = {0};
        struct kubeconfig config;
        struct error error;
        ck_assert_msg(!kubeconfig_parse(span_of((*c)[0]), "config", NULL, &arena, &config, &error), "%s",
                      (*c)[0]);
        ck_assert(span_starts_with(span_of(error.text), SPAN("config: ")) && !strstr(error.text, "s3cret"));
        assert_contains(error.text, (*c)[1]);
    }
}
END_TEST

START_TEST(the_first_kubeconfig_to_define_a_name_wins)
{
    AUTO_ARENA struct arena arena = {0};
    char first[] = "/tmp/kubelet-gate-test-XXXXXX", second[] = "/tmp/kubelet-gate-test-XXXXXX";
    int fds[] = {mkstemp(first), mkstemp(second)};
    dprintf(fds[0], USER("token: first"));
    dprintf(fds[1], CONTEXT CLUSTER(SERVER) USER("token: second"));
    struct kubeconfig_choice choice = {.paths = {(const char *[]){first, second}, 2}};
    struct kubeconfig config;
    struct error error;
    bool loaded = kubeconfig_load(&choice, &arena, NULL, &config, &error);
    ck_assert(close(fds[0]) == 0 && close(fds[1]) == 0 && unlink(first) == 0 && unlink(second) == 0 &&
              loaded);
    assert_span(config.remote.token.text, "first");
    ck_assert(!kubeconfig_load(&choice, &arena, NULL, &config, &error));
    assert_contains(error.text, first);
    ck_assert(!kubeconfig_load(&(struct kubeconfig_choice){0}, &arena, NULL, &config, &error));
    assert_contains(error.text, "give 1 to 1024 kubeconfig files");
}
END_TEST

#define TOKEN_STATUS(fields) "{'kind':'TokenReview','status':{" fields "}}"
#define ALICE "'user':{'username':'alice'},"

START_TEST(an_outage_is_never_a_bad_token)
{
    const struct strings audiences = {(const char *[]){"gate"}, 1};
    const struct {
        const char *body;
        enum review_answer answer;
        const char *reason;
    } cases[] = {
        {TOKEN_STATUS(ALICE "'authenticated':true,'audiences':['a','gate']"), REVIEW_ACCEPTED, ""},
        {TOKEN_STATUS(ALICE "'authenticated':true"), REVIEW_REFUSED, "another audience"},
        {TOKEN_STATUS(ALICE "'audiences':['gate']"), REVIEW_REFUSED, "does not accept"},
        {TOKEN_STATUS("'user':{'username':'system:anonymous'},'authenticated':true,'audiences':['gate']"),
         REVIEW_REFUSED, "does not accept"},
        {TOKEN_STATUS("'error':'s3cret has expired'"), REVIEW_REFUSED, "has expired"},
        {TOKEN_STATUS("'error':'[invalid bearer token, context deadline exceeded]'"), REVIEW_NO_VERDICT,
         "cannot reach"},
        {TOKEN_STATUS("'error':'x509: certificate has expired'"), REVIEW_NO_VERDICT, "cannot reach"},
        {TOKEN_STATUS("'error':'s3cret: dial tcp: connection refused'"), REVIEW_NO_VERDICT, "cannot reach"},
        {TOKEN_STATUS("'error':'[invalid bearer token, Post \\'https://hook\\': EOF]'"), REVIEW_NO_VERDICT,
         "cannot reach"},
        // Whatever the caller has put in its token steers nothing.
        {TOKEN_STATUS("'error':'[invalid bearer token, serviceaccounts \\'timeout-agent\\' not found]'"),
         REVIEW_REFUSED, "does not accept"},
        {TOKEN_STATUS("'error':'[invalid bearer token, service account expired/timeout has been deleted]'"),
         REVIEW_REFUSED, "does not accept"},
        {TOKEN_STATUS(
             "'error':'[invalid bearer token, token audiences [\\'dial tcp has expired\\'] is invalid]'"),
         REVIEW_REFUSED, "another audience"},
        {TOKEN_STATUS("'error':'oidc: verify token: unknown json web key type \\u0027i/o timeout\\u0027'"),
         REVIEW_REFUSED, "does not accept"},
        {TOKEN_STATUS("'error':'oidc: required claim team value does not match. Got = dial tcp, want = a'"),
         REVIEW_REFUSED, "does not accept"},
        {TOKEN_STATUS("'authenticated':true,'audiences':['gate']"), REVIEW_NO_VERDICT, "no usable user"},
        {TOKEN_STATUS(ALICE "'authenticated':'true'"), REVIEW_NO_VERDICT, "not a TokenReview"},
        {TOKEN_STATUS("'user':{'username':'admin\\u0000x'},'authenticated':true"), REVIEW_NO_VERDICT,
         "not a TokenReview"},
        {"{'kind':'Status','status':'Failure'}", REVIEW_NO_VERDICT, "not a TokenReview"},
        {"<html>", REVIEW_NO_VERDICT, "not a TokenReview"},
    };
    EACH (c, cases) {
        struct review_result result;
        token_review_read(span_of(quoted(c->body)), &audiences, &result);
        ck_assert_msg(result.answer == c->answer && !!result.identity == (c->answer == REVIEW_ACCEPTED), "%s",
                      c->body);
        assert_contains(result.reason, c->reason);
        ck_assert_ptr_null(strstr(result.reason, "s3cret"));
        identity_unref(result.identity);
    }
}
END_TEST

START_TEST(only_a_plain_yes_allows)
{
    const struct {
        const char *status;
        enum review_answer answer;
    } cases[] = {
        {"'allowed':true", REVIEW_ACCEPTED},
        {"'allowed':true,'evaluationError':'a'", REVIEW_ACCEPTED},
        {"'allowed':false", REVIEW_REFUSED},
        {"'allowed':false,'denied':true", REVIEW_REFUSED},
        {"", REVIEW_NO_VERDICT},
        {"'allowed':false,'evaluationError':'webhook failed'", REVIEW_NO_VERDICT},
        {"'Allowed':true", REVIEW_NO_VERDICT},
        {"'allowed':1", REVIEW_NO_VERDICT},
        {"'allowed':true,'denied':true", REVIEW_NO_VERDICT},
        {"'allowed':true,'allowed':false", REVIEW_NO_VERDICT},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf body = {0};
        struct review_result result;
        buf_printf(&body, "{\"kind\":\"SubjectAccessReview\",\"status\":{%s}}", quoted(c->status));
        access_review_read(buf_span(&body), &result);
        ck_assert_msg(result.answer == c->answer, "%s", c->status);
    }
}
END_TEST

START_TEST(reviews_are_written_whole)
{
    AUTO_BUF struct buf out = {0};
    struct identity *alice = identity_new("alice", &(struct strings){0});
    token_review_write(&out, SPAN("a\"b"), &(struct strings){(const char *[]){"x", "y"}, 2});
    access_review_write(&out, alice, &(struct check){.verb = SPAN("get"), .url = SPAN("/metrics")});
    access_review_write(&out, alice,
                        &(struct check){SPAN("get"), SPAN("g"), SPAN("v1"), SPAN("pods"), SPAN("log"),
                                        SPAN("a"), SPAN("b"), SPAN(""), SCOPE_POD});
    const char *const parts[] = {
        "'kind':'TokenReview','spec':{'token':'a\\'b','audiences':['x','y']}}",
        "'spec':{'user':'alice','groups':['system:authenticated'],'nonResourceAttributes':{'verb':'get','path':'/metrics'}}}",
        "'resourceAttributes':{'verb':'get','group':'g','version':'v1','resource':'pods','subresource':'log',"
        "'namespace':'a','name':'b'}}}",
    };
    EACH (part, parts)
        assert_contains(buf_string(&out), quoted(*part));
    identity_unref(alice);
}
END_TEST

START_TEST(tokens_are_screened_against_the_clusters_keys)
{
    AUTO_BUF struct buf jwks = {0}, token = {0};
    EVP_PKEY *rsa = EVP_RSA_gen(2048), *ec = EVP_EC_gen("P-256"), *stranger = EVP_EC_gen("P-256");
    struct key_set set = {0};
    ck_assert(!key_set_parse(&set, SPAN("{\"kind\":\"Status\"}")));
    buf_add_text(&jwks,
                 quoted("{'keys':[{'kty':'oct','kid':'a','k':'AA'},{'kty':'RSA','kid':'b','n':'','e':'AQAB'},"
                        "{'kty':'EC','kid':'c','crv':'P-256','x':'AA','y':'AA'},"
                        "{'kty':'RSA','kid':'d','alg':'PS256','n':'zzzz','e':'AQAB'},"));
    add_jwk(&jwks, rsa, "rsa");
    buf_add_char(&jwks, ',');
    add_jwk(&jwks, ec, "ec");
    buf_add_text(&jwks, "]}");
    ck_assert(key_set_parse(&set, buf_span(&jwks)) && set.count == 2);

    const struct {
        const char *header, *claims;
        EVP_PKEY *key;
        enum token_standing standing;
    } cases[] = {
        {"{'alg':'RS256','kid':'rsa'}", "{\"exp\":2000}", rsa, TOKEN_SIGNED},
        {"{'alg':'RS256','kid':'rsa'}", "{\"iss\":\"kubernetes/serviceaccount\"}", rsa, TOKEN_SIGNED},
        {"{'alg':'ES256','kid':'ec','typ':'JWT'}", "{\"exp\":940}", ec, TOKEN_SIGNED},
        {"{'alg':'ES256','kid':'ec'}", "{\"exp\":939}", ec, TOKEN_EXPIRED},
        {"{'alg':'ES256','kid':'ec'}", "{}", stranger, TOKEN_FORGED},
        {"{'alg':'ES256','kid':'ec'}", "{}", NULL, TOKEN_FORGED},
        {"{'alg':'ES256','kid':'rsa'}", "{}", ec, TOKEN_FORGED},
        {"{'alg':'none','kid':'rsa'}", "{}", NULL, TOKEN_FORGED},
        {"{'alg':'ES256','kid':'new'}", "{\"exp\":1}", stranger, TOKEN_UNKNOWN_KEY},
        {"{'alg':'RS256','kid':''}", "{}", rsa, TOKEN_UNKNOWN_KEY},
        {"{'alg':'RS256'}", "{}", rsa, TOKEN_OPAQUE},
    };
    EACH (c, cases) {
        make_token(&token, span_of(quoted(c->header)), span_of(c->claims), c->key);
        ck_assert_msg(token_screen(&set, buf_span(&token), 1000) == c->standing, "%s %s", c->header,
                      c->claims);
    }
    const char *const opaque[] = {"", "abcdef.0123456789abcdef", "a.b.c", "e30.e30.e30.e30.e30"};
    EACH (text, opaque)
        ck_assert(token_screen(&set, span_of(*text), 0) == TOKEN_OPAQUE &&
                  token_expiry(span_of(*text)) == INT64_MAX);

    // Anyone knows the public key, so it must never serve as an HMAC secret.
    unsigned char mac[32];
    make_token(&token, span_of(quoted("{'alg':'HS256','kid':'rsa'}")), SPAN("{\"exp\":2000.9}"), NULL);
    ck_assert(HMAC(EVP_sha256(), set.keys[0].pem.ptr, (int)set.keys[0].pem.len, (unsigned char *)token.data,
                   token.len - 1, mac, NULL));
    add_base64url(&token, (struct span){(const char *)mac, sizeof mac});
    ck_assert(token_screen(&set, buf_span(&token), 1000) == TOKEN_FORGED &&
              token_expiry(buf_span(&token)) == 2000);

    key_set_free(&set);
    EVP_PKEY_free(rsa);
    EVP_PKEY_free(ec);
    EVP_PKEY_free(stranger);
}
END_TEST

#define NODE(name, status) "{'metadata':{'name':'" name "','resourceVersion':'9'},'status':{" status "}}"
#define PAGE(next, items) \
    "{'kind':'NodeList','metadata':{'resourceVersion':'5','continue':'" next "'},'items':[" items "]}"
#define EVENT(type, node) "{'type':'" type "','object':" node "}"

START_TEST(the_node_table_follows_lists_and_events)
{
    const struct {
        const char *json;
        bool read;
        const char *nodes;
    } steps[] = {
        {PAGE("more",
              NODE("a",
                   "'addresses':[{'type':'Hostname','address':'a'},{'type':'InternalIP','address':'::2'}]")),
         true, "a=::2:10250 "},
        {PAGE(
             "",
             NODE(
                 "b",
                 "'addresses':[{'type':'InternalIP','address':'x\\u0000y'},{'type':'Hostname','address':'b'}],"
                 "'daemonEndpoints':{'kubeletEndpoint':{'Port':7}}")),
         true, "a=::2:10250 b=b:7 "},
        {EVENT("MODIFIED", NODE("a", "'addresses':[{'type':'ExternalIP','address':'::3'}]")), true,
         "a=:10250 b=b:7 "},
        {EVENT("DELETED", NODE("b", "")), true, "a=:10250 "},
        {EVENT("BOOKMARK", NODE("b", "")), true, "a=:10250 "},
        {EVENT("ADDED", NODE("B", "")), false, "a=:10250 "},
        {EVENT("ERROR", "{'code':410}"), false, "a=:10250 "},
        {"{'kind':'Status'}", false, "a=:10250 "},
        {PAGE("more", NODE("b", "'daemonEndpoints':{'kubeletEndpoint':{'Port':65537}}")), true,
         "a=:10250 b=:10250 "},
        {PAGE("", ""), true, "b=:10250 "},
    };
    struct node_table table =
        node_table_empty((struct strings){(const char *[]){"InternalIP", "Hostname"}, 2});
    AUTO_BUF struct buf next_page = {0};
    EACH (step, steps) {
        AUTO_BUF struct buf nodes = {0};
        struct span json = span_of(quoted(step->json));
        bool is_event = span_starts_with(json, SPAN("{\"type"));
        if (!is_event && next_page.len == 0)
            object_store_begin_list(&table.store);
        bool read = is_event ? object_store_read_event(&table.store, json)
                             : object_store_read_page(&table.store, json, &next_page);
        ck_assert_msg(read == step->read, "%s", step->json);
        ck_assert(!read || strcmp(table.store.resource_version, is_event ? "9" : "5") == 0);
        struct fetch_node node;
        for (struct span names = SPAN("a b"); names.len > 0;)
            if (node_table_find(&table, span_cut(&names, ' '), &node))
                buf_printf(&nodes, "%s=%s:%d ", node.name, node.host, node.port);
        assert_span(buf_span(&nodes), step->nodes);
    }
    node_table_free(&table);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, kubeconfig_paths_start_at_its_folder);
    tcase_add_test(tests, kubeconfig_errors);
    tcase_add_test(tests, the_first_kubeconfig_to_define_a_name_wins);
    tcase_add_test(tests, an_outage_is_never_a_bad_token);
    tcase_add_test(tests, only_a_plain_yes_allows);
    tcase_add_test(tests, reviews_are_written_whole);
    tcase_add_test(tests, tokens_are_screened_against_the_clusters_keys);
    tcase_add_test(tests, the_node_table_follows_lists_and_events);
}
