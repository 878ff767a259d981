#include "lib/net/chain.h"

#include "lib/base/span.h"

#include <errno.h>
#include <openssl/err.h>
#include <time.h>

#define INTERMEDIATE_LIMIT 32
// 112 bits of security: no SHA-1, and no short keys. OpenSSL rounds the strength of RSA keys up.
#define SECURITY_LEVEL 2
#define LEAST_RSA_BITS 2048

// OpenSSL's purposes also go by a leaf's key usage and by Netscape's type, and do not know the usage "any".
// So it is given none, and as in Go only the extended key usage counts, in every certificate of the chain.
static bool allows_purpose(X509 *certificate, enum chain_purpose purpose)
{
    uint32_t wanted = purpose == CHAIN_FOR_SERVER ? XKU_SSL_SERVER : XKU_SSL_CLIENT;
    return X509_get_extended_key_usage(certificate) & (wanted | XKU_ANYEKU);
}

// OpenSSL also lets an anchor issue that only hints at being a CA. Version 1 has no way to say it.
static bool is_ca(X509 *certificate)
{
    return X509_check_ca(certificate) == 1 || X509_get_version(certificate) == X509_VERSION_1;
}

static bool has_extension(const X509 *certificate, int nid)
{
    return X509_get_ext_by_NID(certificate, nid, -1) >= 0;
}

// The leaf is at position 0, and the anchor last.
static int check_member(const STACK_OF(X509) * chain, int position, enum chain_purpose purpose)
{
    X509 *certificate = sk_X509_value(chain, position);
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    if (!key || (EVP_PKEY_get_base_id(key) == EVP_PKEY_RSA && EVP_PKEY_get_bits(key) < LEAST_RSA_BITS))
        return X509_V_ERR_EE_KEY_TOO_SMALL;
    if (position > 0 && !is_ca(certificate))
        return X509_V_ERR_INVALID_CA;
    int netscape_type = X509_get_ext_by_NID(certificate, NID_netscape_cert_type, -1);
    if (netscape_type >= 0 && X509_EXTENSION_get_critical(X509_get_ext(certificate, netscape_type)))
        return X509_V_ERR_UNHANDLED_CRITICAL_EXTENSION; // since it is ignored
    // Policies are not compared, since OpenSSL leaks memory there. So a demand for one is never met.
    if (position < sk_X509_num(chain) - 1 && has_extension(certificate, NID_policy_constraints))
        return X509_V_ERR_NO_EXPLICIT_POLICY;
    return allows_purpose(certificate, purpose) ? X509_V_OK : X509_V_ERR_INVALID_PURPOSE;
}

static bool set_rules(X509_VERIFY_PARAM *rules)
{
    X509_VERIFY_PARAM_set_depth(rules, INTERMEDIATE_LIMIT);
    X509_VERIFY_PARAM_set_auth_level(rules, SECURITY_LEVEL);
    // Or name constraints would apply to a common name, which is a user's name here.
    X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);
}

// With no anchor, it only finds OpenSSL's words for the refusal. It lowers `valid_until`.
static int verify_with(X509 *anchor, X509 *leaf, STACK_OF(X509) * presented, enum chain_purpose purpose,
                       int64_t *valid_until)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    STACK_OF(X509) *anchors = sk_X509_new_null();
    int problem = X509_V_ERR_OUT_OF_MEM;
    if (context && anchors && (!anchor || sk_X509_push(anchors, anchor) > 0) &&
        X509_STORE_CTX_init(context, NULL, leaf, presented) &&
        set_rules(X509_STORE_CTX_get0_param(context))) {
        X509_STORE_CTX_set0_trusted_stack(context, anchors);
        if (X509_verify_cert(context) == 1)
            problem = X509_V_OK;
        else if ((problem = X509_STORE_CTX_get_error(context)) == X509_V_OK)
            problem = X509_V_ERR_UNSPECIFIED;
        const STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(context);
        for (int i = 0; !problem && i < sk_X509_num(chain); i++) {
            problem = check_member(chain, i, purpose);
            *valid_until = MIN(*valid_until, certificate_expiry(sk_X509_value(chain, i)));
        }
    }
    X509_STORE_CTX_free(context);
    sk_X509_free(anchors);
    return problem;
}

// OpenSSL takes a leaf that has its CA's subject for self-signed, and looks no further. So each of the two is
// verified as its own anchor, and the one link between them here.
static int verify_namesake(X509 *anchor, X509 *leaf, enum chain_purpose purpose, int64_t *valid_until)
{
    int bits = 0;
    if (X509_verify(leaf, X509_get0_pubkey(anchor)) != 1)
        return X509_V_ERR_CERT_SIGNATURE_FAILURE;
    if (!X509_get_signature_info(leaf, NULL, NULL, &bits, NULL) || bits < 112)
        return X509_V_ERR_CA_MD_TOO_WEAK;
    if (!is_ca(anchor))
        return X509_V_ERR_INVALID_CA;
    if (has_extension(anchor, NID_name_constraints))
        return X509_V_ERR_UNSUPPORTED_CONSTRAINT_TYPE;
    int problem = verify_with(anchor, anchor, NULL, purpose, valid_until);
    return problem ? problem : verify_with(leaf, leaf, NULL, purpose, valid_until);
}

static bool names_as_issuer(const X509 *certificate, const X509 *issuer)
{
    return X509_NAME_cmp(X509_get_issuer_name(certificate), X509_get_subject_name(issuer)) == 0;
}

static bool may_lead_to(const X509 *anchor, const X509 *leaf, const STACK_OF(X509) * presented)
{
    for (int i = 0; i < sk_X509_num(presented); i++)
        if (names_as_issuer(sk_X509_value(presented, i), anchor))
            return true;
    return names_as_issuer(leaf, anchor);
}

// Of two CAs with one name, as while a CA is being replaced, OpenSSL would try only one. So it gets each
// anchor by itself.
static int try_anchors(const STACK_OF(X509_OBJECT) * anchors, X509 *leaf, STACK_OF(X509) * presented,
                       enum chain_purpose purpose, int64_t *valid_until)
{
    int first_problem = X509_V_OK;
    for (int i = 0; i < sk_X509_OBJECT_num(anchors); i++) {
        X509 *anchor = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(anchors, i));
        bool is_namesake = anchor && X509_subject_name_cmp(anchor, leaf) == 0;
        int problem;
        *valid_until = INT64_MAX;
        if (is_namesake && X509_cmp(anchor, leaf) == 0) // the bundle pins it
            problem = verify_with(anchor, leaf, NULL, purpose, valid_until);
        else if (!anchor || !may_lead_to(anchor, leaf, presented))
            continue;
        else if (is_namesake && (X509_get_extension_flags(leaf) & EXFLAG_SS))
            problem = verify_namesake(anchor, leaf, purpose, valid_until);
        else
            problem = verify_with(anchor, leaf, presented, purpose, valid_until);
        if (problem == X509_V_OK)
            return problem;
        first_problem = first_problem ? first_problem : problem;
    }
    return first_problem ? first_problem : verify_with(NULL, leaf, presented, purpose, valid_until);
}

int chain_verify(X509_STORE *trust, X509 *leaf, STACK_OF(X509) * presented, enum chain_purpose purpose,
                 int64_t *valid_until)
{
    errno = 0; // OpenSSL reports a failed allocation as a bad signature or encoding, so only errno tells
    ERR_set_mark();
    *valid_until = 0;
    int problem = sk_X509_num(presented) > INTERMEDIATE_LIMIT + 2 // the leaf and the anchor
                      ? X509_V_ERR_CERT_CHAIN_TOO_LONG
                      : try_anchors(X509_STORE_get0_objects(trust), leaf, presented, purpose, valid_until);
    ERR_pop_to_mark();
    return problem && errno == ENOMEM ? X509_V_ERR_OUT_OF_MEM : problem;
}

const char *chain_problem_text(int problem)
{
    if (problem == X509_V_ERR_EE_KEY_TOO_SMALL || problem == X509_V_ERR_CA_KEY_TOO_SMALL)
        return "a key is too weak, as RSA needs 2048 bits";
    if (problem == X509_V_ERR_CA_MD_TOO_WEAK)
        return "a certificate is signed with a weak algorithm, such as SHA-1";
    return X509_verify_cert_error_string(problem);
}

bool certificate_names_host(X509 *certificate, const char *host, bool allow_wildcard)
{
    const int no_address = -2;
    int by_address = X509_check_ip_asc(certificate, host, 0);
    if (by_address != no_address)
        return by_address == 1;
    unsigned flags = X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                     (allow_wildcard ? X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS : X509_CHECK_FLAG_NO_WILDCARDS);
    size_t len = strlen(host) - span_ends_with(span_of(host), SPAN("."));
    // To OpenSSL, a name that starts with a dot stands for all below it.
    return len > 0 && host[0] != '.' && X509_check_host(certificate, host, len, flags, NULL) == 1;
}

static int64_t seconds_of(const ASN1_TIME *time, int64_t if_unreadable)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : if_unreadable;
}

int64_t certificate_expiry(const X509 *certificate)
{
    return seconds_of(X509_get0_notAfter(certificate), 0);
}

int certificate_check_dates(const X509 *certificate)
{
    int64_t now = time(NULL);
    if (now < seconds_of(X509_get0_notBefore(certificate), INT64_MAX))
        return X509_V_ERR_CERT_NOT_YET_VALID;
    return now < certificate_expiry(certificate) ? X509_V_OK : X509_V_ERR_CERT_HAS_EXPIRED;
}
