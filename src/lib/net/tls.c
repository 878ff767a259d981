// What both sides of TLS have in common: versions, cipher suites, key exchanges and the wording of failures.
#include "lib/net/tls.h"

#include "lib/base/log.h"
#include "lib/net/chain.h"

#include <openssl/err.h>

// The key exchange that also resists quantum computers. OpenSSL has it from version 3.5.
#define HYBRID "X25519MLKEM768"

// In the default order. OpenSSL's own list has finite-field groups too, with which one handshake costs as
// much as hundreds.
static const char *const known_curves[] = {HYBRID, "X25519", "P-256", "P-384", "P-521"};
// In OpenSSL's syntax; empty until the first context is made, unless tls_choose_curves is called.
static char curve_list[64];

static bool openssl_has_hybrid(void)
{
    SSL_CTX *trial = SSL_CTX_new(TLS_method());
    bool has = trial && SSL_CTX_set1_groups_list(trial, "*" HYBRID);
    SSL_CTX_free(trial);
    ERR_clear_error();
    return has;
}

// A client sends a key at once for each name with a "*": the hybrid's and the first other, so that a server
// without the hybrid costs no second round trip. A server prefers all that comes before a "/", even at the
// cost of one. An OpenSSL without the hybrid knows neither mark.
static void write_curve_list(const char *const *names, size_t count)
{
    bool has_hybrid = openssl_has_hybrid(), follows_hybrid = false;
    size_t len = 0;
    curve_list[0] = '\0';
    for (size_t i = 0; i < count; i++) {
        bool is_hybrid = strcmp(names[i], HYBRID) == 0;
        if (is_hybrid && !has_hybrid)
            continue;
        const char *separator = follows_hybrid || is_hybrid ? "/" : ":";
        bool sends_key = has_hybrid && (i == 0 || (i == 1 && follows_hybrid));
        len += (size_t)snprintf(curve_list + len, sizeof curve_list - len, "%s%s%s", len > 0 ? separator : "",
                                sends_key ? "*" : "", names[i]);
        follows_hybrid = is_hybrid;
    }
}

bool tls_choose_curves(const struct strings *names, struct error *error)
{
    const struct strings known = {(const char **)known_curves, COUNT_OF(known_curves)};
    for (size_t i = 0; i < names->count; i++) {
        struct span name = span_of(names->items[i]);
        if (!strings_have(&known, name) || strings_have(&(struct strings){names->items, i}, name))
            return fail(error,
                        "\"%s\" is unknown or repeated; use " HYBRID ", X25519, P-256, P-384 and P-521",
                        names->items[i]);
    }
    if (strings_have(names, SPAN(HYBRID)) && !openssl_has_hybrid()) {
        if (names->count == 1)
            return fail(error, HYBRID " needs OpenSSL 3.5; add another, such as X25519");
        log_warning("--tls-curves: passing over " HYBRID ", which needs OpenSSL 3.5");
    }
    if (names->count > 0)
        write_curve_list(names->items, names->count);
    return true;
}

SSL_CTX *tls_context(const SSL_METHOD *method)
{
    if (!curve_list[0])
        write_curve_list(known_curves, COUNT_OF(known_curves));
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    if (SSL_CTX_set_num_tickets(context, 0) && SSL_CTX_set1_groups_list(context, curve_list) &&
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
        SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20") &&
        SSL_CTX_set_ciphersuites(
            context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

const char *tls_problem(const SSL *tls)
{
    static char text[160];
    unsigned long code = ERR_peek_last_error();
    const char *reason = ERR_reason_error_string(code);
    if (ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED)
        snprintf(text, sizeof text, "its certificate is not trusted: %s",
                 chain_problem_text((int)SSL_get_verify_result(tls)));
    else
        snprintf(text, sizeof text, "TLS: %s", reason ? reason : "the connection was closed");
    ERR_clear_error();
    return text;
}
