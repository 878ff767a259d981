// The side of TLS that faces callers: its flags, the choice of HTTP version, and a certificate of last
// resort.
#include "lib/net/tls.h"

#include "lib/base/buf.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/net/address.h"
#include "lib/net/chain.h"

#include <openssl/x509v3.h>

#define CLIENT_CHAIN_LIMIT (32 * KIB)
#define SELF_SIGNED_SECONDS (365L * 24 * 3600)
// A caller's clock may be behind ours.
#define BACKDATED_SECONDS 3600L

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned int offered_len, void *supported)
{
    (void)tls;
    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_len, supported,
                                       (unsigned int)strlen(supported), offered, offered_len);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

bool tls_chose_http2(const SSL *tls)
{
    const unsigned char *name = NULL;
    unsigned int len = 0;
    if (tls)
        SSL_get0_alpn_selected(tls, &name, &len);
    return span_is((struct span){(const char *)name, len}, "h2");
}

// The handshake proves only that the caller holds the key. As at the kubelet, the chain is judged for each
// request, so that a new CA or an expiry also reaches open connections.
static int defer_verification(X509_STORE_CTX *verification, void *unused)
{
    (void)verification, (void)unused;
    return 1;
}

static const SSL_CIPHER *find_cipher(const SSL_CTX *context, struct span name)
{
    STACK_OF(SSL_CIPHER) *ciphers = SSL_CTX_get_ciphers(context);
    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
        const SSL_CIPHER *cipher = sk_SSL_CIPHER_value(ciphers, i);
        struct span standard = span_of(SSL_CIPHER_standard_name(cipher));
        // Go also knows the ChaCha20 suites without their hash.
        if (span_equal(standard, name) ||
            (span_ends_with(name, SPAN("_POLY1305")) && span_starts_with(standard, name)))
            return cipher;
    }
    return NULL;
}

static bool restrict_ciphers(SSL_CTX *context, const struct strings *names, struct error *error)
{
    AUTO_BUF struct buf for_tls12 = {0};
    AUTO_BUF struct buf for_tls13 = {0};
    AUTO_BUF struct buf unsupported = {0};
    for (size_t i = 0; i < names->count; i++) {
        const SSL_CIPHER *cipher = find_cipher(context, span_of(names->items[i]));
        if (!cipher) {
            buf_printf(&unsupported, "%s%s", unsupported.len > 0 ? ", " : "", names->items[i]);
            continue;
        }
        struct buf *list = SSL_CIPHER_get_kx_nid(cipher) == NID_kx_any ? &for_tls13 : &for_tls12;
        buf_printf(list, "%s%s", list->len > 0 ? ":" : "", SSL_CIPHER_get_name(cipher));
    }
    if (for_tls12.failed || for_tls13.failed ||
        (for_tls12.len > 0 && !SSL_CTX_set_cipher_list(context, buf_string(&for_tls12))) ||
        (for_tls13.len > 0 && !SSL_CTX_set_ciphersuites(context, buf_string(&for_tls13))))
        return fail_memory(error);
    if (names->count > 0 && for_tls12.len + for_tls13.len == 0)
        return fail(
            error,
            "--tls-cipher-suites: use the IANA name of a TLS 1.3 suite, or of an ECDHE suite with AES-GCM or "
            "ChaCha20, such as TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256; none of these is supported: %s",
            buf_string(&unsupported));
    static bool warned; // each new certificate makes a new context from the same list
    if (unsupported.len > 0 && !warned)
        log_warning("--tls-cipher-suites: passing over what is not supported: %s", buf_string(&unsupported));
    warned |= unsupported.len > 0;
    // A list with no suite for TLS 1.2 must not leave its defaults on.
    if (names->count > 0 && for_tls12.len == 0)
        SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    return true;
}

static bool configure(SSL_CTX *context, const struct tls_server_options *options, struct error *error)
{
    if (strcmp(options->min_version, "VersionTLS13") == 0)
        SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    else if (strcmp(options->min_version, "VersionTLS12") != 0)
        return fail(error, "--tls-min-version: \"%s\" is not supported; use VersionTLS12 or VersionTLS13",
                    options->min_version);

    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_CLEANSE_PLAINTEXT);
    // In order of preference, each name after its length.
    SSL_CTX_set_alpn_select_cb(context, choose_protocol,
                               options->http2 ? "\x02h2\x08http/1.1" : "\x08http/1.1");
    if (options->request_client_certificate) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_cert_verify_callback(context, defer_verification, NULL);
        SSL_CTX_set_max_cert_list(context, CLIENT_CHAIN_LIMIT);
    }
    return restrict_ciphers(context, &options->cipher_suites, error);
}

SSL_CTX *tls_server_context(const struct tls_server_options *options, struct error *error)
{
    SSL_CTX *context = tls_context(TLS_server_method());
    if (context ? configure(context, options, error) : fail_memory(error))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

static bool sign_itself(X509 *certificate, EVP_PKEY *key, const char *name)
{
    char names[HOST_SIZE + 64];
    snprintf(names, sizeof names, "DNS:%s,DNS:localhost,IP:127.0.0.1,IP:::1", name);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, NULL, NID_subject_alt_name, names);
    X509_NAME *subject = X509_get_subject_name(certificate);
    uint64_t serial = random_bits() >> 1 | 1; // positive for every reader
    bool ok = extension && X509_set_version(certificate, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial) &&
              X509_gmtime_adj(X509_getm_notBefore(certificate), -BACKDATED_SECONDS) &&
              X509_gmtime_adj(X509_getm_notAfter(certificate), SELF_SIGNED_SECONDS) &&
              X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const unsigned char *)"kubelet-gate",
                                         -1, -1, 0) &&
              X509_set_issuer_name(certificate, subject) && X509_set_pubkey(certificate, key) &&
              X509_add_ext(certificate, extension, -1) && X509_sign(certificate, key, EVP_sha256());
    X509_EXTENSION_free(extension);
    return ok;
}

bool tls_use_self_signed(SSL_CTX *context, const char *name, int64_t *expiry, struct error *error)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    bool ok = key && certificate && sign_itself(certificate, key, name) &&
              SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1) == 1;
    *expiry = ok ? certificate_expiry(certificate) : 0;
    X509_free(certificate);
    EVP_PKEY_free(key);
    return ok ||
           fail(error,
                "cannot make a self-signed certificate; give --tls-cert-file and --tls-private-key-file");
}

SSL *tls_server_new(SSL_CTX *context)
{
    SSL *tls = SSL_new(context);
    if (tls)
        SSL_set_accept_state(tls);
    return tls;
}
