// What a connection's client certificate last proved. The connection owns it and releases `identity`; only
// auth/certificate.c reads or writes the rest. Zeroed memory has proved nothing yet.
#pragma once

#include "lib/base/identity.h"

struct certificate_proof {
    struct identity *identity; // NULL if the certificate was refused
    const char *problem;       // why it was
    bool is_front_proxy;       // and so is no identity of its own, but names users in headers
    bool spoilt; // by a lack of memory, after which OpenSSL holds the certificate invalid for good
    uint64_t trust_generation; // of the CAs that it was checked against
    int64_t until;             // seconds since 1970
};
