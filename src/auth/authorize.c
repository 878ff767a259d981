#include "auth/authorize.h"

#include "net/loop.h"

// A pod's name passes to another pod, and namespaces change hands, far sooner than nodes do.
#define POD_ALLOW_TTL_LIMIT (10 * SECOND)

// What one run of the decision core read from the cache.
struct cache_reading {
    struct authorization *authorization;
    bool accepts_stale;
    uint64_t stale_slots;
    struct cache_entry *entries[SLOT_COUNT]; // set for each slot that the core asked about
};

static bool key_of(const struct authorization *authorization, const struct check *question,
                   struct digest *key)
{
    const struct span parts[] = {
        digest_span(&authorization->identity->key),
        question->verb,
        question->group,
        question->version,
        question->resource,
        question->subresource,
        question->namespace,
        question->name,
        question->url,
    };
    return digest_parts(parts, COUNT_OF(parts), key);
}

static enum verdict known_verdict(void *context, unsigned slot)
{
    struct cache_reading *reading = context;
    const struct authorization *authorization = reading->authorization;
    struct check question = facts_question(authorization->facts, slot);
    struct digest key;
    struct cache_entry *entry =
        key_of(authorization, &question, &key) ? cache_find(&authorization->authorizer->cache, &key) : NULL;
    reading->entries[slot] = entry;

    if (authorization->answered & SLOT_BIT(slot))
        return authorization->allowed & SLOT_BIT(slot) ? VERDICT_ALLOW : VERDICT_DENY;
    if (!entry || authorization->live)
        return VERDICT_UNKNOWN;
    if (loop_now() + (authorization->is_recheck ? RECHECK_LEAD : 0) < entry->expires)
        return entry->accepted ? VERDICT_ALLOW : VERDICT_DENY;
    if (!reading->accepts_stale || question.scope != SCOPE_NODE || !entry->accepted ||
        loop_now() >= entry->stale_until)
        return VERDICT_UNKNOWN;
    reading->stale_slots |= SLOT_BIT(slot);
    return VERDICT_ALLOW;
}

// Without a waiter it is a refresh.
static bool order_review(struct authorization *authorization, unsigned slot, int64_t delay,
                         struct review_waiter *waiter)
{
    struct authorizer *authorizer = authorization->authorizer;
    struct check question = facts_question(authorization->facts, slot);
    AUTO_BUF struct buf body = {0};
    access_review_write(&body, authorization->identity, &question);

    struct review_order order = {
        .kind = REVIEW_ACCESS,
        .body = buf_span(&body),
        .cache = &authorizer->cache,
        .lifetimes = {.accepted = question.scope == SCOPE_POD
                                      ? MIN(authorizer->allow_ttl, POD_ALLOW_TTL_LIMIT)
                                      : authorizer->allow_ttl,
                      .refused = authorizer->deny_ttl,
                      .stale = authorizer->stale_ttl,
                      .not_after = INT64_MAX},
        .live = authorization->live,
        .essential = authorization->is_recheck, // or a flood could put off a revocation
        .priority = waiter ? REVIEW_URGENT : REVIEW_SPARE,
        .delay = delay,
    };
    return !body.failed && key_of(authorization, &question, &order.key) &&
           reviewer_order(authorizer->reviewer, &order, waiter);
}

static unsigned take_slot(uint64_t *slots)
{
    unsigned slot = (unsigned)__builtin_ctzll(*slots);
    *slots &= *slots - 1;
    return slot;
}

// Keeps the verdicts behind an allow valid for the caller's next request.
static void refresh_ahead(struct authorization *authorization, const struct cache_reading *reading)
{
    for (uint64_t slots = authorization->decision.allowing | authorization->decision.outranking;
         slots != 0;) {
        unsigned slot = take_slot(&slots);
        struct cache_entry *entry = reading->entries[slot];
        bool known = (authorization->answered & SLOT_BIT(slot)) || (entry && loop_now() < entry->expires);
        int64_t delay = !known ? 0 : entry ? cache_use(entry, loop_now()) : NO_REFRESH;
        if (delay != NO_REFRESH)
            order_review(authorization, slot, delay, NULL);
    }
}

static void set_reason(struct authorization *authorization, const char *reason)
{
    size_t len = strnlen(reason, sizeof authorization->reason - 1);
    memcpy(authorization->reason, reason, len);
    authorization->reason[len] = '\0';
}

static void finish(struct authorization *authorization, enum outcome outcome)
{
    authorization->outcome = outcome;
    authorization->done(authorization);
}

static void allow(struct authorization *authorization, const struct cache_reading *reading)
{
    authorization->stale = (authorization->decision.allowing & reading->stale_slots) != 0;
    authorization->valid_until = INT64_MAX;
    for (uint64_t slots = authorization->decision.allowing; slots != 0;) {
        const struct cache_entry *entry = reading->entries[take_slot(&slots)];
        authorization->valid_until = MIN(authorization->valid_until, entry ? entry->expires : loop_now());
        set_reason(authorization, entry ? entry->reason : "");
    }
    if (!authorization->live && !authorization->is_recheck && !reading->accepts_stale)
        refresh_ahead(authorization, reading);
    finish(authorization, OUTCOME_OK);
}

static void decide_from_cache(struct authorization *authorization, struct cache_reading *reading,
                              bool accepts_stale)
{
    reading->authorization = authorization;
    reading->accepts_stale = accepts_stale;
    reading->stale_slots = 0;
    authorization->decision = decide(authorization->facts, known_verdict, reading);
}

static void finish_without_verdict(struct authorization *authorization, const char *reason)
{
    struct cache_reading reading;
    authorization->answered &= ~authorization->failed;
    decide_from_cache(authorization, &reading, authorization->may_be_stale);
    set_reason(authorization, reason);
    if (authorization->decision.verdict == VERDICT_ALLOW)
        allow(authorization, &reading);
    else
        finish(authorization, OUTCOME_NO_VERDICT);
}

static bool rests_on_failure(const struct authorization *authorization)
{
    const struct decision *decision = &authorization->decision;
    if (decision->verdict == VERDICT_ALLOW)
        return decision->grant->view != VIEW_NONE && (decision->outranking & authorization->failed) != 0;
    return decision->verdict == VERDICT_DENY && authorization->failed != 0;
}

static void proceed(struct authorization *authorization)
{
    struct cache_reading reading;
    decide_from_cache(authorization, &reading, false);
    if (authorization->answered == 0 && !authorization->live) {
        struct cache *cache = &authorization->authorizer->cache;
        (*(authorization->decision.verdict == VERDICT_UNKNOWN ? &cache->misses : &cache->hits))++;
    }

    if (rests_on_failure(authorization)) {
        finish_without_verdict(authorization, "one of the API server's authorizers failed");
    } else if (authorization->decision.verdict == VERDICT_ALLOW) {
        allow(authorization, &reading);
    } else if (authorization->decision.verdict == VERDICT_DENY) {
        finish(authorization, OUTCOME_FORBIDDEN);
    } else {
        authorization->asking = authorization->decision.ask;
        if (!order_review(authorization, authorization->asking, 0, &authorization->waiter))
            finish_without_verdict(authorization, "too many reviews are pending");
    }
}

static void on_reviewed(struct review_waiter *waiter, const struct review_result *result)
{
    struct authorization *authorization = CONTAINER_OF(waiter, struct authorization, waiter);
    if (result->answer == REVIEW_NO_VERDICT && !result->authorizer_failed) {
        finish_without_verdict(authorization, result->reason);
        return;
    }
    authorization->answered |= SLOT_BIT(authorization->asking);
    if (result->authorizer_failed)
        authorization->failed |= SLOT_BIT(authorization->asking);
    if (result->answer == REVIEW_ACCEPTED)
        authorization->allowed |= SLOT_BIT(authorization->asking);
    set_reason(authorization, result->reason);
    proceed(authorization);
}

void authorization_start(struct authorization *authorization)
{
    authorization->waiter.done = on_reviewed;
    proceed(authorization);
}

void authorization_give_up(struct authorization *authorization)
{
    authorization_cancel(authorization);
    finish_without_verdict(authorization, "no answer within 3s");
}

void authorization_cancel(struct authorization *authorization)
{
    review_waiter_leave(&authorization->waiter);
}
