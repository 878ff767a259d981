// Keeps a current copy of the cluster's signing keys. Without one, every token is left to the API server.
#pragma once

#include "gate/auth/jwt.h"
#include "lib/http/remote.h"

#define JWKS_PATH "/openid/v1/jwks"
#define JWKS_MEDIA_TYPE "application/jwk-set+json"
#define JWKS_SIZE_LIMIT (256 * KIB)

// Starts the first fetch; NULL when out of memory.
struct jwks *jwks_new(struct remote *api);
void jwks_free(struct jwks *jwks);
// An unknown key brings the next fetch forward.
enum token_standing jwks_screen(struct jwks *jwks, struct span token);
size_t jwks_key_count(const struct jwks *jwks);
// Milliseconds since 1970, for judging a token's expiry. Where this node's clock runs ahead of the one that
// the API server showed with the keys, it is the API server's.
int64_t jwks_now(const struct jwks *jwks);
