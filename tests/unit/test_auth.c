#include "gate/auth/cache.h"
#include "gate/auth/limiter.h"
#include "gate/auth/review_queue.h"
#include "lib/base/clock.h"
#include "unit.h"

#define KEY(number) (&(struct digest){{number}})

static struct cache_entry *store(struct cache *cache, uint64_t key, enum review_answer answer,
                                 int64_t asked_at, int64_t not_after)
{
    struct lifetimes lifetimes = {
        .accepted = MINUTE, .refused = SECOND, .stale = HOUR, .not_after = not_after};
    cache_store(cache, KEY(key), &(struct review_result){.answer = answer}, &lifetimes, asked_at);
    return cache_find(cache, KEY(key));
}

START_TEST(nothing_outlives_the_token)
{
    const struct {
        enum review_answer answer;
        int64_t not_after, expires, stale_until;
    } cases[] = {
        {REVIEW_ACCEPTED, INT64_MAX, MINUTE, MINUTE + HOUR},
        {REVIEW_ACCEPTED, 2 * MINUTE, MINUTE, 2 * MINUTE},
        {REVIEW_ACCEPTED, 5, 5, 5},
        {REVIEW_REFUSED, 5, SECOND, SECOND},
    };
    EACH (c, cases) {
        struct cache cache = {.capacity = 1};
        const struct cache_entry *entry = store(&cache, 1, c->answer, 0, c->not_after);
        ck_assert_int_eq(entry->expires, c->expires);
        ck_assert_int_eq(entry->stale_until, c->stale_until);
        cache_free(&cache);
    }
}
END_TEST

START_TEST(a_late_allow_does_not_undo_a_revocation)
{
    struct cache cache = {.capacity = 2};
    ck_assert(store(&cache, 1, REVIEW_ACCEPTED, 10, INT64_MAX)->accepted);
    ck_assert(!store(&cache, 1, REVIEW_REFUSED, 10, INT64_MAX)->accepted);
    ck_assert(!store(&cache, 1, REVIEW_ACCEPTED, 9, INT64_MAX)->accepted);
    ck_assert(!store(&cache, 1, REVIEW_ACCEPTED, 10, INT64_MAX)->accepted);
    ck_assert(store(&cache, 1, REVIEW_ACCEPTED, 11, INT64_MAX)->accepted && cache_count(&cache) == 1);
    cache_free(&cache);
}
END_TEST

START_TEST(a_flood_of_refusals_evicts_no_allow)
{
    struct cache cache = {.capacity = 2};
    for (uint64_t key = 1; key < 100; key++)
        store(&cache, key, key <= 2 ? REVIEW_ACCEPTED : REVIEW_REFUSED, 0, INT64_MAX);
    ck_assert(cache_count(&cache) == 4 && cache_find(&cache, KEY(2)) && cache_find(&cache, KEY(1)));
    store(&cache, 100, REVIEW_ACCEPTED, 0, INT64_MAX);
    ck_assert(cache_find(&cache, KEY(1)) && !cache_find(&cache, KEY(2)));
    cache_free(&cache);
}
END_TEST

START_TEST(a_steady_caller_never_waits_for_a_review)
{
    const int64_t paces[] = {100,         SECOND, 15 * SECOND, 30 * SECOND,
                             50 * SECOND, MINUTE, 2 * MINUTE,  5 * MINUTE};
    EACH (pace, paces) {
        struct cache cache = {.capacity = 1};
        int64_t reviews = 0;
        for (int64_t now = 0; now < HOUR; now += *pace) {
            struct cache_entry *entry = cache_find(&cache, KEY(1));
            if (!entry || entry->expires <= now) {
                ck_assert_msg(now <= *pace, "at a pace of %lld it waits at %lld", (long long)*pace,
                              (long long)now);
                entry = store(&cache, 1, REVIEW_ACCEPTED, now, INT64_MAX);
            }
            int64_t delay = cache_use(entry, now);
            if (delay != NO_REFRESH) {
                ck_assert_int_lt(delay, *pace);
                store(&cache, 1, REVIEW_ACCEPTED, now + delay, INT64_MAX);
                reviews++;
            }
        }
        ck_assert_int_le(reviews, 2 * HOUR / MINUTE);
        cache_free(&cache);
    }
}
END_TEST

START_TEST(one_short_lived_answer_serves_two_scrapes)
{
    const struct lifetimes lifetimes = {.accepted = 10 * SECOND, .not_after = INT64_MAX};
    const struct review_result allowed = {.answer = REVIEW_ACCEPTED};
    struct cache cache = {.capacity = 1};
    int64_t reviews = 0;
    cache_store(&cache, KEY(1), &allowed, &lifetimes, 0);
    for (int64_t now = 0; now < 100 * 5 * SECOND; now += 5 * SECOND) {
        struct cache_entry *entry = cache_find(&cache, KEY(1));
        ck_assert(entry->asked_at <= now && now < entry->expires);
        int64_t delay = cache_use(entry, now);
        if (delay != NO_REFRESH)
            cache_store(&cache, KEY(1), &allowed, &lifetimes, now + delay);
        reviews += delay != NO_REFRESH;
    }
    ck_assert_int_eq(reviews, 50);
    cache_free(&cache);
}
END_TEST

START_TEST(each_caller_has_its_own_limits)
{
    struct limiter limiter = {.max_open = 2, .per_second = 2, .burst = 3};
    struct party *parties[] = {party_of_address("192.0.2.1"), party_of_address("192.0.2.2")};
    const struct {
        size_t party;
        int64_t now;
        enum outcome outcome;
    } visits[] = {
        {0, 0, OUTCOME_OK},    {0, 499, OUTCOME_RATE_LIMITED}, {1, 499, OUTCOME_OK},
        {0, 501, OUTCOME_OK},  {0, 501, OUTCOME_RATE_LIMITED}, {0, HOUR, OUTCOME_OK},
        {0, HOUR, OUTCOME_OK}, {0, HOUR, OUTCOME_OK},          {0, HOUR, OUTCOME_RATE_LIMITED},
    };
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(limiter_enter(&limiter, parties[0], 0), i < 2 ? OUTCOME_OK : OUTCOME_TOO_MANY_OPEN);
    for (int i = 0; i < 2; i++)
        limiter_leave(parties[0]);
    EACH (visit, visits) {
        ck_assert_int_eq(limiter_enter(&limiter, parties[visit->party], visit->now), visit->outcome);
        if (visit->outcome == OUTCOME_OK)
            limiter_leave(parties[visit->party]);
    }
}
END_TEST

START_TEST(a_cache_keeps_to_its_size)
{
    struct cache cache = {.capacity = 1000, .byte_limit = 10 * sizeof(struct cache_entry)};
    for (uint64_t key = 1; key < 100; key++)
        store(&cache, key, key == 1 ? REVIEW_ACCEPTED : REVIEW_REFUSED, 0, INT64_MAX);
    ck_assert(cache_count(&cache) == 11 && cache_find(&cache, KEY(1)));
    ck_assert_uint_eq(cache.memory_use.bytes, 11 * sizeof(struct cache_entry));
    cache_free(&cache);
    ck_assert_uint_eq(cache.memory_use.bytes, 0);
}
END_TEST

START_TEST(the_many_tokens_of_one_user_displace_only_each_other)
{
    struct cache cache = {.capacity = 32};
    struct identity *scraper = identity_new("scraper", &(struct strings){0});
    struct identity *greedy = identity_new("greedy", &(struct strings){0});
    const struct lifetimes lifetimes = {.accepted = MINUTE, .not_after = INT64_MAX};
    for (uint64_t key = 1; key < 1000; key++) {
        struct review_result result = {.answer = REVIEW_ACCEPTED, .identity = key <= 2 ? scraper : greedy};
        cache_store(&cache, KEY(key), &result, &lifetimes, 0);
    }
    ck_assert(cache_count(&cache) == 32 && cache_find(&cache, KEY(1)) && cache_find(&cache, KEY(2)));
    ck_assert(cache_find(&cache, KEY(999)) && !cache_find(&cache, KEY(3)));
    cache_free(&cache);
    identity_unref(scraper);
    identity_unref(greedy);
}
END_TEST

START_TEST(no_party_keeps_another_from_the_api_server)
{
    struct review_queue queue = {0};
    struct party *greedy = party_of_address("192.0.2.1"), *modest = party_of_address("192.0.2.2");
    struct ticket flood[100], doubtful = {modest, REVIEW_SPARE, {0}}, urgent = {modest, REVIEW_URGENT, {0}};
    EACH (ticket, flood) {
        *ticket = (struct ticket){.party = greedy};
        review_queue_add(&queue, ticket, false);
    }
    size_t sent = 0;
    while (review_queue_take(&queue))
        sent++;
    ck_assert_uint_eq(sent, 16);
    ck_assert(review_queue_find_excess(&queue, modest) == &flood[99] &&
              !review_queue_find_excess(&queue, greedy));

    review_queue_add(&queue, &doubtful, false);
    ck_assert_ptr_eq(review_queue_take(&queue), &doubtful);
    review_queue_add(&queue, &urgent, false);
    ck_assert_ptr_eq(review_queue_take(&queue), &urgent);
    review_queue_return(&queue, &flood[0]);
    ck_assert(review_queue_take(&queue) == &flood[16] && !review_queue_take(&queue));
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, nothing_outlives_the_token);
    tcase_add_test(tests, a_late_allow_does_not_undo_a_revocation);
    tcase_add_test(tests, a_flood_of_refusals_evicts_no_allow);
    tcase_add_test(tests, a_steady_caller_never_waits_for_a_review);
    tcase_add_test(tests, a_cache_keeps_to_its_size);
    tcase_add_test(tests, the_many_tokens_of_one_user_displace_only_each_other);
    tcase_add_test(tests, no_party_keeps_another_from_the_api_server);
    tcase_add_test(tests, one_short_lived_answer_serves_two_scrapes);
    tcase_add_test(tests, each_caller_has_its_own_limits);
}
