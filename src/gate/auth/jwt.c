#include "gate/auth/jwt.h"

#include "lib/base/base64.h"
#include "lib/base/json.h"

#include <errno.h>
#include <jwt.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

// What the API server grants for clocks that differ.
#define LEEWAY_SECONDS 60
#define RSA_MODULUS_LIMIT KIB

static bool decode_member(const cJSON *key, const char *name, struct buf *out)
{
    size_t before = out->len;
    return base64url_decode(span_of(json_get_string(key, name)), out) && out->len > before;
}

static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return key;
}

static BIGNUM *read_number(const cJSON *jwk, const char *name)
{
    AUTO_BUF struct buf bytes = {0};
    bool ok = decode_member(jwk, name, &bytes) && bytes.len <= RSA_MODULUS_LIMIT;
    return ok ? BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.len, NULL) : NULL;
}

static EVP_PKEY *read_rsa_key(const cJSON *jwk, OSSL_PARAM_BLD *builder)
{
    BIGNUM *modulus = read_number(jwk, "n");
    BIGNUM *exponent = read_number(jwk, "e");
    bool ok = modulus && exponent && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
    EVP_PKEY *key = ok ? build_key("RSA", builder) : NULL;
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

static EVP_PKEY *read_ec_key(const cJSON *jwk, OSSL_PARAM_BLD *builder)
{
    AUTO_BUF struct buf point = {0};
    buf_add_char(&point, POINT_CONVERSION_UNCOMPRESSED);
    bool ok = decode_member(jwk, "x", &point) && decode_member(jwk, "y", &point) &&
              OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME,
                                              json_get_string(jwk, "crv"), 0) &&
              OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len);
    return ok ? build_key("EC", builder) : NULL;
}

// The one algorithm that Kubernetes signs with for a key of this kind.
static const char *algorithm_of(const cJSON *jwk)
{
    static const char *const curves[][2] = {{"P-256", "ES256"}, {"P-384", "ES384"}, {"P-521", "ES512"}};
    for (size_t i = 0; i < COUNT_OF(curves) && json_string_is(jwk, "kty", "EC"); i++)
        if (json_string_is(jwk, "crv", curves[i][0]))
            return curves[i][1];
    return json_string_is(jwk, "kty", "RSA") ? "RS256" : NULL;
}

// libjwt 1.10 takes keys only as PEM.
static void add_key(struct key_set *set, const cJSON *jwk)
{
    const char *id = json_get_string(jwk, "kid");
    const char *algorithm = algorithm_of(jwk);
    if (!id || !id[0] || !algorithm ||
        (json_get_member(jwk, "alg") && !json_string_is(jwk, "alg", algorithm)))
        return;

    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY *key = !builder              ? NULL
                    : algorithm[0] == 'R' ? read_rsa_key(jwk, builder)
                                          : read_ec_key(jwk, builder);
    BIO *pem = BIO_new(BIO_s_mem());
    if (key && pem && PEM_write_bio_PUBKEY(pem, key)) {
        char *text;
        size_t len = (size_t)BIO_get_mem_data(pem, &text);
        set->keys[set->count].id = arena_string(&set->arena, span_of(id));
        set->keys[set->count].algorithm = algorithm;
        set->keys[set->count].pem = (struct span){arena_string(&set->arena, (struct span){text, len}), len};
        set->count += set->keys[set->count].id && set->keys[set->count].pem.ptr;
    }
    BIO_free(pem);
    EVP_PKEY_free(key);
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
}

bool key_set_parse(struct key_set *set, struct span json)
{
    AUTO_JSON cJSON *document = json_parse_strict(json);
    const cJSON *keys = json_get_array(document, "keys");
    const cJSON *jwk;
    cJSON_ArrayForEach (jwk, keys)
        if (set->count < SIGNING_KEY_LIMIT)
            add_key(set, jwk);
    return keys != NULL;
}

void key_set_free(struct key_set *set)
{
    arena_free(&set->arena);
    set->count = 0;
}

// Part 0 of a JWT is its header, part 1 its claims. libjwt cannot read either without the key.
static cJSON *read_part(struct span token, int index)
{
    AUTO_BUF struct buf text = {0};
    struct span parts[] = {span_cut(&token, '.'), SPAN("")};
    bool three_parts = span_has(token, '.');
    parts[1] = span_cut(&token, '.');
    if (!three_parts || span_has(token, '.') || !base64url_decode(parts[index], &text))
        return NULL;
    return json_parse(buf_span(&text));
}

int64_t token_expiry(struct span token)
{
    errno = 0;
    AUTO_JSON cJSON *claims = read_part(token, 1);
    const cJSON *expiry = json_get_member(claims, "exp");
    if (!cJSON_IsNumber(expiry) || expiry->valuedouble > 1e15)
        return errno == ENOMEM ? 0 : INT64_MAX;
    return (int64_t)MAX(expiry->valuedouble, 0);
}

static enum token_standing verify(struct span token, struct span pem, int64_t now_seconds)
{
    AUTO_BUF struct buf text = {.secret = true};
    jwt_t *jwt = NULL;
    buf_add(&text, token);
    errno = 0;
    int result = jwt_decode(&jwt, buf_string(&text), (const unsigned char *)pem.ptr, (int)pem.len);
    bool out_of_memory = text.failed || result == ENOMEM || errno == ENOMEM;
    long expiry = result == 0 ? jwt_get_grant_int(jwt, "exp") : 0;
    jwt_free(jwt);
    ERR_clear_error();
    if (result != 0)
        return out_of_memory ? TOKEN_OPAQUE : TOKEN_FORGED;
    return expiry > 0 && expiry < now_seconds - LEEWAY_SECONDS ? TOKEN_EXPIRED : TOKEN_SIGNED;
}

enum token_standing token_screen(const struct key_set *set, struct span token, int64_t now_seconds)
{
    AUTO_JSON cJSON *header = span_has(token, '\0') ? NULL : read_part(token, 0);
    if (!json_get_string(header, "kid"))
        return TOKEN_OPAQUE;
    for (size_t i = 0; i < set->count; i++) {
        if (!json_string_is(header, "kid", set->keys[i].id))
            continue;
        // libjwt would do as the header says, and take a public key for an HMAC secret.
        if (!json_string_is(header, "alg", set->keys[i].algorithm))
            return TOKEN_FORGED;
        return verify(token, set->keys[i].pem, now_seconds);
    }
    return TOKEN_UNKNOWN_KEY;
}
