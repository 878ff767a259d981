#include "gate/auth/authorize.h"

#include "lib/net/loop.h"

// Which expired answers one run of the decision core may use.
enum leniency {
    FRESH_ONLY,
    OLD_DENIALS,  // see lesser_view_ttl
    STALE_ALLOWS, // --stale-allow-ttl
};

// What one run of the decision core read from the cache.
struct cache_reading {
    struct authorization *authorization;
    enum leniency leniency;
    uint64_t stale_slots;
    struct cache_entry *entries[SLOT_COUNT]; // set for each slot that the core asked about
};

static struct cache *cache_for(struct authorizer *authorizer, const struct check *question)
{
    return question->scope == SCOPE_POD ? &authorizer->pod_cache : &authorizer->cache;
}

static int64_t allow_ttl_for(const struct authorizer *authorizer, const struct check *check)
{
    return check->scope == SCOPE_POD ? MIN(authorizer->allow_ttl, POD_ALLOW_TTL_LIMIT)
                                     : authorizer->allow_ttl;
}

// A denial that only keeps a caller on a lesser view lasts as long as that view's allow. It can put off a
// promotion, but never a revocation. Gives that lifetime, or 0 where the route has no lesser view.
static int64_t lesser_view_ttl(const struct authorization *authorization)
{
    const struct route *route = authorization->facts->match->route;
    int64_t ttl = INT64_MAX;
    for (const struct grant *grant = route->grants; grant < route->grants + route->grant_count; grant++)
        for (size_t i = 0; i < grant->check_count && grant->view != VIEW_NONE; i++)
            ttl = MIN(ttl, allow_ttl_for(authorization->authorizer, &grant->checks[i]));
    return ttl == INT64_MAX || authorization->authorizer->deny_ttl == 0 ? 0 : ttl;
}

static int64_t expiry_of(const struct cache_entry *entry, const struct authorization *authorization,
                         bool for_lesser_view)
{
    bool lasts_longer = for_lesser_view && !entry->accepted;
    return MAX(entry->expires, lasts_longer ? entry->asked_at + lesser_view_ttl(authorization) : 0);
}

static bool is_lesser_view(const struct decision *decision)
{
    return decision->verdict == VERDICT_ALLOW && decision->grant->view != VIEW_NONE &&
           !decision->grant->legacy;
}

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
    struct cache_entry *entry = key_of(authorization, &question, &key)
                                    ? cache_find(cache_for(authorization->authorizer, &question), &key)
                                    : NULL;
    reading->entries[slot] = entry;

    if (authorization->answered & SLOT_BIT(slot))
        return authorization->allowed & SLOT_BIT(slot) ? VERDICT_ALLOW : VERDICT_DENY;
    if (!entry || authorization->live)
        return VERDICT_UNKNOWN;
    if (loop_now() + (authorization->is_recheck ? RECHECK_LEAD : 0) <
        expiry_of(entry, authorization, reading->leniency == OLD_DENIALS))
        return entry->accepted ? VERDICT_ALLOW : VERDICT_DENY;
    if (reading->leniency != STALE_ALLOWS || question.scope != SCOPE_NODE || !entry->accepted ||
        loop_now() >= entry->stale_until)
        return VERDICT_UNKNOWN;
    reading->stale_slots |= SLOT_BIT(slot);
    return VERDICT_ALLOW;
}

static enum review_cause cause_of(const struct authorization *authorization)
{
    if (authorization->is_recheck)
        return FOR_RECHECK;
    return authorization->answered == 0 ? FOR_NEW_REQUEST : FOR_SAME_REQUEST;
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
        .cache = cache_for(authorizer, &question),
        .lifetimes = {.accepted = allow_ttl_for(authorizer, &question),
                      .refused = authorizer->deny_ttl,
                      .stale = authorizer->stale_ttl,
                      .not_after = INT64_MAX},
        .live = authorization->live,
        .party = authorization->party,
        .cause = waiter ? cause_of(authorization) : FOR_UPKEEP,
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
        int64_t expires =
            entry ? expiry_of(entry, authorization, is_lesser_view(&authorization->decision)) : 0;
        bool known = (authorization->answered & SLOT_BIT(slot)) || loop_now() < expires;
        int64_t delay = !known ? 0 : entry ? cache_use_until(entry, expires, loop_now()) : NO_REFRESH;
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
    if (!authorization->live && !authorization->is_recheck && reading->leniency != STALE_ALLOWS)
        refresh_ahead(authorization, reading);
    // A caller who holds only a later grant is refused the earlier ones, on each of a gateway's nodes.
    reviewer_forgive(authorization->party, authorization->refusals_charged);
    finish(authorization, OUTCOME_OK);
}

static void decide_from_cache(struct authorization *authorization, struct cache_reading *reading,
                              enum leniency leniency)
{
    reading->authorization = authorization;
    reading->leniency = leniency;
    reading->stale_slots = 0;
    authorization->decision = decide(authorization->facts, known_verdict, reading);
}

static void finish_without_verdict(struct authorization *authorization, const char *reason)
{
    struct cache_reading reading;
    authorization->answered &= ~authorization->failed;
    decide_from_cache(authorization, &reading, authorization->may_be_stale ? STALE_ALLOWS : FRESH_ONLY);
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
    bool has_lesser_view = lesser_view_ttl(authorization) > 0;
    if (has_lesser_view)
        decide_from_cache(authorization, &reading, OLD_DENIALS);
    if (!has_lesser_view || !is_lesser_view(&authorization->decision))
        decide_from_cache(authorization, &reading, FRESH_ONLY);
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
    if (result->over_share) {
        finish(authorization, OUTCOME_RATE_LIMITED);
        return;
    }
    authorization->refusals_charged +=
        result->answer == REVIEW_REFUSED && waiter->ordered_it && !authorization->is_recheck;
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
