// Makes keys, their JWKs and signed tokens with OpenSSL alone. The unit tests use it too.
#pragma once

#include "fuzz.h"
#include "lib/base/buf.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>

static inline void add_base64url(struct buf *out, struct span bytes)
{
    REQUIRE(buf_reserve(out, bytes.len * 4 / 3 + 4));
    char *text = out->data + out->len;
    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.ptr, (int)bytes.len);
    for (; *text && *text != '='; text++, out->len++)
        *text = *text == '+' ? '-' : *text == '/' ? '_' : *text;
}

static inline void add_key_number(struct buf *out, const char *name, const EVP_PKEY *key,
                                  const char *parameter, int size)
{
    unsigned char bytes[512];
    BIGNUM *number = NULL;
    REQUIRE(EVP_PKEY_get_bn_param(key, parameter, &number) && BN_bn2binpad(number, bytes, size) == size);
    buf_printf(out, ",\"%s\":\"", name);
    add_base64url(out, (struct span){(const char *)bytes, (size_t)size});
    buf_add_char(out, '"');
    BN_free(number);
}

// For an RSA or a P-256 key.
static inline void add_jwk(struct buf *out, const EVP_PKEY *key, const char *id)
{
    buf_printf(out, "{\"use\":\"sig\",\"kid\":\"%s\"", id);
    if (EVP_PKEY_is_a(key, "RSA")) {
        buf_add_text(out, ",\"kty\":\"RSA\",\"alg\":\"RS256\"");
        add_key_number(out, "n", key, OSSL_PKEY_PARAM_RSA_N, EVP_PKEY_get_size(key));
        add_key_number(out, "e", key, OSSL_PKEY_PARAM_RSA_E, 3);
    } else {
        buf_add_text(out, ",\"kty\":\"EC\",\"crv\":\"P-256\",\"alg\":\"ES256\"");
        add_key_number(out, "x", key, OSSL_PKEY_PARAM_EC_PUB_X, 32);
        add_key_number(out, "y", key, OSSL_PKEY_PARAM_EC_PUB_Y, 32);
    }
    buf_add_char(out, '}');
}

// Replaces the contents of `out`. Without a key, the token ends in the dot before the signature.
static inline struct span make_token(struct buf *out, struct span header, struct span claims, EVP_PKEY *key)
{
    unsigned char signature[512];
    size_t len = key ? sizeof signature : 0;
    buf_clear(out);
    add_base64url(out, header);
    buf_add_char(out, '.');
    add_base64url(out, claims);
    if (key) {
        EVP_MD_CTX *context = EVP_MD_CTX_new();
        REQUIRE(EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestSign(context, signature, &len, (const unsigned char *)out->data, out->len) == 1);
        EVP_MD_CTX_free(context);
    }
    if (key && EVP_PKEY_is_a(key, "EC")) {
        const unsigned char *der = signature;
        ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)len);
        len = (size_t)BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, 32);
        len += (size_t)BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + 32, 32);
        ECDSA_SIG_free(pair);
    }
    buf_add_char(out, '.');
    add_base64url(out, (struct span){(const char *)signature, len});
    return buf_span(out);
}
