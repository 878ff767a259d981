// Input: a bearer token; and again as three lines, the header, claims and signature of a JWT.
#include "checks.h"
#include "gate/auth/jwt.h"
#include "signer.h"

#include <openssl/rsa.h>

#define NOW INT64_C(1700000000)

static struct key_set keys;
static EVP_PKEY *ec_key;

static void make_keys(void)
{
    AUTO_BUF struct buf jwks = {0};
    EVP_PKEY *rsa_key = EVP_RSA_gen(2048);
    ec_key = EVP_EC_gen("P-256");
    buf_add_text(&jwks, "{\"keys\":[");
    add_jwk(&jwks, rsa_key, "rsa");
    buf_add_char(&jwks, ',');
    add_jwk(&jwks, ec_key, "ec");
    buf_add_text(&jwks, "]}");
    REQUIRE(key_set_parse(&keys, buf_span(&jwks)) && keys.count == 2);
    EVP_PKEY_free(rsa_key);
}

static void require_unsigned(struct span token)
{
    enum token_standing standing = token_screen(&keys, token, NOW);
    REQUIRE(standing != TOKEN_SIGNED && standing != TOKEN_EXPIRED && token_expiry(token) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf token = {0};
    struct span input = {(const char *)data, size};
    if (!ec_key)
        make_keys();
    require_unsigned(input);

    struct span header = span_cut(&input, '\n');
    struct span claims = span_cut(&input, '\n');
    make_token(&token, header, claims, NULL);
    buf_add(&token, input);
    require_unsigned(buf_span(&token));

    AUTO_JSON cJSON *fields = json_parse_strict(header);
    if (!json_string_is(fields, "kid", "ec") || input.len > 0)
        return 0;
    enum token_standing standing = token_screen(&keys, make_token(&token, header, claims, ec_key), NOW);
    AUTO_JSON cJSON *claimed = json_parse_strict(claims);
    const cJSON *expiry = json_get_member(claimed, "exp");
    REQUIRE(standing != TOKEN_UNKNOWN_KEY);
    REQUIRE(standing == TOKEN_FORGED || json_string_is(fields, "alg", "ES256"));
    if (claimed && standing == TOKEN_EXPIRED)
        REQUIRE(cJSON_IsNumber(expiry) && expiry->valuedouble < NOW - 60);
    // An identity is cached until then.
    if (cJSON_IsNumber(expiry) && expiry->valuedouble >= 0 && expiry->valuedouble < 1e15)
        REQUIRE((double)token_expiry(buf_span(&token)) <= expiry->valuedouble);
    return 0;
}
