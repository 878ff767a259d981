// What can be told about a bearer token without asking the API server. It may refuse one, and never admits
// one.
#pragma once

#include "lib/base/arena.h"

#define SIGNING_KEY_LIMIT 32

// The keys that sign the cluster's service account tokens. Zeroed memory is an empty set.
struct key_set {
    struct {
        const char *id, *algorithm;
        struct span pem;
    } keys[SIGNING_KEY_LIMIT];
    size_t count;
    struct arena arena;
};

// Fills an empty set from a JWKS document, passing over keys of other kinds. False if it is no JWKS.
MUST_USE bool key_set_parse(struct key_set *set, struct span json);
void key_set_free(struct key_set *set);

enum token_standing {
    TOKEN_OPAQUE,      // no JWT, or one that names no key: only the API server can tell
    TOKEN_UNKNOWN_KEY, // perhaps a new key, perhaps another issuer's
    TOKEN_SIGNED,      // by the cluster, and still in date
    TOKEN_FORGED,      // names one of the cluster's keys, which did not sign it
    TOKEN_EXPIRED,     // signed by the cluster, and past its expiry and the leeway
};

enum token_standing token_screen(const struct key_set *set, struct span token, int64_t now_seconds);
// The exp claim, unverified, in seconds since 1970; INT64_MAX if there is none, and 0 when out of memory.
int64_t token_expiry(struct span token);
