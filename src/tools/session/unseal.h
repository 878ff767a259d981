// Opens what record/seal.h has sealed, with the operator's private key. It is never used while serving.
#pragma once

#include "lib/formats/seal.h"

// OpenSSL asks at the terminal for a passphrase. The caller frees the key with EVP_PKEY_free.
EVP_PKEY *unseal_read_key(const char *path, struct error *error);
// NULL if the envelope is not for this key. The caller frees the cipher with EVP_CIPHER_CTX_free.
EVP_CIPHER_CTX *unseal_begin(EVP_PKEY *key, struct span envelope);
// Appends the line's data. False if the data, the head or the number is not what was sealed.
MUST_USE bool unseal_line(EVP_CIPHER_CTX *cipher, uint64_t number, struct span head, struct span sealed,
                          struct buf *out);
