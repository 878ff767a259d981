#include "lib/formats/seal.h"

#include "lib/base/file.h"

#include <endian.h>
#include <openssl/cms.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#define NONCE_SIZE 12
#define LEAST_SECURITY_BITS 112 // RSA with 2,048 bits

static bool add_recipient(CMS_ContentInfo *cms, X509 *recipient)
{
    CMS_RecipientInfo *info = CMS_add1_recipient_cert(cms, recipient, CMS_KEY_PARAM);
    if (!info || !EVP_PKEY_is_a(X509_get0_pubkey(recipient), "RSA"))
        return info != NULL;
    EVP_PKEY_CTX *wrapping = CMS_RecipientInfo_get0_pkey_ctx(info);
    return EVP_PKEY_CTX_set_rsa_padding(wrapping, RSA_PKCS1_OAEP_PADDING) > 0 &&
           EVP_PKEY_CTX_set_rsa_oaep_md(wrapping, EVP_sha256()) > 0;
}

static bool write_envelope(X509 *recipient, const unsigned char key[SEAL_KEY_SIZE], struct buf *out)
{
    unsigned char *der = NULL;
    BIO *content = BIO_new_mem_buf(key, SEAL_KEY_SIZE);
    CMS_ContentInfo *cms = CMS_encrypt(NULL, NULL, EVP_aes_256_gcm(), CMS_BINARY | CMS_PARTIAL);
    bool sealed =
        content && cms && add_recipient(cms, recipient) && CMS_final(cms, content, NULL, CMS_BINARY);
    int len = sealed ? i2d_CMS_ContentInfo(cms, &der) : 0;
    if (len > 0)
        buf_add(out, (struct span){(const char *)der, (size_t)len});
    OPENSSL_free(der);
    CMS_ContentInfo_free(cms);
    BIO_free(content);
    return len > 0 && !out->failed;
}

EVP_CIPHER_CTX *seal_begin(X509 *recipient, struct buf *envelope)
{
    unsigned char key[SEAL_KEY_SIZE];
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!cipher || RAND_priv_bytes(key, sizeof key) != 1 || !write_envelope(recipient, key, envelope) ||
        !EVP_EncryptInit_ex2(cipher, EVP_aes_256_gcm(), key, NULL, NULL)) {
        EVP_CIPHER_CTX_free(cipher);
        cipher = NULL;
    }
    explicit_bzero(key, sizeof key);
    ERR_clear_error();
    return cipher;
}

bool seal_transform(EVP_CIPHER_CTX *cipher, uint64_t number, struct span head, struct span data,
                    struct buf *out)
{
    const int same_direction = -1;
    unsigned char nonce[NONCE_SIZE] = {0};
    uint64_t big_endian = htobe64(number);
    memcpy(nonce + sizeof nonce - sizeof big_endian, &big_endian, sizeof big_endian);
    int len;
    if (!buf_reserve(out, data.len + SEAL_TAG_SIZE) ||
        !EVP_CipherInit_ex2(cipher, NULL, NULL, nonce, same_direction, NULL) ||
        !EVP_CipherUpdate(cipher, NULL, &len, (const unsigned char *)head.ptr, (int)head.len) ||
        !EVP_CipherUpdate(cipher, (unsigned char *)out->data + out->len, &len,
                          (const unsigned char *)data.ptr, (int)data.len))
        return false;
    out->len += data.len;
    return true;
}

bool seal_line(EVP_CIPHER_CTX *cipher, uint64_t number, struct span head, struct span data, struct buf *out)
{
    unsigned char tag[SEAL_TAG_SIZE];
    int len;
    if (!seal_transform(cipher, number, head, data, out) || !EVP_EncryptFinal_ex(cipher, tag, &len) ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, sizeof tag, tag) <= 0)
        return false;
    buf_add(out, (struct span){(const char *)tag, sizeof tag});
    return true;
}

// CMS takes only certificates, so a bare key is put in an empty one.
static X509 *parse_recipient(struct span pem)
{
    BIO *text = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    X509 *recipient = text ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
    EVP_PKEY *key =
        text && !recipient && BIO_reset(text) > 0 ? PEM_read_bio_PUBKEY(text, NULL, NULL, NULL) : NULL;
    if (key && (recipient = X509_new()) && !X509_set_pubkey(recipient, key)) {
        X509_free(recipient);
        recipient = NULL;
    }
    EVP_PKEY_free(key);
    BIO_free(text);
    ERR_clear_error();
    return recipient;
}

static bool can_seal_to(X509 *recipient)
{
    AUTO_BUF struct buf envelope = {0};
    const EVP_PKEY *key = X509_get0_pubkey(recipient);
    bool is_strong = key && EVP_PKEY_get_security_bits(key) >= LEAST_SECURITY_BITS;
    EVP_CIPHER_CTX *cipher = is_strong ? seal_begin(recipient, &envelope) : NULL;
    bool sealed = cipher != NULL;
    EVP_CIPHER_CTX_free(cipher);
    return sealed;
}

X509 *seal_read_recipient(const char *path, struct error *error)
{
    AUTO_BUF struct buf pem = {.secret = true};
    X509 *recipient = NULL;
    if (!file_read(path, NULL, &pem, error))
        return NULL;
    if (span_contains(buf_span(&pem), SPAN("PRIVATE KEY-----")))
        error_set(
            error,
            "%s holds a private key, which must stay off the node; give what `openssl pkey -pubout` prints",
            path);
    else if (!(recipient = parse_recipient(buf_span(&pem))))
        error_set(error, "%s holds no PEM public key or certificate", path);
    else if (!can_seal_to(recipient))
        error_set(
            error,
            "%s holds a key that cannot be sealed to; use RSA with 2,048 bits or more, or EC such as P-256",
            path);
    else
        return recipient;
    X509_free(recipient);
    return NULL;
}
