#include "tools/session/unseal.h"

#include "lib/base/file.h"

#include <openssl/cms.h>
#include <openssl/err.h>
#include <openssl/pem.h>

EVP_PKEY *unseal_read_key(const char *path, struct error *error)
{
    AUTO_BUF struct buf pem = {.secret = true};
    if (!file_read(path, NULL, &pem, error))
        return NULL;
    BIO *text = BIO_new_mem_buf(buf_span(&pem).ptr, (int)pem.len);
    EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, NULL) : NULL;
    BIO_free(text);
    ERR_clear_error();
    if (!key)
        error_set(error, "%s holds no PEM private key, or the passphrase is wrong", path);
    return key;
}

EVP_CIPHER_CTX *unseal_begin(EVP_PKEY *key, struct span envelope)
{
    const unsigned char *der = (const unsigned char *)envelope.ptr;
    CMS_ContentInfo *cms = d2i_CMS_ContentInfo(NULL, &der, (long)envelope.len);
    BIO *content = BIO_new(BIO_s_secmem());
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    char *line_key = NULL;
    if (!cms || !content || !cipher || !CMS_decrypt(cms, key, NULL, NULL, content, CMS_BINARY) ||
        BIO_get_mem_data(content, &line_key) != SEAL_KEY_SIZE ||
        !EVP_DecryptInit_ex2(cipher, EVP_aes_256_gcm(), (unsigned char *)line_key, NULL, NULL)) {
        EVP_CIPHER_CTX_free(cipher);
        cipher = NULL;
    }
    BIO_free(content);
    CMS_ContentInfo_free(cms);
    ERR_clear_error();
    return cipher;
}

bool unseal_line(EVP_CIPHER_CTX *cipher, uint64_t number, struct span head, struct span sealed,
                 struct buf *out)
{
    unsigned char tag[SEAL_TAG_SIZE];
    int len;
    if (sealed.len < sizeof tag)
        return false;
    memcpy(tag, sealed.ptr + sealed.len - sizeof tag, sizeof tag);
    return seal_transform(cipher, number, head, span_head(sealed, sealed.len - sizeof tag), out) &&
           EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag) > 0 &&
           EVP_DecryptFinal_ex(cipher, tag, &len) > 0;
}
