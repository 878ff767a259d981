// The side of TLS that calls a server: it checks the chain, and that the leaf names the host or the node.
#include "lib/net/tls.h"

#include "lib/net/address.h"
#include "lib/net/chain.h"

#include <time.h>

// Enough for the chains of a kubelet, an API server, a webhook and the collector.
#define SHARED_CERTIFICATE_LIMIT 8
// They outlast their connections, and nobody pays for them.
#define LARGEST_SHARED_CERTIFICATE 2048

static bool is_ip(const char *host)
{
    struct address address;
    return address_from_ip(host, 0, &address);
}

// The cluster's signer puts system:node:NAME in the subject, whatever addresses the certificate lists.
static bool names_node(X509 *certificate, const char *node)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index >= 0) {
        if (X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
            return false; // a signer may have gone by the other one
        const ASN1_STRING *value = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index));
        struct span name = {(const char *)ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value)};
        if (span_starts_with(name, SPAN("system:node:")))
            return span_is(span_skip(name, strlen("system:node:")), node);
    }
    return certificate_names_host(certificate, node, false);
}

// Takes over `own`, and gives an equal certificate that other connections may have too.
static X509 *shared_copy_of(X509 *own)
{
    static X509 *recent[SHARED_CERTIFICATE_LIMIT];
    static size_t next;
    for (size_t i = 0; i < COUNT_OF(recent); i++) {
        if (recent[i] && X509_cmp(recent[i], own) == 0 && X509_up_ref(recent[i])) {
            X509_free(own);
            return recent[i];
        }
    }
    if (i2d_X509(own, NULL) <= LARGEST_SHARED_CERTIFICATE && X509_up_ref(own)) {
        X509_free(recent[next]);
        recent[next] = own;
        next = (next + 1) % COUNT_OF(recent);
    }
    return own;
}

// Each connection to a server would otherwise keep its own decoded certificates, at 5 KiB apiece.
static void share_certificates(X509_STORE_CTX *verification)
{
    STACK_OF(X509) *sent = X509_STORE_CTX_get0_untrusted(verification); // the connection's own list
    for (int i = 0; i < sk_X509_num(sent); i++)
        (void)sk_X509_set(sent, i, shared_copy_of(sk_X509_value(sent, i)));
    X509_STORE_CTX_set_cert(verification, sk_X509_value(sent, 0));
}

static int verify_server(X509_STORE_CTX *verification, void *unused)
{
    (void)unused;
    const SSL *tls = X509_STORE_CTX_get_ex_data(verification, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct tls_names *names = SSL_get_app_data(tls);
    X509 *leaf = X509_STORE_CTX_get0_cert(verification);
    int64_t valid_until;
    int problem = chain_verify(X509_STORE_CTX_get0_store(verification), leaf,
                               X509_STORE_CTX_get0_untrusted(verification), CHAIN_FOR_SERVER, &valid_until);
    if (problem == X509_V_OK && !(names->node && names_node(leaf, names->node)) &&
        (names->require_node || !certificate_names_host(leaf, names->host, true)))
        problem = X509_V_ERR_HOSTNAME_MISMATCH;
    X509_STORE_CTX_set_error(verification, problem);
    if (problem == X509_V_OK)
        share_certificates(verification);
    return problem == X509_V_OK;
}

const char *tls_client_certificate_problem(SSL_CTX *context)
{
    static char text[96];
    STACK_OF(X509) *issuers = NULL;
    const X509 *certificate = context ? SSL_CTX_get0_certificate(context) : NULL;
    if (!certificate || !SSL_CTX_get0_chain_certs(context, &issuers))
        return NULL;
    const char *which = "the gate's client certificate";
    for (int i = 0; certificate; certificate = sk_X509_value(issuers, i++)) {
        int problem = certificate_check_dates(certificate);
        bool expired = problem == X509_V_ERR_CERT_HAS_EXPIRED;
        struct tm time;
        if (problem &&
            ASN1_TIME_to_tm(expired ? X509_get0_notAfter(certificate) : X509_get0_notBefore(certificate),
                            &time)) {
            char date[sizeof "2000-01-01T00:00:00Z"] = "";
            strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", &time);
            snprintf(text, sizeof text, "%s %s %s", which, expired ? "expired at" : "is not valid until",
                     date);
            return text;
        }
        which = "an issuer of the gate's client certificate";
    }
    return NULL;
}

SSL_CTX *tls_client_context(X509_STORE *trust, bool skip_verification)
{
    SSL_CTX *context = tls_context(TLS_client_method());
    if (!context) {
        X509_STORE_free(trust);
        return NULL;
    }
    // The bundle is read now, because the sandbox will not allow a later look into the system's folder.
    if (trust)
        SSL_CTX_set_cert_store(context, trust);
    else if (!skip_verification)
        SSL_CTX_set_default_verify_file(context);
    SSL_CTX_set_cert_verify_callback(context, verify_server, NULL);
    SSL_CTX_set_verify(context, skip_verification ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    return context;
}

SSL *tls_client_new(SSL_CTX *context, const struct tls_names *names)
{
    SSL *tls = SSL_new(context);
    if (!tls || !SSL_set_app_data(tls, (void *)names) ||
        (!is_ip(names->host) && !SSL_set_tlsext_host_name(tls, names->host))) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}
