#include "gate/auth/authenticate.h"

#include "gate/auth/jwks.h"
#include "lib/base/metrics.h"
#include "lib/base/rate.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define CACHE_CAPACITY 4096
#define REFUSAL_TTL (10 * SECOND)
#define UNVERIFIED_BURST_SECONDS 5

struct authenticator {
    struct authenticator_options options;
    struct jwks *jwks;
    struct cache cache;
    uint64_t screened[TOKEN_EXPIRED + 1], shed;
};

PARTY_PART(struct rate, unverified_tokens_of)

static void try_next_token(struct authentication *authentication);

static void finish(struct authentication *authentication, enum outcome outcome, struct identity *identity)
{
    authentication->outcome = outcome;
    authentication->identity = identity ? identity_ref(identity) : NULL;
    authentication->done(authentication);
}

static void finish_without_verdict(struct authentication *authentication, const char *reason)
{
    const struct cache_entry *entry = cache_find(&authentication->authenticator->cache, &authentication->key);
    bool stale = authentication->may_be_stale && entry && entry->accepted && loop_now() < entry->stale_until;
    authentication->stale = stale;
    authentication->reason = reason;
    if (stale)
        finish(authentication, OUTCOME_OK, entry->identity);
    else
        finish(authentication, OUTCOME_NO_VERDICT, NULL);
}

// NOLINTBEGIN(misc-no-recursion): a request has two tokens at most

static void refuse_token(struct authentication *authentication, const char *reason)
{
    authentication->reason = reason;
    try_next_token(authentication);
}

static void on_reviewed(struct review_waiter *waiter, const struct review_result *result)
{
    struct authentication *authentication = CONTAINER_OF(waiter, struct authentication, waiter);
    struct cache_entry *entry = cache_find(&authentication->authenticator->cache, &authentication->key);
    if (result->answer == REVIEW_ACCEPTED && entry)
        cache_use(entry, loop_now());
    if (result->answer == REVIEW_ACCEPTED)
        finish(authentication, OUTCOME_OK, result->identity);
    else if (result->over_share)
        finish(authentication, OUTCOME_RATE_LIMITED, NULL);
    else if (result->answer == REVIEW_REFUSED)
        refuse_token(authentication, result->reason);
    else
        finish_without_verdict(authentication, result->reason);
}

// `known` is whose the token was when it was last reviewed, or NULL. That user pays, or else the address.
static bool order_review(struct authentication *authentication, const struct identity *known,
                         enum review_priority priority, struct review_waiter *waiter)
{
    struct party *party =
        known ? party_of_user(known, SPAN("")) : party_ref(authentication->credentials->address);
    struct authenticator *authenticator = authentication->authenticator;
    AUTO_BUF struct buf body = {.secret = true};
    token_review_write(&body, authentication->token, &authenticator->options.audiences);

    int64_t expiry = token_expiry(authentication->token);
    const struct review_order order = {
        .kind = REVIEW_TOKEN,
        .key = authentication->key,
        .body = buf_span(&body),
        .cache = &authenticator->cache,
        .lifetimes = {.accepted = authenticator->options.ttl,
                      .refused = MIN(REFUSAL_TTL, authenticator->options.ttl),
                      .stale = authenticator->options.stale_ttl,
                      .not_after = expiry == INT64_MAX
                                       ? INT64_MAX
                                       : loop_now() + expiry * SECOND - jwks_now(authenticator->jwks)},
        .party = party,
        .cause = known ? FOR_UPKEEP : FOR_NEW_REQUEST,
        .live = authentication->live,
        .priority = priority,
    };
    bool ordered = party && !body.failed && reviewer_order(authenticator->options.reviewer, &order, waiter);
    party_unref(party);
    return ordered;
}

static void wait_for_review(struct authentication *authentication, const struct identity *known,
                            enum review_priority priority)
{
    if (!order_review(authentication, known, priority, &authentication->waiter))
        finish_without_verdict(authentication, "too many reviews are pending");
}

// True if the token needs no screening, because its fate is known or on its way, or it was good before.
static bool use_what_is_known(struct authentication *authentication)
{
    struct authenticator *authenticator = authentication->authenticator;
    struct cache_entry *entry = cache_find(&authenticator->cache, &authentication->key);
    if (entry && loop_now() < entry->expires && !(authentication->live && entry->accepted)) {
        authenticator->cache.hits++;
        if (!entry->accepted) {
            refuse_token(authentication, entry->reason);
            return true;
        }
        // A refresh is sent now, even if the cache asks for it later: a review that waited for minutes would
        // keep the token in memory for that long.
        if (cache_use(entry, loop_now()) != NO_REFRESH)
            order_review(authentication, entry->identity, REVIEW_SPARE, NULL);
        finish(authentication, OUTCOME_OK, entry->identity);
        return true;
    }
    if (!authentication->live &&
        reviewer_join(authenticator->options.reviewer, &authentication->key, &authentication->waiter)) {
        authenticator->cache.misses++;
        return true;
    }
    if (!entry || !entry->accepted)
        return false;
    authenticator->cache.misses += !authentication->live;
    wait_for_review(authentication, entry->identity, REVIEW_URGENT);
    return true;
}

static void refuse_for_good(struct authentication *authentication, const char *reason)
{
    struct review_result result = {.answer = REVIEW_REFUSED};
    snprintf(result.reason, sizeof result.reason, "%s", reason);
    cache_store(&authentication->authenticator->cache, &authentication->key, &result,
                &(struct lifetimes){.refused = REFUSAL_TTL}, loop_now());
    refuse_token(authentication, reason);
}

// A signature costs as much to check as dozens of requests do to serve, so each is a turn of its own.
static void screen(struct turn *turn)
{
    struct authentication *authentication = CONTAINER_OF(turn, struct authentication, screening);
    struct authenticator *authenticator = authentication->authenticator;
    if (use_what_is_known(authentication))
        return;
    enum token_standing standing = jwks_screen(authenticator->jwks, authentication->token);
    authenticator->screened[standing]++;
    authenticator->cache.misses += !authentication->live;

    struct party *address = authentication->credentials->address;
    double qps = authenticator->options.unverified_qps;
    if (standing == TOKEN_FORGED) {
        refuse_for_good(authentication,
                        "the token's signature is not valid; send a token that the cluster issued");
    } else if (standing == TOKEN_EXPIRED) {
        refuse_for_good(authentication,
                        "the token has expired; read its file again before each request, and if the API "
                        "server still accepts it, check the clock of this node");
    } else if (standing == TOKEN_SIGNED) {
        wait_for_review(authentication, NULL, REVIEW_URGENT);
    } else if (rate_take(unverified_tokens_of(address), qps, MAX(qps * UNVERIFIED_BURST_SECONDS, 1),
                         loop_now())) {
        wait_for_review(authentication, NULL, REVIEW_SPARE);
    } else {
        authenticator->shed++;
        party_note_shed(address, RESOURCE_REVIEWS);
        finish_without_verdict(authentication,
                               "too many tokens that the cluster's keys did not sign are under review");
    }
}

void authentication_cancel(struct authentication *authentication)
{
    turn_cancel(&authentication->screening);
    review_waiter_leave(&authentication->waiter);
}

static bool is_printable_ascii(struct span token)
{
    for (size_t i = 0; i < token.len; i++)
        if (token.ptr[i] <= ' ' || token.ptr[i] > '~')
            return false;
    return true;
}

static void finish_unauthenticated(struct authentication *authentication)
{
    authentication->tried_token |= authentication->credentials->has_malformed_subprotocol;
    if (authentication->credentials->has_malformed_subprotocol)
        authentication->reason = "send one token subprotocol, in unpadded base64url";
    else if (!authentication->tried_certificate && !authentication->tried_token)
        authentication->reason = "send a bearer token or a client certificate";
    finish(authentication, OUTCOME_UNAUTHENTICATED, NULL);
}

static void try_next_token(struct authentication *authentication)
{
    struct span token = SPAN("");
    while (token.len == 0 && authentication->next_source < TOKEN_SOURCE_COUNT)
        token = authentication->credentials->tokens[authentication->next_source++];
    if (token.len == 0) {
        finish_unauthenticated(authentication);
        return;
    }

    authentication->token = token;
    authentication->tried_token = true;
    authentication->reason = "";
    if (!digest_of(token, &authentication->key)) {
        authentication->reason = "out of memory";
        finish(authentication, OUTCOME_NO_VERDICT, NULL);
    } else if (use_what_is_known(authentication)) {
        return;
    } else if (!is_printable_ascii(token)) {
        refuse_token(authentication, "a token must be printable ASCII without spaces");
    } else {
        turn_queue(&authentication->screening, authentication->credentials->payer);
    }
}

// NOLINTEND(misc-no-recursion)

// The proxy has vouched for the request, so no token in it counts.
static void finish_by_headers(struct authentication *authentication, const struct header_names *names)
{
    struct identity *identity = identity_from_headers(names, authentication->credentials->headers);
    authentication->by_front_proxy = true;
    authentication->reason = "the front proxy's headers must name exactly one user";
    finish(authentication, identity ? OUTCOME_OK : OUTCOME_UNAUTHENTICATED, identity);
    identity_unref(identity);
}

// False if the tokens are to be tried, since the certificate has the problem that its proof names.
static bool use_certificate(struct authentication *authentication, const struct client_trust *trust)
{
    const struct certificate_proof *proof = authentication->credentials->proof;
    if (trust->front_proxy.is_expected && !trust->front_proxy.store) {
        authentication->reason = "it has not yet said who its front proxy is";
        finish(authentication, OUTCOME_NO_VERDICT, NULL);
        return true;
    }
    enum review_answer answer = certificate_identify(trust, authentication->credentials);
    authentication->tried_certificate = true;
    if (answer == REVIEW_REFUSED)
        return false;
    if (answer == REVIEW_NO_VERDICT)
        finish(authentication, OUTCOME_OUT_OF_MEMORY, NULL);
    else if (proof->is_front_proxy)
        finish_by_headers(authentication, &trust->front_proxy.headers);
    else
        finish(authentication, OUTCOME_OK, proof->identity);
    return true;
}

void authentication_start(struct authentication *authentication)
{
    const struct client_trust *trust = authentication->authenticator->options.client_trust;
    authentication->screening.run = screen;
    authentication->waiter.done = on_reviewed;
    bool has_certificate =
        authentication->credentials->leaf && (trust->store || trust->front_proxy.is_expected);
    if (has_certificate && use_certificate(authentication, trust))
        return;
    char reason[REVIEW_REASON_SIZE]; // a token that has to be waited for brings a reason of its own
    if (has_certificate)
        snprintf(reason, sizeof reason,
                 "the client certificate is not accepted (%s); send a valid one, or a token",
                 authentication->credentials->proof->problem);
    authentication->reason = has_certificate ? reason : "";
    try_next_token(authentication);
}

void authentication_give_up(struct authentication *authentication)
{
    authentication_cancel(authentication);
    finish_without_verdict(authentication, "no answer within 3s");
}

void authentication_free(struct authentication *authentication)
{
    authentication_cancel(authentication);
    identity_unref(authentication->identity);
    authentication->identity = NULL;
}

struct authenticator *authenticator_new(const struct authenticator_options *options)
{
    struct authenticator *authenticator = calloc(1, sizeof *authenticator);
    if (!authenticator)
        return NULL;
    authenticator->options = *options;
    authenticator->cache.capacity = CACHE_CAPACITY;
    authenticator->cache.byte_limit = options->cache_bytes;
    authenticator->jwks = jwks_new(options->api);
    if (authenticator->jwks)
        return authenticator;
    authenticator_free(authenticator);
    return NULL;
}

void authenticator_free(struct authenticator *authenticator)
{
    if (!authenticator)
        return;
    jwks_free(authenticator->jwks);
    cache_free(&authenticator->cache);
    free(authenticator);
}

const struct cache *authenticator_cache(const struct authenticator *authenticator)
{
    return &authenticator->cache;
}

void authenticator_write_metrics(const struct authenticator *authenticator, struct buf *out)
{
    static const char *const standings[] = {
        [TOKEN_OPAQUE] = "opaque", [TOKEN_UNKNOWN_KEY] = "unknown_key", [TOKEN_SIGNED] = "signed",
        [TOKEN_FORGED] = "forged", [TOKEN_EXPIRED] = "expired",
    };
    metrics_write_family(out, "tokens_screened_total", "counter",
                         "New tokens checked against the cluster's keys.");
    for (size_t i = 0; i < COUNT_OF(standings); i++)
        metrics_write_sample(out, "tokens_screened_total", authenticator->screened[i], "result=\"%s\"",
                             standings[i]);
    metrics_write_single(out, "tokens_shed_total", "counter", "New tokens answered with 503 during a flood.",
                         authenticator->shed);
    metrics_write_single(out, "signing_keys", "gauge", "Known keys that sign service account tokens.",
                         jwks_key_count(authenticator->jwks));
}
