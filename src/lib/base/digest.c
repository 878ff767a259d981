#include "lib/base/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/random.h>

#define GATHER_SIZE 256

uint64_t random_bits(void)
{
    static uint64_t stock[256];
    static size_t left;
    while (left == 0) {
        ssize_t got = getrandom(stock, sizeof stock, 0);
        if (got < 0 && errno != EINTR)
            abort(); // no kernel that runs Kubernetes lacks getrandom
        left = got < 0 ? 0 : (size_t)got / sizeof stock[0];
    }
    return stock[--left];
}

bool digest_parts(const struct span *parts, size_t count, struct digest *digest)
{
    static EVP_MD *sha256;
    static EVP_MD_CTX *context;
    static uint64_t secret[2];
    if (!context) {
        sha256 = sha256 ? sha256 : EVP_MD_fetch(NULL, "SHA256", NULL);
        context = sha256 ? EVP_MD_CTX_new() : NULL;
        secret[0] = random_bits();
        secret[1] = random_bits();
    }

    // Short parts are gathered, because each call into OpenSSL costs more than hashing them.
    char gathered[GATHER_SIZE];
    size_t len = sizeof secret;
    memcpy(gathered, secret, sizeof secret);
    bool ok = context && EVP_DigestInit_ex2(context, sha256, NULL);
    for (size_t i = 0; ok && i < count; i++) {
        uint32_t part_len = (uint32_t)parts[i].len;
        memcpy(gathered + len, &part_len, sizeof part_len);
        len += sizeof part_len;
        if (len + parts[i].len + sizeof part_len > sizeof gathered) {
            ok = part_len == parts[i].len && EVP_DigestUpdate(context, gathered, len) &&
                 EVP_DigestUpdate(context, parts[i].ptr, parts[i].len);
            len = 0;
        } else if (parts[i].len > 0) {
            memcpy(gathered + len, parts[i].ptr, parts[i].len);
            len += parts[i].len;
        }
    }
    ok = ok && EVP_DigestUpdate(context, gathered, len) &&
         EVP_DigestFinal_ex(context, (unsigned char *)digest->words, NULL);
    explicit_bzero(gathered, sizeof gathered); // it may hold a short token
    return ok;
}
