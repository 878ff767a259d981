// What a certificate, and a path of them, must be like. An extension that is present but does not decode, if
// only for want of memory, refuses: it never counts as absent.
#include "lib/net/chain_rules.h"

#include "lib/base/clock.h"
#include "lib/base/span.h"
#include "lib/net/chain_names.h"
#include "lib/net/chain_problem.h"

#include <ctype.h>
#include <openssl/core_names.h>
#include <time.h>

#define EXTENSION_LIMIT 64
// Both as in Go.
#define RSA_BITS_LIMIT 8192
#define RSA_EXPONENT_BITS_LIMIT 31
// That of RSA with 2048 bits. Go would take 1024.
#define MINIMUM_SECURITY_BITS 112
#define KEY_CERT_SIGN_BIT 5
#define KEY_USAGE_BITS 9

// The extensions that Go reads. Any other, such as Netscape's certificate type, is ignored unless critical.
static const struct known_extension {
    int nid;
    bool may_be_critical;
} known_extensions[] = {
    {NID_basic_constraints, true},
    {NID_key_usage, true},
    {NID_ext_key_usage, true},
    {NID_subject_alt_name, true},
    {NID_name_constraints, true},
    {NID_crl_distribution_points, true},
    {NID_certificate_policies, true},
    {NID_policy_constraints, true},
    {NID_policy_mappings, true},
    {NID_inhibit_any_policy, true},
    {NID_subject_key_identifier, false},
    {NID_authority_key_identifier, false},
    {NID_info_access, false},
};

static const struct known_extension *find_known(X509_EXTENSION *extension)
{
    int nid = OBJ_obj2nid(X509_EXTENSION_get_object(extension));
    for (size_t i = 0; i < COUNT_OF(known_extensions); i++)
        if (known_extensions[i].nid == nid)
            return &known_extensions[i];
    return NULL;
}

// Form

bool x509_names_equal(const X509_NAME *a, const X509_NAME *b)
{
    const unsigned char *a_der, *b_der;
    size_t a_len, b_len;
    return X509_NAME_get0_der(a, &a_der, &a_len) && X509_NAME_get0_der(b, &b_der, &b_len) && a_len == b_len &&
           memcmp(a_der, b_der, a_len) == 0;
}

static bool extension_is_well_formed(const X509 *certificate, int index)
{
    X509_EXTENSION *extension = X509_get_ext(certificate, index);
    if (X509_get_ext_by_OBJ(certificate, X509_EXTENSION_get_object(extension), index) >= 0)
        return false; // it is repeated
    const struct known_extension *known = find_known(extension);
    if (!known)
        return true;
    void *value = X509V3_EXT_d2i(extension);
    if (!value)
        return false;
    bool valid = (known->may_be_critical || !X509_EXTENSION_get_critical(extension)) &&
                 (known->nid != NID_subject_alt_name || alternative_names_are_well_formed(value)) &&
                 (known->nid != NID_name_constraints || name_constraints_are_well_formed(value));
    ASN1_item_free(value, ASN1_ITEM_ptr(X509V3_EXT_get(extension)->it));
    return valid;
}

static bool string_is_well_formed(const ASN1_STRING *string)
{
    int type = ASN1_STRING_type(string);
    for (int i = 0; i < ASN1_STRING_length(string); i++) {
        unsigned char byte = ASN1_STRING_get0_data(string)[i];
        if ((type == V_ASN1_PRINTABLESTRING && !isalnum(byte) &&
             !span_has(SPAN(" '()+,-./:=?*&"), (char)byte)) ||
            (type == V_ASN1_NUMERICSTRING && !isdigit(byte) && byte != ' ') ||
            (type == V_ASN1_IA5STRING && !isascii(byte)))
            return false;
    }
    return ASN1_tag2bit(type) & (B_ASN1_PRINTABLESTRING | B_ASN1_NUMERICSTRING | B_ASN1_IA5STRING |
                                 B_ASN1_UTF8STRING | B_ASN1_T61STRING | B_ASN1_BMPSTRING);
}

static bool name_is_well_formed(const X509_NAME *name)
{
    for (int i = 0; i < X509_NAME_entry_count(name); i++)
        if (!string_is_well_formed(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, i))))
            return false;
    return true;
}

// Go reads an elliptic-curve key only on a NIST curve that is given by its name, and not compressed.
static bool key_is_well_formed(const X509 *certificate)
{
    ASN1_OBJECT *type;
    X509_ALGOR *algorithm;
    const unsigned char *point;
    const void *parameter;
    int len, parameter_type;
    if (!X509_PUBKEY_get0_param(&type, &point, &len, &algorithm, X509_get_X509_PUBKEY(certificate)))
        return false;
    if (OBJ_obj2nid(type) != NID_X9_62_id_ecPublicKey)
        return true;
    X509_ALGOR_get0(NULL, &parameter_type, &parameter, algorithm);
    int curve = parameter_type == V_ASN1_OBJECT ? OBJ_obj2nid(parameter) : NID_undef;
    return len > 0 && point[0] == POINT_CONVERSION_UNCOMPRESSED &&
           (curve == NID_secp224r1 || curve == NID_X9_62_prime256v1 || curve == NID_secp384r1 ||
            curve == NID_secp521r1);
}

int certificate_check_form(const X509 *certificate)
{
    long version = X509_get_version(certificate);
    int extensions = X509_get_ext_count(certificate);
    if (version < X509_VERSION_1 || version > X509_VERSION_3)
        return CHAIN_ERR_VERSION;
    if (ASN1_STRING_type(X509_get0_serialNumber(certificate)) == V_ASN1_NEG_INTEGER)
        return CHAIN_ERR_NEGATIVE_SERIAL;
    if (!name_is_well_formed(X509_get_subject_name(certificate)) ||
        !name_is_well_formed(X509_get_issuer_name(certificate)))
        return X509_V_ERR_UNSUPPORTED_NAME_SYNTAX;
    if (!key_is_well_formed(certificate))
        return CHAIN_ERR_KEY_TYPE;
    if (extensions > (version == X509_VERSION_3 ? EXTENSION_LIMIT : 0))
        return X509_V_ERR_INVALID_EXTENSION;
    for (int i = 0; i < extensions; i++)
        if (!extension_is_well_formed(certificate, i))
            return X509_V_ERR_INVALID_EXTENSION;
    return X509_V_OK;
}

// Keys and signatures

int certificate_check_key_cost(const X509 *certificate)
{
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    if (!key || EVP_PKEY_get_base_id(key) != EVP_PKEY_RSA)
        return X509_V_OK;
    BIGNUM *exponent = NULL;
    bool cheap = EVP_PKEY_get_bits(key) <= RSA_BITS_LIMIT &&
                 EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) &&
                 BN_num_bits(exponent) <= RSA_EXPONENT_BITS_LIMIT;
    BN_free(exponent);
    return cheap ? X509_V_OK : CHAIN_ERR_KEY_TYPE;
}

static bool is_supported_key(const EVP_PKEY *key)
{
    int type = key ? EVP_PKEY_get_base_id(key) : EVP_PKEY_NONE;
    return type == EVP_PKEY_RSA || type == EVP_PKEY_EC || type == EVP_PKEY_ED25519;
}

static bool has_supported_signature(X509 *certificate)
{
    uint32_t flags;
    switch (X509_get_signature_nid(certificate)) {
    case NID_sha256WithRSAEncryption:
    case NID_sha384WithRSAEncryption:
    case NID_sha512WithRSAEncryption:
    case NID_ecdsa_with_SHA256:
    case NID_ecdsa_with_SHA384:
    case NID_ecdsa_with_SHA512:
    case NID_ED25519:
        return true;
    case NID_rsassaPss: // only with the parameters that TLS itself uses
        return X509_get_signature_info(certificate, NULL, NULL, NULL, &flags) && (flags & X509_SIG_INFO_TLS);
    default:
        return false;
    }
}

int certificate_check_signature(X509 *certificate, const X509 *issuer)
{
    EVP_PKEY *key = X509_get0_pubkey(issuer);
    if (!is_supported_key(key))
        return CHAIN_ERR_KEY_TYPE;
    if (!has_supported_signature(certificate))
        return CHAIN_ERR_SIGNATURE_TYPE;
    return X509_verify(certificate, key) == 1 ? X509_V_OK : X509_V_ERR_CERT_SIGNATURE_FAILURE;
}

// Use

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
    int64_t now = clock_wall_micros() / 1000000;
    if (now < seconds_of(X509_get0_notBefore(certificate), INT64_MAX))
        return X509_V_ERR_CERT_NOT_YET_VALID;
    return now < certificate_expiry(certificate) ? X509_V_OK : X509_V_ERR_CERT_HAS_EXPIRED;
}

static bool understands_critical_extensions(const X509 *certificate)
{
    for (int i = -1; (i = X509_get_ext_by_critical(certificate, 1, i)) >= 0;) {
        const struct known_extension *known = find_known(X509_get_ext(certificate, i));
        if (!known || (known->nid == NID_subject_alt_name && !has_known_alternative_name(certificate)) ||
            (known->nid == NID_name_constraints && !has_only_known_name_constraints(certificate)))
            return false;
    }
    return true;
}

// Only the extended key usage counts. One that lists nothing, or "any", allows every purpose.
static bool allows_purpose(const X509 *certificate, enum chain_purpose purpose)
{
    int wanted = purpose == CHAIN_FOR_SERVER ? NID_server_auth : NID_client_auth;
    EXTENDED_KEY_USAGE *usages = X509_get_ext_d2i(certificate, NID_ext_key_usage, NULL, NULL);
    bool allowed =
        usages ? sk_ASN1_OBJECT_num(usages) == 0 : !certificate_has(certificate, NID_ext_key_usage);
    for (int i = 0; i < sk_ASN1_OBJECT_num(usages); i++) {
        int usage = OBJ_obj2nid(sk_ASN1_OBJECT_value(usages, i));
        allowed |= usage == wanted || usage == NID_anyExtendedKeyUsage;
    }
    EXTENDED_KEY_USAGE_free(usages);
    return allowed;
}

int certificate_check_use(const X509 *certificate, enum chain_purpose purpose)
{
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    if (!is_supported_key(key))
        return CHAIN_ERR_KEY_TYPE;
    if (EVP_PKEY_get_security_bits(key) < MINIMUM_SECURITY_BITS)
        return CHAIN_ERR_WEAK_KEY;
    if (!understands_critical_extensions(certificate))
        return X509_V_ERR_UNHANDLED_CRITICAL_EXTENSION;
    return allows_purpose(certificate, purpose) ? certificate_check_dates(certificate)
                                                : X509_V_ERR_INVALID_PURPOSE;
}

// Issuers

// Version 1 has no way to say that it is a CA, so it may issue only if the bundle lists it.
static int check_is_ca(const X509 *issuer, bool is_anchor, int intermediates_below)
{
    if (is_anchor && X509_get_version(issuer) != X509_VERSION_3)
        return X509_V_OK;
    BASIC_CONSTRAINTS *constraints = X509_get_ext_d2i(issuer, NID_basic_constraints, NULL, NULL);
    int problem = X509_V_OK;
    if (!constraints || !constraints->ca)
        problem = X509_V_ERR_INVALID_CA;
    else if (constraints->pathlen && ASN1_INTEGER_get(constraints->pathlen) < intermediates_below)
        problem = X509_V_ERR_PATH_LENGTH_EXCEEDED;
    BASIC_CONSTRAINTS_free(constraints);
    return problem;
}

// A key usage with no bit set restricts nothing.
static bool may_sign_certificates(const X509 *issuer)
{
    ASN1_BIT_STRING *usage = X509_get_ext_d2i(issuer, NID_key_usage, NULL, NULL);
    if (!usage)
        return !certificate_has(issuer, NID_key_usage);
    bool restricts = false;
    for (int bit = 0; bit < KEY_USAGE_BITS; bit++)
        restricts |= ASN1_BIT_STRING_get_bit(usage, bit);
    bool allowed = !restricts || ASN1_BIT_STRING_get_bit(usage, KEY_CERT_SIGN_BIT);
    ASN1_BIT_STRING_free(usage);
    return allowed;
}

static int check_issuer(const STACK_OF(X509) * path, int position, enum chain_purpose purpose)
{
    const X509 *issuer = sk_X509_value(path, position);
    int problem = certificate_check_form(issuer);
    if (!problem)
        problem = check_is_ca(issuer, position == sk_X509_num(path) - 1, position - 1);
    if (!problem && !may_sign_certificates(issuer))
        problem = X509_V_ERR_KEYUSAGE_NO_CERTSIGN;
    return problem ? problem : certificate_check_use(issuer, purpose);
}

// A CA's requireExplicitPolicy says after how many more certificates a policy is needed.
static bool requires_policy(const STACK_OF(X509) * path)
{
    long certificates_below = 0;
    bool required = false;
    for (int i = 0; i < sk_X509_num(path) - 1; i++) {
        const X509 *certificate = sk_X509_value(path, i);
        POLICY_CONSTRAINTS *constraints = X509_get_ext_d2i(certificate, NID_policy_constraints, NULL, NULL);
        required |= constraints
                        ? constraints->requireExplicitPolicy &&
                              ASN1_INTEGER_get(constraints->requireExplicitPolicy) <= certificates_below
                        : certificate_has(certificate, NID_policy_constraints);
        POLICY_CONSTRAINTS_free(constraints);
        certificates_below += i == 0 || !x509_names_equal(X509_get_issuer_name(certificate),
                                                          X509_get_subject_name(certificate));
    }
    return required;
}

// Any certificate policy will do, but a CA may demand that the certificates below it agree on one.
static int check_policies(STACK_OF(X509) * path)
{
    // One certificate without policies, as is usual, leaves none to agree on. OpenSSL is not asked then,
    // since it leaks that certificate's policy constraints.
    for (int i = 0; i < sk_X509_num(path) - 1; i++)
        if (!certificate_has(sk_X509_value(path, i), NID_certificate_policies))
            return requires_policy(path) ? X509_V_ERR_NO_EXPLICIT_POLICY : X509_V_OK;

    X509_POLICY_TREE *tree = NULL;
    int is_demanded;
    STACK_OF(ASN1_OBJECT) *any = sk_ASN1_OBJECT_new_null();
    bool valid = any && sk_ASN1_OBJECT_push(any, OBJ_nid2obj(NID_any_policy)) > 0 &&
                 X509_policy_check(&tree, &is_demanded, path, any, 0) == X509_PCY_TREE_VALID;
    X509_policy_tree_free(tree);
    sk_ASN1_OBJECT_free(any);
    return valid ? X509_V_OK : X509_V_ERR_NO_EXPLICIT_POLICY;
}

// From the anchor down, so that little is spent on what no CA has vouched for.
int path_check_issuers(STACK_OF(X509) * path, enum chain_purpose purpose)
{
    int problem = X509_V_OK;
    for (int position = sk_X509_num(path) - 1; !problem && position > 0; position--)
        problem = check_issuer(path, position, purpose);
    for (int position = sk_X509_num(path) - 1; !problem && position > 0; position--)
        problem = path_check_name_constraints(path, position);
    return problem ? problem : check_policies(path);
}

const char *chain_problem_text(int problem)
{
    switch (problem) {
    case CHAIN_ERR_VERSION:
        return "a certificate has an unknown version";
    case CHAIN_ERR_NEGATIVE_SERIAL:
        return "a certificate has a negative serial number";
    case CHAIN_ERR_KEY_TYPE:
        return "a key is not RSA of up to 8192 bits, ECDSA on a named NIST curve, or Ed25519";
    case CHAIN_ERR_WEAK_KEY:
        return "a key is too weak, as RSA needs 2048 bits";
    case CHAIN_ERR_SIGNATURE_TYPE:
        return "a certificate is signed with a weak or unusual algorithm, such as SHA-1";
    case CHAIN_ERR_TOO_MANY_NAMES:
        return "there are too many names and name constraints to compare";
    default:
        return X509_verify_cert_error_string(problem);
    }
}
