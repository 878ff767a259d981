// Input: the cluster's JWKS document.
#include "checks.h"
#include "gate/auth/jwt.h"
#include "signer.h"

#include <openssl/err.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct key_set set = {0};
    bool parsed = key_set_parse(&set, (struct span){(const char *)data, size});
    REQUIRE(set.count <= (parsed ? SIGNING_KEY_LIMIT : 0));
    for (size_t i = 0; i < set.count; i++) {
        AUTO_BUF struct buf header = {0}, token = {0};
        REQUIRE(set.keys[i].id[0] && is_among(span_of(set.keys[i].algorithm), "RS256 ES256 ES384 ES512"));
        REQUIRE(span_starts_with(set.keys[i].pem, SPAN("-----BEGIN PUBLIC KEY-----")));
        buf_printf(&header, "{\"alg\":\"%s\"", set.keys[i].algorithm);
        json_write_member(&header, "kid", span_of(set.keys[i].id));
        buf_add_char(&header, '}');
        enum token_standing standing =
            token_screen(&set, make_token(&token, buf_span(&header), SPAN("{}"), NULL), 0);
        REQUIRE(standing != TOKEN_SIGNED && standing != TOKEN_EXPIRED);
    }
    // A leftover would be taken for the error of some TLS connection.
    REQUIRE(ERR_peek_error() == 0);
    key_set_free(&set);
    return 0;
}
