// Finds out who is calling: by the client certificate (or the headers, if it is the front proxy's), and
// failing that by each token in turn.
//
// A token goes through these steps, and stops at the first that knows the answer:
//   1. The cache, or a review of the same token that is already on its way.
//   2. Screening against the cluster's signing keys, which can refuse a token but never admit one.
//   3. A TokenReview. One for a token that the keys did not sign is rationed, and yields to all others.
//
// The authenticator owns the cache and the keys. An authentication lives inside its owner.
#pragma once

#include "gate/auth/certificate.h"
#include "gate/auth/reviewer.h"
#include "lib/net/party_turn.h"

struct authenticator_options {
    struct reviewer *reviewer;
    struct remote *api;
    const struct client_trust *client_trust;
    struct strings audiences;
    int64_t ttl, stale_ttl;
    double unverified_qps; // reviews, for each address, of tokens that none of the cluster's keys signed
    size_t cache_bytes;
};

struct authenticator *authenticator_new(const struct authenticator_options *options);
void authenticator_free(struct authenticator *authenticator);
const struct cache *authenticator_cache(const struct authenticator *authenticator);
void authenticator_write_metrics(const struct authenticator *authenticator, struct buf *out);

struct authentication {
    // Set by the owner, in zeroed memory:
    struct authenticator *authenticator;
    const struct credentials *credentials;
    bool live;         // no cache
    bool may_be_stale; // an expired identity may stand in when no verdict arrives
    void (*done)(struct authentication *authentication);

    // The result: OUTCOME_OK with an identity, or another outcome with a reason.
    enum outcome outcome;
    struct identity *identity;
    bool stale, tried_certificate, tried_token, by_front_proxy;
    const char *reason; // valid only during `done`

    enum token_source next_source;
    struct span token; // the one that is being tried
    struct digest key; // of that token
    struct turn screening;
    struct review_waiter waiter;
};

// Calls `done` once, perhaps before it returns.
void authentication_start(struct authentication *authentication);
// Stops waiting, and calls `done` now.
void authentication_give_up(struct authentication *authentication);
// Both are safe on zeroed memory; the second also releases the result.
void authentication_cancel(struct authentication *authentication);
void authentication_free(struct authentication *authentication);
