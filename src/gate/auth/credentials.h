// What a caller has shown, as plain values. Nothing here is verified, and all of it is borrowed.
#pragma once

#include "lib/base/certificate_proof.h"
#include "lib/http/request.h"
#include "lib/net/party.h"

#include <openssl/x509.h>

enum token_source {
    FROM_AUTHORIZATION_HEADER,
    FROM_WEBSOCKET_SUBPROTOCOL,
    TOKEN_SOURCE_COUNT,
};

struct credentials {
    struct span tokens[TOKEN_SOURCE_COUNT]; // in the order in which they are tried; empty where there is none
    bool has_malformed_subprotocol;         // one that should hold a token, and does not
    X509 *leaf;                             // or NULL
    STACK_OF(X509) * chain;
    struct certificate_proof *proof; // of the connection
    const struct request *headers;   // in which a front proxy names the user
    struct party *address;           // pays for reviews until the user is known
    struct party *payer;             // pays for memory and time until then
    const char *audit_id;            // by which the collector knows a session
};
