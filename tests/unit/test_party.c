#include "lib/http/pool.h"
#include "lib/net/party_memory.h"
#include "lib/net/party_turn.h"
#include "unit.h"

#include <unistd.h>

static char story[64];

static void note(char letter)
{
    story[strlen(story)] = letter;
}

struct held {
    struct memory_use memory_use;
    char letter;
};

static void on_cut(struct memory_use *memory_use)
{
    note(CONTAINER_OF(memory_use, struct held, memory_use)->letter);
    memory_use_release(memory_use);
}

static bool hold(struct held *held, char letter, const char *address, size_t bytes)
{
    struct party *party = address ? party_of_address(address) : NULL;
    *held = (struct held){{.cut = on_cut}, letter};
    memory_use_assign(&held->memory_use, party);
    party_unref(party);
    return memory_use_resize(&held->memory_use, bytes);
}

START_TEST(subqueues_take_turns)
{
    struct fair_queue queue = {0};
    struct subqueue subqueues[2] = {0};
    struct link links[5] = {0};
    for (size_t i = 0; i < 5; i++)
        fair_queue_push(&queue, &subqueues[i / 3], &links[i]);
    fair_queue_remove(&links[4]);
    for (struct link *link; (link = fair_queue_pop(&queue));)
        note((char)('0' + (link - links)));
    ck_assert_str_eq(story, "0312");
    ck_assert(fair_queue_is_empty(&queue));
}

START_TEST(users_addresses_and_namespaces_are_parties_apart)
{
    struct identity *user = identity_new("192.0.2.1", &(struct strings){0});
    struct party *parties[] = {party_of_address("192.0.2.1"), party_of_user(user, SPAN("")),
                               party_of_user(user, SPAN("a")), party_of_user(user, SPAN("b"))};
    for (size_t i = 0; i < COUNT_OF(parties); i++)
        for (size_t j = 0; j < i; j++)
            ck_assert_ptr_ne(parties[i], parties[j]);
    ck_assert_ptr_eq(party_of_user(user, SPAN("a")), parties[2]);
    ck_assert_str_eq(parties[2]->name, "192.0.2.1 for the namespace a");
    identity_unref(user);
}

START_TEST(the_party_that_holds_most_loses_its_largest_memory_use)
{
    struct held a, b, c, d, own;
    budget_set(100);
    ck_assert(hold(&a, 'a', "192.0.2.1", 20) && hold(&b, 'b', "192.0.2.1", 30));
    ck_assert(hold(&c, 'c', "192.0.2.2", 40) && hold(&d, 'd', "192.0.2.3", 20));
    ck_assert_str_eq(story, "");
    ck_assert(!memory_use_resize(&b.memory_use, 1));
    loop_run_deferred();
    ck_assert_str_eq(story, "b");

    // The largest is refused, and costs nobody else anything.
    ck_assert(!memory_use_resize(&c.memory_use, 61));
    ck_assert_uint_eq(c.memory_use.bytes, 40);
    ck_assert(memory_use_resize(&c.memory_use, 60));

    ck_assert(hold(&own, 'o', NULL, 70));
    loop_run_deferred();
    ck_assert_str_eq(story, "bca");
    memory_use_release(&d.memory_use);
    memory_use_release(&own.memory_use);
}

static struct channel *channel_of(struct pool *pool, const char *address, size_t bytes)
{
    static const struct socket_events no_events;
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct party *party = party_of_address(address);
    struct channel *channel = channel_new(pool, (struct destination){"", "", 0}, &no_events, pool, party);
    channel->socket = socket_accept(ends[0], NULL, &no_events, channel);
    socket_assign(channel->socket, party);
    party_unref(party);
    ck_assert(socket_charge(channel->socket, bytes));
    return channel;
}

START_TEST(a_connection_that_is_being_cut_is_not_lent_to_another_party)
{
    struct error error;
    struct pool pool = {.idle_limit = 2};
    ck_assert(loop_init(&error));
    budget_set(MIB);
    struct channel *cut = channel_of(&pool, "192.0.2.1", 700 * KIB);
    struct channel *sound = channel_of(&pool, "192.0.2.2", 600 * KIB);
    channel_keep(sound);
    channel_keep(cut);

    ck_assert_ptr_eq(pool_take(&pool, NULL, &pool, NULL), sound);
    ck_assert_ptr_null(pool_take(&pool, NULL, &pool, NULL));
    channel_close(sound);
    loop_close();
}

static struct turn turns[7];

static void work(struct turn *turn)
{
    note((char)('0' + (turn - turns)));
    for (int64_t end = clock_monotonic_micros() + 2000; turn != &turns[6] && clock_monotonic_micros() < end;)
        continue;
    if (strlen(story) == COUNT_OF(turns))
        loop_stop();
}

START_TEST(a_party_that_has_used_its_slice_waits_for_the_others)
{
    struct error error;
    struct party *busy = party_of_address("192.0.2.1"), *quiet = party_of_address("192.0.2.2");
    ck_assert(loop_init(&error));
    EACH (turn, turns)
        turn->run = work;
    for (size_t i = 0; i < 6; i++)
        ck_assert(turn_take(&turns[i], busy) == (i < 4));
    turn_queue(&turns[6], quiet);
    loop_run();
    ck_assert_str_eq(story, "0123645");
}

// Each round brings a new party, whose work lasts long enough to pay off what the others owe.
static void come_anew(struct turn *turn)
{
    note('-');
    usleep(20000);
    if (strchr(story, '5'))
        loop_stop();
    else
        turn_queue(turn, party_of_address(story));
}

static void work_long(struct turn *turn)
{
    note((char)('0' + (turn - turns)));
    usleep(2000);
}

START_TEST(a_party_with_a_backlog_gets_one_long_turn_at_a_time)
{
    struct error error;
    struct turn other = {.run = come_anew};
    struct party *busy = party_of_address("192.0.2.1");
    ck_assert(loop_init(&error));
    for (size_t i = 0; i < 6; i++) {
        turns[i].run = work_long;
        turn_take(&turns[i], busy);
    }
    turn_queue(&other, party_of_address("192.0.2.2"));
    loop_run();
    ck_assert_msg(strstr(story, "-4-") && strstr(story, "-5-"), "the order was %s", story);
}

START_TEST(a_rest_earns_a_flood_no_run_of_long_turns)
{
    struct error error;
    struct party *busy = party_of_address("192.0.2.1");
    ck_assert(loop_init(&error));
    for (size_t i = 0; i < 4; i++) {
        turns[i].run = work_long;
        ck_assert(turn_take(&turns[i], busy));
    }
    uv_run(loop_get(), UV_RUN_NOWAIT); // ends the round
    turns[4].run = work_long;
    ck_assert(turn_take(&turns[4], party_of_address("192.0.2.2"))); // so that the flood is not alone
    usleep((useconds_t)busy->micros_owed);

    for (size_t i = 0; i < 4; i++)
        ck_assert(turn_take(&turns[i], busy) == (i == 0));
}

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, subqueues_take_turns);
    tcase_add_test(tests, users_addresses_and_namespaces_are_parties_apart);
    tcase_add_test(tests, the_party_that_holds_most_loses_its_largest_memory_use);
    tcase_add_test(tests, a_connection_that_is_being_cut_is_not_lent_to_another_party);
    tcase_add_test(tests, a_party_that_has_used_its_slice_waits_for_the_others);
    tcase_add_test(tests, a_party_with_a_backlog_gets_one_long_turn_at_a_time);
    tcase_add_test(tests, a_rest_earns_a_flood_no_run_of_long_turns);
}
