#include "lib/net/chain.h"

#include <errno.h>
#include <openssl/err.h>

// A search tries at most as many issuers as Go does. Fewer may come from the peer, whose keys can be the
// slowest that there are.
#define ISSUER_ATTEMPT_LIMIT 100
#define PRESENTED_ATTEMPT_LIMIT 32

struct search {
    const STACK_OF(X509_OBJECT) * anchors;
    const STACK_OF(X509) * presented;
    enum chain_purpose purpose;
    STACK_OF(X509) * path; // from the leaf up; each is signed by the next
    int attempts, presented_attempts;
    int path_problem; // why the first path that reached an anchor was refused
    int dead_end;     // why the first path that reached none ended
};

static bool same_octets(const ASN1_OCTET_STRING *a, const ASN1_OCTET_STRING *b)
{
    return a && b ? ASN1_OCTET_STRING_cmp(a, b) == 0 : a == b;
}

static const ASN1_OCTET_STRING *alternative_names(const X509 *certificate)
{
    return X509_EXTENSION_get_data(
        X509_get_ext(certificate, X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1)));
}

// CAs that have signed each other would lead in a circle.
static bool is_on_path(const struct search *search, const X509 *candidate)
{
    for (int i = 0; i < sk_X509_num(search->path); i++) {
        const X509 *member = sk_X509_value(search->path, i);
        if (x509_names_equal(X509_get_subject_name(member), X509_get_subject_name(candidate)) &&
            same_octets(X509_get0_pubkey_bitstr(member), X509_get0_pubkey_bitstr(candidate)) &&
            same_octets(alternative_names(member), alternative_names(candidate)))
            return true;
    }
    return false;
}

static bool note_first(int *noted, int problem)
{
    if (*noted == X509_V_OK)
        *noted = problem;
    return problem == X509_V_OK;
}

static bool extend_path(struct search *search);

// NOLINTNEXTLINE(misc-no-recursion): bounded by PRESENTED_ATTEMPT_LIMIT
static bool try_issuer(struct search *search, X509 *child, X509 *issuer, bool is_anchor)
{
    if (++search->attempts > ISSUER_ATTEMPT_LIMIT)
        return note_first(&search->path_problem, X509_V_ERR_CERT_CHAIN_TOO_LONG);
    if (is_on_path(search, issuer))
        return false;
    if (!is_anchor && ++search->presented_attempts > PRESENTED_ATTEMPT_LIMIT)
        return note_first(&search->path_problem, X509_V_ERR_CERT_CHAIN_TOO_LONG);
    if (!note_first(&search->dead_end, certificate_check_signature(child, issuer)))
        return false;
    if (sk_X509_push(search->path, issuer) <= 0)
        return note_first(&search->path_problem, X509_V_ERR_OUT_OF_MEM);
    if (is_anchor ? note_first(&search->path_problem, path_check_issuers(search->path, search->purpose))
                  : extend_path(search))
        return true;
    sk_X509_pop(search->path);
    return false;
}

// Key identifiers only say which issuers to try first: a mismatch refuses nothing.
// NOLINTNEXTLINE(misc-no-recursion): bounded by PRESENTED_ATTEMPT_LIMIT
static bool try_issuers(struct search *search, X509 *child, bool anchors, bool with_matching_key_id)
{
    int count = anchors ? sk_X509_OBJECT_num(search->anchors) : sk_X509_num(search->presented);
    for (int i = 0; i < count; i++) {
        X509 *issuer = anchors ? X509_OBJECT_get0_X509(sk_X509_OBJECT_value(search->anchors, i))
                               : sk_X509_value(search->presented, i);
        if (issuer && x509_names_equal(X509_get_issuer_name(child), X509_get_subject_name(issuer)) &&
            same_octets(X509_get0_authority_key_id(child), X509_get0_subject_key_id(issuer)) ==
                with_matching_key_id &&
            try_issuer(search, child, issuer, anchors))
            return true;
    }
    return false;
}

// Depth first, and anchors before presented certificates. True once the path is whole and keeps the rules.
// NOLINTNEXTLINE(misc-no-recursion): bounded by PRESENTED_ATTEMPT_LIMIT
static bool extend_path(struct search *search)
{
    int length = sk_X509_num(search->path);
    X509 *child = sk_X509_value(search->path, length - 1);
    if (try_issuers(search, child, true, true) || try_issuers(search, child, true, false) ||
        try_issuers(search, child, false, true) || try_issuers(search, child, false, false))
        return true;
    if (!x509_names_equal(X509_get_issuer_name(child), X509_get_subject_name(child)))
        return note_first(&search->dead_end, X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY);
    return note_first(&search->dead_end, length == 1 ? X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT
                                                     : X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN);
}

// A bundle may list a peer's own certificate, which pins it.
static bool is_pinned(const struct search *search, const X509 *leaf)
{
    for (int i = 0; i < sk_X509_OBJECT_num(search->anchors); i++) {
        const X509 *anchor = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(search->anchors, i));
        if (anchor && x509_names_equal(X509_get_subject_name(anchor), X509_get_subject_name(leaf)) &&
            X509_cmp(anchor, leaf) == 0)
            return true;
    }
    return false;
}

static int check_presented(const X509 *certificate)
{
    int problem = certificate_check_form(certificate);
    return problem ? problem : certificate_check_key_cost(certificate);
}

static int find_path(struct search *search, X509 *leaf)
{
    int problem = check_presented(leaf);
    for (int i = 0; !problem && i < sk_X509_num(search->presented); i++)
        problem = check_presented(sk_X509_value(search->presented, i));
    if (!problem)
        problem = certificate_check_use(leaf, search->purpose);
    if (problem)
        return problem;
    if (!search->path || sk_X509_push(search->path, leaf) <= 0)
        return X509_V_ERR_OUT_OF_MEM;
    if (is_pinned(search, leaf) || extend_path(search))
        return X509_V_OK;
    return search->path_problem ? search->path_problem : search->dead_end;
}

int chain_verify(X509_STORE *trust, X509 *leaf, const STACK_OF(X509) * presented, enum chain_purpose purpose,
                 int64_t *valid_until)
{
    errno = 0; // OpenSSL reports a failed allocation as a bad signature or encoding, so only errno tells
    ERR_set_mark();
    struct search search = {.anchors = X509_STORE_get0_objects(trust),
                            .presented = presented,
                            .purpose = purpose,
                            .path = sk_X509_new_null()};
    int problem = find_path(&search, leaf);
    if (problem && errno == ENOMEM)
        problem = X509_V_ERR_OUT_OF_MEM;
    *valid_until = problem ? 0 : INT64_MAX;
    for (int i = 0; i < sk_X509_num(search.path); i++)
        *valid_until = MIN(*valid_until, certificate_expiry(sk_X509_value(search.path, i)));
    sk_X509_free(search.path);
    ERR_pop_to_mark();
    return problem;
}
