// Reasons to refuse a certificate chain for which OpenSSL has no X509_V_ERR code. Its own are all far
// smaller.
#pragma once

enum {
    CHAIN_ERR_VERSION = 1000,
    CHAIN_ERR_NEGATIVE_SERIAL,
    CHAIN_ERR_KEY_TYPE,
    CHAIN_ERR_WEAK_KEY,
    CHAIN_ERR_SIGNATURE_TYPE,
    CHAIN_ERR_TOO_MANY_NAMES,
};
