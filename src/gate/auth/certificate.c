#include "gate/auth/certificate.h"

#include "lib/base/clock.h"
#include "lib/net/chain.h"

#include <errno.h>
#include <openssl/x509v3.h>

// Kubernetes' own attribute for a user's UID.
#define UID_OID "1.3.6.1.4.1.57683.2"

// A crafted chain can be dear to check, so its refusal is remembered too.
#define REFUSAL_SECONDS 5

// Writes the subject as a UserInfo, whose reader then refuses a NUL in a name, or a second common name.
static bool write_user_info(struct buf *out, X509 *certificate)
{
    AUTO_BUF struct buf groups = {0};
    const X509_NAME *subject = X509_get_subject_name(certificate);
    buf_add_char(out, '{');
    for (int i = 0; i < X509_NAME_entry_count(subject); i++) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        unsigned char *text = NULL;
        char oid[64];
        int len = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(entry));
        if (len < 0)
            return false;
        struct span value = {(const char *)text, (size_t)len};
        int nid = OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry));
        if (nid == NID_commonName) {
            json_write_member(out, "username", value);
        } else if (nid == NID_organizationName) {
            buf_add_text(&groups, groups.len > 0 ? "," : "");
            json_write_string(&groups, value);
        } else if (OBJ_obj2txt(oid, sizeof oid, X509_NAME_ENTRY_get_object(entry), 1) > 0 &&
                   strcmp(oid, UID_OID) == 0) {
            json_write_member(out, "uid", value);
        }
        OPENSSL_free(text);
    }

    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned int hash_len;
    if (!X509_digest(certificate, EVP_sha256(), hash, &hash_len))
        return false;
    buf_printf(out,
               ",\"groups\":[%s],\"extra\":{\"authentication.kubernetes.io/credential-id\":[\"X509SHA256=",
               buf_string(&groups));
    for (unsigned int i = 0; i < hash_len; i++)
        buf_printf(out, "%02x", hash[i]);
    buf_add_text(out, "\"]}}");
    out->failed |= groups.failed;
    return true;
}

// Leaves the certificate's subject in the proof if it is accepted.
static enum review_answer identify_by(X509_STORE *store, const struct credentials *credentials,
                                      int64_t *until)
{
    struct certificate_proof *proof = credentials->proof;
    identity_unref(proof->identity);
    proof->identity = NULL;
    proof->problem = "no CA is trusted for it";
    if (!store)
        return REVIEW_REFUSED;
    int verdict = chain_verify(store, credentials->leaf, credentials->chain, CHAIN_FOR_CLIENT, until);
    proof->problem = chain_problem_text(verdict);
    if (verdict != X509_V_OK)
        return verdict == X509_V_ERR_OUT_OF_MEM ? REVIEW_NO_VERDICT : REVIEW_REFUSED;

    AUTO_BUF struct buf text = {0};
    errno = 0;
    AUTO_JSON cJSON *user =
        write_user_info(&text, credentials->leaf) ? json_parse_strict(buf_span(&text)) : NULL;
    proof->identity = text.failed ? NULL : identity_from_user_info(user);
    proof->problem = "its subject needs exactly one common name";
    if (proof->identity)
        return REVIEW_ACCEPTED;
    return text.failed || errno == ENOMEM ? REVIEW_NO_VERDICT : REVIEW_REFUSED;
}

enum review_answer certificate_identify(const struct client_trust *trust,
                                        const struct credentials *credentials)
{
    struct certificate_proof *proof = credentials->proof;
    int64_t now = clock_wall_micros() / 1000000, until = 0;
    if (proof->trust_generation == trust->generation && now < proof->until)
        return proof->identity ? REVIEW_ACCEPTED : REVIEW_REFUSED;
    proof->until = 0;

    // The front proxy comes first, so that it is never an ordinary caller, even if one CA signs both.
    const struct strings *names = &trust->front_proxy.allowed_names;
    enum review_answer answer = identify_by(trust->front_proxy.store, credentials, &until);
    proof->is_front_proxy = answer == REVIEW_ACCEPTED &&
                            (names->count == 0 || strings_have(names, span_of(proof->identity->username)));
    if (!proof->is_front_proxy && answer != REVIEW_NO_VERDICT)
        answer = identify_by(trust->store, credentials, &until);
    proof->spoilt |= answer == REVIEW_NO_VERDICT;
    if (answer == REVIEW_REFUSED && proof->spoilt)
        return REVIEW_NO_VERDICT;
    if (answer != REVIEW_NO_VERDICT) {
        proof->until = answer == REVIEW_ACCEPTED ? until : now + REFUSAL_SECONDS;
        proof->trust_generation = trust->generation;
    }
    return answer;
}
