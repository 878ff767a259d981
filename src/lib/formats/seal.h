// Seals a recording to an operator's public key. Each recording has a random key of its own, which its first
// line carries in a CMS envelope (RFC 5083, with RSA-OAEP or ECDH). Each line's data is encrypted under that
// key with AES-256-GCM: the nonce is the line's number, and the line's head is authenticated with it. So a
// file can be opened up to wherever it was cut. session/unseal.h is the way back.
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

#include <openssl/evp.h>
#include <openssl/x509.h>

#define SEAL_KEY_SIZE 32
#define SEAL_TAG_SIZE 16

// Reads a PEM public key or certificate, and tries sealing to it. The caller frees the result with X509_free.
X509 *seal_read_recipient(const char *path, struct error *error);

// Makes a key, and appends its envelope. The caller frees the cipher with EVP_CIPHER_CTX_free.
EVP_CIPHER_CTX *seal_begin(X509 *recipient, struct buf *envelope);
// Appends the encrypted data, and then its tag. No number may be used twice.
MUST_USE bool seal_line(EVP_CIPHER_CTX *cipher, uint64_t number, struct span head, struct span data,
                        struct buf *out);

// The first half of sealing a line or of opening one, whichever `cipher` was made for.
MUST_USE bool seal_transform(EVP_CIPHER_CTX *cipher, uint64_t number, struct span head, struct span data,
                             struct buf *out);
