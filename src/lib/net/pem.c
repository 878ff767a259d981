#include "lib/net/pem.h"

#include "lib/base/base64.h"
#include "lib/base/log.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#define BEGIN "-----BEGIN "
#define END "-----END "
#define CERTIFICATE "CERTIFICATE-----"
#define DAMAGED "a PEM certificate is damaged or cut short; write the file again"

// Without this, OpenSSL would ask for a password on the terminal.
// NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL's signature
static int no_password(char *out, int size, int writing, void *context)
{
    (void)out, (void)size, (void)writing, (void)context;
    return -1;
}

// NULL if the text between the two marker lines is anything but one certificate in base64.
static X509 *decode_certificate(struct span body)
{
    AUTO_BUF struct buf der = {0};
    if (!base64_decode(body, &der) || der.len == 0)
        return NULL;
    const unsigned char *next = (const unsigned char *)der.data;
    X509 *certificate = d2i_X509(NULL, &next, (long)der.len);
    if ((const char *)next == der.data + der.len)
        return certificate;
    X509_free(certificate);
    return NULL;
}

// Passes over other kinds of block and the text between blocks, and counts the certificates that are
// `damaged`. It reads by lines, as Go does, since OpenSSL's reader loses what follows a damaged block.
static bool collect_certificates(struct span pem, STACK_OF(X509) * certificates, size_t *damaged,
                                 struct error *error)
{
    const char *body = NULL; // of the block that is open
    bool is_certificate = false, ends_in_marker = false;
    while (pem.len > 0) {
        ends_in_marker = span_starts_with(SPAN(BEGIN), pem);
        struct span line = span_cut(&pem, '\n');
        if (span_starts_with(line, SPAN(BEGIN))) {
            *damaged += body && is_certificate;
            body = line.ptr + line.len;
            is_certificate = span_is(span_trim(line), BEGIN CERTIFICATE);
        } else if (body && span_starts_with(line, SPAN(END)) &&
                   span_ends_with(span_trim(line), SPAN("-----"))) {
            errno = 0;
            X509 *certificate = is_certificate && span_is(span_trim(line), END CERTIFICATE)
                                    ? decode_certificate((struct span){body, (size_t)(line.ptr - body)})
                                    : NULL;
            if (errno == ENOMEM || (certificate && sk_X509_push(certificates, certificate) <= 0)) {
                X509_free(certificate);
                return fail_memory(error);
            }
            *damaged += is_certificate && !certificate;
            body = NULL;
        }
    }
    // The file may be half written, and then the certificates that are in use must stay.
    return !(body || ends_in_marker) || fail(error, DAMAGED);
}

// At least one certificate, or NULL.
static STACK_OF(X509) * read_certificates(struct span pem, bool skip_damaged, struct error *error)
{
    size_t damaged = 0;
    STACK_OF(X509) *certificates = sk_X509_new_null();
    bool ok = certificates ? collect_certificates(pem, certificates, &damaged, error) : fail_memory(error);
    ERR_clear_error();
    if (ok && damaged > 0 && (!skip_damaged || sk_X509_num(certificates) == 0))
        ok = fail(error, DAMAGED);
    if (ok && sk_X509_num(certificates) == 0)
        ok = fail(error, "no PEM certificate found; expected " BEGIN CERTIFICATE);
    if (ok && damaged > 0)
        log_warning("a CA bundle has damaged certificates: passing over %zu, and trusting the other %d",
                    damaged, sk_X509_num(certificates));
    if (ok)
        return certificates;
    sk_X509_pop_free(certificates, X509_free);
    return NULL;
}

X509_STORE *pem_read_trust(struct span pem, int64_t *expiry, struct error *error)
{
    STACK_OF(X509) *certificates = read_certificates(pem, true, error);
    if (!certificates)
        return NULL;
    X509_STORE *store = X509_STORE_new();
    bool ok = store && X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    *expiry = INT64_MAX;
    for (int i = 0; ok && i < sk_X509_num(certificates); i++) {
        // Reads its extensions now: were memory short at its first use, OpenSSL would hold it invalid for
        // good.
        X509_check_purpose(sk_X509_value(certificates, i), -1, 0);
        ok = X509_STORE_add_cert(store, sk_X509_value(certificates, i));
        *expiry = MIN(*expiry, certificate_expiry(sk_X509_value(certificates, i)));
    }
    sk_X509_pop_free(certificates, X509_free);
    if (ok)
        return store;
    X509_STORE_free(store);
    error_set(error, "out of memory");
    return NULL;
}

static bool use_pair(SSL_CTX *context, X509 *leaf, STACK_OF(X509) * chain, EVP_PKEY *key, struct error *error)
{
    if (!key)
        return fail(error, "no usable PEM private key found; it must be whole and not encrypted");
    if (X509_check_private_key(leaf, key) != 1)
        return fail(error, "the private key does not belong to the first certificate; give a matching pair");
    if (SSL_CTX_use_cert_and_key(context, leaf, key, chain, 1) != 1) {
        const char *reason = ERR_reason_error_string(ERR_peek_last_error());
        return fail(error, "the certificate cannot be used (%s); issue a new one",
                    reason ? reason : "unknown");
    }
    return true;
}

bool pem_use_pair(SSL_CTX *context, struct span chain_pem, struct span key_pem, int64_t *expiry,
                  struct error *error)
{
    STACK_OF(X509) *chain = read_certificates(chain_pem, false, error);
    if (!chain)
        return false;
    X509 *leaf = sk_X509_shift(chain);
    BIO *input = BIO_new_mem_buf(key_pem.ptr, (int)key_pem.len);
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, no_password, NULL) : NULL;
    bool ok = use_pair(context, leaf, chain, key, error);
    *expiry = certificate_expiry(leaf);

    EVP_PKEY_free(key);
    BIO_free(input);
    X509_free(leaf);
    sk_X509_pop_free(chain, X509_free);
    ERR_clear_error();
    return ok;
}
