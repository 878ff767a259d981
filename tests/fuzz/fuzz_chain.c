// Input: certificates in DER, one after the other. The first is the leaf, and the last is trusted.
#include "fuzz.h"
#include "lib/net/chain.h"

#include <openssl/err.h>

static bool is_signed_by_one_of(X509 *leaf, const STACK_OF(X509) * certificates)
{
    for (int i = 0; i < sk_X509_num(certificates); i++)
        if (X509_verify(leaf, X509_get0_pubkey(sk_X509_value(certificates, i))) == 1)
            return true;
    return false;
}

static void judge(STACK_OF(X509) * certificates)
{
    X509 *leaf = sk_X509_value(certificates, 0),
         *anchor = sk_X509_value(certificates, sk_X509_num(certificates) - 1);
    X509_STORE *trust = X509_STORE_new();
    int64_t valid_until;
    REQUIRE(chain_verify(trust, leaf, certificates, CHAIN_FOR_CLIENT, &valid_until) != X509_V_OK);
    if (X509_STORE_add_cert(trust, anchor) &&
        chain_verify(trust, leaf, certificates, CHAIN_FOR_CLIENT, &valid_until) == X509_V_OK)
        REQUIRE(X509_cmp(leaf, anchor) == 0 || is_signed_by_one_of(leaf, certificates));
    REQUIRE(!certificate_names_host(leaf, "", true));
    X509_STORE_free(trust);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    STACK_OF(X509) *certificates = sk_X509_new_null();
    const uint8_t *end = data + size;
    for (X509 *next; data < end && (next = d2i_X509(NULL, &data, end - data));)
        REQUIRE(sk_X509_push(certificates, next) > 0);
    if (sk_X509_num(certificates) > 0)
        judge(certificates);
    sk_X509_pop_free(certificates, X509_free);
    ERR_clear_error();
    return 0;
}
