// Events, the audit policy, and what bounds a flood: the queue, the limits and the summaries.
#include "gate/audit/queue.h"
#include "gate/audit/refusal_limit.h"
#include "gate/audit/rules.h"
#include "gate/audit/shares.h"
#include "gate/audit/summary.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "unit.h"

#include <fnmatch.h>
#include <stdio.h>

#define POLICY "apiVersion: audit.k8s.io/v1\nkind: Policy\n"

static void write_event(struct buf *out, const struct audit_event *event, enum audit_level level)
{
    audit_event_begin(out, event, level);
    audit_event_end(out, NULL);
}

START_TEST(an_event_is_one_exact_line)
{
    AUTO_BUF struct buf out = {0};
    struct identity *alice = identity_new("alice", &(struct strings){0});
    struct audit_event event = {
        .stage = STAGE_RESPONSE_COMPLETE,
        .id = SPAN("1"),
        .uri = SPAN("/a\n"),
        .verb = SPAN("get"),
        .user = alice,
        .source_ips = {SPAN("::1"), SPAN("::2")},
        .source_ip_count = 2,
        .object = {.resource = SPAN("pods"), .namespace = SPAN("a")},
        .status = 403,
        .message = SPAN("no"),
        .stage_micros = 1,
        .decision = SPAN("forbid"),
        .route = SPAN("r"),
        .own_node = true,
        .is_final = true,
        .outcome = OUTCOME_FORBIDDEN,
        .bytes_sent = 3,
    };
    write_event(&out, &event, LEVEL_METADATA);
    assert_span(
        buf_span(&out),
        quoted("{'kind':'Event','apiVersion':'audit.k8s.io/v1','level':'Metadata','auditID':'1',"
               "'stage':'ResponseComplete','requestURI':'/a\\u000a','verb':'get',"
               "'user':{'username':'alice','groups':['system:authenticated']},'sourceIPs':['::1','::2'],"
               "'objectRef':{'resource':'pods','namespace':'a'},'responseStatus':{'metadata':{},"
               "'status':'Failure','message':'no','reason':'Forbidden','code':403},"
               "'requestReceivedTimestamp':'1970-01-01T00:00:00.000000Z',"
               "'stageTimestamp':'1970-01-01T00:00:00.000001Z','annotations':{"
               "'authorization.k8s.io/decision':'forbid','authorization.k8s.io/reason':'',"
               "'kubelet-gate/route':'r','kubelet-gate/own-node':'true','kubelet-gate/outcome':'forbidden',"
               "'kubelet-gate/bytes-sent':'3','kubelet-gate/bytes-received':'0'}}\n"));
    identity_unref(alice);
}
END_TEST

START_TEST(a_stranger_cannot_write_long_events)
{
    AUTO_BUF struct buf out = {0}, text = {0};
    add_repeated(&text, "€", 5000);
    write_event(&out, &(struct audit_event){.uri = buf_span(&text), .user_agent = buf_span(&text)},
                LEVEL_METADATA);
    AUTO_JSON cJSON *event = json_parse_strict(buf_span(&out));
    ck_assert_uint_lt(out.len, 4 * KIB);
    assert_contains(json_get_string(event, "requestURI"), "...TRUNCATED");
    assert_contains(json_get_string(event, "userAgent"), "...TRUNCATED");
}
END_TEST

START_TEST(ids_are_random_uuids)
{
    char one[AUDIT_ID_SIZE], other[AUDIT_ID_SIZE];
    audit_id_generate(one);
    audit_id_generate(other);
    ck_assert_str_ne(one, other);
    ck_assert(strspn(one, "0123456789abcdef-") == 36 && fnmatch("*-4*-[89ab]*-*", one, 0) == 0 &&
              one[14] == '4');
}
END_TEST

START_TEST(policy_errors_name_their_line)
{
    const char *const cases[][2] = {
        {"apiVersion: v1", "line 1: expected \"apiVersion: audit.k8s.io/v1\""},
        {POLICY "rules: []", "line 3: rules must be a list of 1 to 1024"},
        {POLICY "omitStages: [Done]", "line 3: unknown stage \"Done\""},
        {POLICY "rules:\n- users: [a]", "line 4: level must be"},
        {POLICY "rules:\n- level: None\n  user: [a]", "line 5: unknown key \"user\""},
        {POLICY "rules:\n- {level: None, users: a}", "line 4: users must be a list"},
        {POLICY "rules:\n- {level: None, resources: [pods]}", "line 4: expected a mapping"},
        {POLICY "rules:\n- {level: None, resources: [{resourceNames: [a]}]}",
         "line 4: resourceNames needs resources"},
        {POLICY "rules:\n- {level: None, namespaces: [a], nonResourceURLs: [/a]}", "line 4: a rule has"},
        {POLICY "rules:\n- {level: None, nonResourceURLs: [/a*b]}", "line 4: \"/a*b\" must start with /"},
    };
    EACH (c, cases) {
        struct error error;
        ck_assert_msg(!audit_rules_parse(span_of((*c)[0]), &error), "%s", (*c)[0]);
        assert_contains(error.text, (*c)[1]);
    }
}
END_TEST

START_TEST(rules_match_as_in_kubernetes)
{
    struct identity *alice = identity_new("alice", &(struct strings){0});
    const struct audit_event log = {.user = alice,
                                    .verb = SPAN("get"),
                                    .path = SPAN("/containerLogs"),
                                    .object = {.resource = SPAN("pods"),
                                               .subresource = SPAN("log"),
                                               .namespace = SPAN("a"),
                                               .name = SPAN("web")}};
    const struct audit_event url = {.verb = SPAN("put"), .path = SPAN("/debug/x")};
    const struct {
        const char *rule;
        bool log, url;
    } cases[] = {
        {"", true, true},
        {"users: [bob, alice]", true, false},
        {"userGroups: ['system:authenticated']", true, false},
        {"userGroups: ['kubelet-gate:allowed']", false, false},
        {"verbs: [put]", false, true},
        {"namespaces: [a]", true, false},
        {"namespaces: ['']", false, false},
        {"resources: [{}]", true, false},
        {"resources: [{group: g}]", false, false},
        {"resources: [{resources: [pods]}]", false, false},
        {"resources: [{resources: ['pods/*']}]", true, false},
        {"resources: [{resources: ['*/log']}]", true, false},
        {"resources: [{group: '*', resources: ['*'], resourceNames: [web]}]", true, false},
        {"resources: [{resources: [pods/log], resourceNames: [db]}]", false, false},
        {"nonResourceURLs: ['*']", false, true},
        {"nonResourceURLs: [/debug*]", false, true},
        {"nonResourceURLs: [/debug]", false, false},
    };
    EACH (c, cases) {
        AUTO_BUF struct buf text = {0};
        struct error error;
        buf_printf(&text,
                   POLICY "omitStages: [Panic]\nrules: [{level: Request, omitStages: [RequestReceived], %s}]",
                   c->rule);
        struct audit_rules *rules = audit_rules_parse(buf_span(&text), &error);
        ck_assert_msg(rules, "%s", error.text);
        struct audit_choice choice = audit_rules_choose(rules, &log);
        ck_assert_msg(choice.level == (c->log ? LEVEL_REQUEST : LEVEL_NONE), "%s", c->rule);
        ck_assert(!c->log || choice.omitted_stages == (1U << STAGE_PANIC | 1U << STAGE_REQUEST_RECEIVED));
        ck_assert_msg(audit_rules_choose(rules, &url).level == (c->url ? LEVEL_REQUEST : LEVEL_NONE), "%s",
                      c->rule);
        audit_rules_free(rules);
    }
    ck_assert_int_eq(audit_rules_choose(NULL, &url).level, LEVEL_METADATA);
    identity_unref(alice);
}
END_TEST

START_TEST(the_shipped_policy_is_quiet_only_about_ordinary_scrapes)
{
    AUTO_BUF struct buf text = {0};
    struct error error;
    ck_assert(file_read("policy/audit.yaml", NULL, &text, &error));
    struct audit_rules *rules = audit_rules_parse(buf_span(&text), &error);
    struct identity *impostor = identity_new("a", &(struct strings){(const char *[]){ALLOWED_GROUP}, 1});
    const struct {
        const char *subresource, *decision;
        bool legacy, stale;
        enum audit_level level;
    } cases[] = {
        {"stats", "allow", false, false, LEVEL_NONE},      {"pods", "allow", false, false, LEVEL_METADATA},
        {"stats", "forbid", false, false, LEVEL_METADATA}, {"stats", "allow", true, false, LEVEL_METADATA},
        {"stats", "allow", false, true, LEVEL_METADATA},
    };
    EACH (c, cases) {
        struct audit_event event = {.user = impostor,
                                    .verb = SPAN("get"),
                                    .decision = span_of(c->decision),
                                    .legacy = c->legacy,
                                    .stale = c->stale,
                                    .object = {.group = SPAN("kubelet-gate"),
                                               .resource = SPAN("nodes"),
                                               .subresource = span_of(c->subresource)}};
        ck_assert_int_eq(audit_rules_choose(rules, &event).level, c->level);
    }
    identity_unref(impostor);
    audit_rules_free(rules);
}
END_TEST

static struct digest party_key(const char *name)
{
    struct digest key;
    ck_assert(digest_of(span_of(name), &key));
    return key;
}

// The event's text is its party's name.
static bool enqueue(struct event_queue *queue, enum event_category category, const char *party,
                    struct list *lost)
{
    static uint64_t number;
    struct event_line line = {
        .text = span_of(party), .category = category, .party = party_key(party), .number = ++number};
    return event_queue_add(queue, &line, lost);
}

static void assert_batch(struct list *batch, const char *expected)
{
    AUTO_BUF struct buf texts = {0};
    LIST_EACH (link, batch)
        buf_add(&texts, queued_event_of(link)->line.text);
    assert_span(buf_span(&texts), expected);
    event_list_free(batch);
}

START_TEST(in_a_full_category_the_party_that_holds_most_loses)
{
    struct event_queue queue;
    struct list lost = {0};
    event_queue_init(&queue, 64 * KIB);
    ck_assert(enqueue(&queue, _i, "v", &lost));
    while (enqueue(&queue, _i, "f", &lost))
        ck_assert_uint_le(queue.categories[_i].held, queue.categories[_i].limit);
    assert_batch(&lost, "");

    for (enum event_category category = 0; category < CATEGORY_COUNT; category++)
        ck_assert(enqueue(&queue, category, "v", &lost));
    assert_batch(&lost, "f");
    ck_assert(!enqueue(&queue, _i, "f", &lost));
    assert_batch(&lost, "");
    event_queue_free(&queue);
}
END_TEST

START_TEST(a_flood_of_refusals_leaves_room_and_still_loses_first)
{
    struct event_queue queue;
    struct list lost = {0};
    struct event_line flood = {.text = SPAN("f"), .category = CATEGORY_REFUSED, .countable = true},
                      other = flood;
    flood.party = party_key("f");
    other.party = party_key("v");
    other.text = SPAN("v");
    event_queue_init(&queue, 64 * KIB);
    while (event_queue_add(&queue, &flood, &lost))
        continue;

    size_t added = 0;
    for (; lost.count == 0; added++)
        ck_assert(event_queue_add(&queue, &other, &lost));
    ck_assert_uint_gt(added, 3);
    assert_batch(&lost, "f");
    event_queue_free(&queue);
}
END_TEST

START_TEST(sensitive_events_leave_in_turns_and_the_others_in_order)
{
    struct event_queue queue;
    struct list batch = {0};
    event_queue_init(&queue, MIB);
    ck_assert(enqueue(&queue, CATEGORY_REFUSED, "1", &batch) &&
              enqueue(&queue, CATEGORY_ORDINARY, "2", &batch));
    for (int i = 0; i < 4; i++)
        ck_assert(enqueue(&queue, CATEGORY_SENSITIVE, "f", &batch));
    ck_assert(enqueue(&queue, CATEGORY_SENSITIVE, "v", &batch) &&
              enqueue(&queue, CATEGORY_REFUSED, "3", &batch));

    event_queue_take_sensitive(&queue, (struct batch_limit){SIZE_MAX, 3}, &batch);
    assert_batch(&batch, "fvf");
    event_queue_take_oldest(&queue, CATEGORY_ORDINARY, (struct batch_limit){1, SIZE_MAX}, &batch);
    assert_batch(&batch, "1");
    event_queue_take_oldest(&queue, CATEGORY_SENSITIVE, (struct batch_limit){SIZE_MAX, SIZE_MAX}, &batch);
    assert_batch(&batch, "2ff3");
    event_queue_free(&queue);
}
END_TEST

START_TEST(refusals_are_limited_for_each_party_and_for_all)
{
    struct refusal_limit limit = {0};
    struct digest flooder = party_key("flooder"), other = party_key("other");
    size_t taken = 0;
    for (int i = 0; i < 1000; i++)
        taken += refusal_limit_take(&limit, &flooder, KIB, 0);
    ck_assert_uint_eq(taken, 500);
    ck_assert(refusal_limit_take(&limit, &other, KIB, 0));
    ck_assert(refusal_limit_take(&limit, &flooder, KIB, SECOND));

    taken = 0;
    for (uint64_t i = 0; i < 10000; i++)
        taken += refusal_limit_take(&limit, &(struct digest){{i}}, KIB, HOUR);
    ck_assert_uint_eq(taken, 2000);
    ck_assert_uint_eq(table_count(&limit.parties), REFUSAL_PARTY_LIMIT);
    refusal_limit_free(&limit);
}
END_TEST

START_TEST(the_service_accounts_of_a_namespace_count_as_one)
{
    assert_span(share_holder(SPAN("system:serviceaccount:team-a:one")), "system:serviceaccount:team-a");
    assert_span(share_holder(SPAN("alice")), "alice");
}
END_TEST

static bool may_run(struct shares *shares, struct log_space *space, int party, int64_t now)
{
    bool taken = shares_take(shares, *space, (struct span){(const char *)&party, sizeof party}, 5 * KIB, now);
    space->used += taken ? 5 * KIB : 0;
    return taken;
}

// They write one after the other in the even runs, and all at once in the odd ones.
START_TEST(greedy_parties_leave_room_for_one_that_wrote_little)
{
    const int count = (int[]){1, 5, 50, 500}[_i / 2];
    struct shares shares = {.capacity = 110 * MIB, .min_age = HOUR};
    struct log_space space = {.disk_free = UINT64_MAX};
    for (uint64_t before = UINT64_MAX; before != space.used;) {
        before = space.used;
        for (int party = 1; party <= count; party++)
            while (may_run(&shares, &space, party, 0) && _i % 2 == 0)
                continue;
    }
    ck_assert_uint_gt(space.used, shares.capacity / 100 * 38);
    ck_assert_uint_lt(space.used, count <= 50 ? shares.capacity : 2 * shares.capacity);
    for (int i = 0; i < 20; i++)
        ck_assert(may_run(&shares, &space, 0, 0));

    space.used = 2 * shares.capacity;
    ck_assert(!may_run(&shares, &space, -1, 0));
    shares_free(&shares);
}
END_TEST

START_TEST(a_share_comes_back_after_the_minimum_age)
{
    struct shares shares = {.capacity = 110 * MIB, .min_age = 7 * HOUR};
    struct log_space space = {.disk_free = UINT64_MAX};
    while (may_run(&shares, &space, 1, HOUR - 1))
        continue;
    ck_assert(!may_run(&shares, &space, 1, 8 * HOUR - 1));
    ck_assert_uint_eq(shares_largest_use(&shares, 8 * HOUR - 1), space.used);
    ck_assert(may_run(&shares, &space, 1, 8 * HOUR));
    ck_assert_uint_eq(shares_largest_use(&shares, 8 * HOUR), 5 * KIB);
    ck_assert_uint_eq(shares_size(&shares, (struct log_space){.used = MIB, .disk_free = MIB}), MIB / 2);
    shares_free(&shares);
}
END_TEST

START_TEST(a_sequence_is_read_as_written_or_not_at_all)
{
    static const char *const good[] = {"node-a/T/1/0", "a.b/T/15-17/3+1", "/T/9/8"};
    static const char *const bad[] = {"",         "a/T/1",     "a/T/0/0",   "a/T/3-2/0",           "a/T/2/2",
                                      "a/T/2/1/", "a/T/2/0+2", "a\n/T/1/0", "a/T/99999999999999/0"};
    struct sequence sequence;
    EACH (text, good) {
        AUTO_BUF struct buf out = {0};
        ck_assert(sequence_parse(span_of(*text), &sequence));
        sequence_write(&out, &sequence);
        assert_span(buf_span(&out), *text);
    }
    EACH (text, bad)
        ck_assert_msg(!sequence_parse(span_of(*text), &sequence), "%s", *text);
}
END_TEST

static void write_summary(void *out, const struct audit_event *summary, struct delivery delivery)
{
    write_event(out, summary, delivery.level);
}

START_TEST(a_summary_keeps_what_its_refusals_have_in_common)
{
    struct summaries summaries = {.limit = 128 * KIB};
    struct identity *alice = identity_new("alice", &(struct strings){0});
    struct audit_event refusal = {.user = alice,
                                  .party = SPAN("alice"),
                                  .path = SPAN("/run"),
                                  .uri = SPAN("/run?cmd=a"),
                                  .user_agent = SPAN("curl"),
                                  .message = SPAN("no"),
                                  .status = 403,
                                  .received_micros = 1,
                                  .stage_micros = 2};
    ck_assert(summaries_add(&summaries, &refusal, (struct delivery){LEVEL_METADATA, 1}));
    refusal.uri = SPAN("/run?cmd=b");
    refusal.user_agent = SPAN("wget");
    refusal.received_micros = refusal.stage_micros = 7;
    ck_assert(summaries_add(&summaries, &refusal, (struct delivery){LEVEL_METADATA, 1}));
    identity_unref(alice);

    AUTO_BUF struct buf out = {0};
    summaries_drain(&summaries, write_summary, &out);
    static const char *const parts[] = {"'requestURI':'/run',",
                                        "'username':'alice'",
                                        "system:authenticated",
                                        "'message':'no'",
                                        "000001Z','stageTimestamp':'1970-01-01T00:00:00.000007Z'",
                                        "'kubelet-gate/count':'2'"};
    EACH (part, parts)
        assert_contains(buf_string(&out), quoted(*part));
    ck_assert(!strstr(buf_string(&out), "userAgent"));
}
END_TEST

static void note_delivery(void *out, const struct audit_event *summary, struct delivery delivery)
{
    buf_printf(out, "%d to %u;", (int)summary->count, delivery.sinks);
}

START_TEST(refusals_for_different_sinks_are_counted_apart)
{
    static const unsigned sinks[] = {1, 3, 1};
    struct summaries summaries = {.limit = 128 * KIB};
    struct audit_event refusal = {.party = SPAN("alice"), .status = 403};
    EACH (each, sinks)
        ck_assert(summaries_add(&summaries, &refusal, (struct delivery){LEVEL_METADATA, *each}));

    AUTO_BUF struct buf out = {0};
    summaries_drain(&summaries, note_delivery, &out);
    assert_span(buf_span(&out), "2 to 1;1 to 3;");
}
END_TEST

struct totals {
    uint64_t by_status[2], quiet_with_path;
};

static void add_up(void *context, const struct audit_event *summary, struct delivery delivery)
{
    struct totals *totals = context;
    ck_assert_int_eq(delivery.level, LEVEL_REQUEST);
    totals->by_status[summary->status - 403] += summary->count;
    totals->quiet_with_path += span_is(summary->party, "quiet") && span_is(summary->uri, "/metrics");
}

// The first run has one party with many paths, and the second many parties on many routes.
START_TEST(summaries_stay_exact_and_bounded)
{
    struct summaries summaries = {.limit = 128 * KIB};
    for (int i = 0; i < 5000; i++) {
        char text[16];
        snprintf(text, sizeof text, "/%d", i);
        struct span shared = _i == 0 ? SPAN("flooder") : span_of(text);
        struct audit_event refusal = {
            .party = shared, .route = shared, .path = span_of(text), .status = 403 + i % 2};
        ck_assert(summaries_add(&summaries, &refusal, (struct delivery){LEVEL_REQUEST, 1}));
    }
    struct audit_event quiet = {.party = SPAN("quiet"), .path = SPAN("/metrics"), .status = 403};
    ck_assert(summaries_add(&summaries, &quiet, (struct delivery){LEVEL_REQUEST, 1}));
    ck_assert_uint_le(summaries.held, summaries.limit + 4 * KIB);

    struct totals totals = {0};
    summaries_drain(&summaries, add_up, &totals);
    ck_assert_uint_eq(totals.by_status[0], 2501);
    ck_assert_uint_eq(totals.by_status[1], 2500);
    ck_assert_uint_eq(totals.quiet_with_path, _i == 0);
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, an_event_is_one_exact_line);
    tcase_add_test(tests, a_stranger_cannot_write_long_events);
    tcase_add_test(tests, ids_are_random_uuids);
    tcase_add_test(tests, policy_errors_name_their_line);
    tcase_add_test(tests, rules_match_as_in_kubernetes);
    tcase_add_test(tests, the_shipped_policy_is_quiet_only_about_ordinary_scrapes);
    tcase_add_loop_test(tests, in_a_full_category_the_party_that_holds_most_loses, 0, CATEGORY_COUNT);
    tcase_add_test(tests, a_flood_of_refusals_leaves_room_and_still_loses_first);
    tcase_add_test(tests, sensitive_events_leave_in_turns_and_the_others_in_order);
    tcase_add_test(tests, refusals_are_limited_for_each_party_and_for_all);
    tcase_add_test(tests, the_service_accounts_of_a_namespace_count_as_one);
    tcase_add_loop_test(tests, greedy_parties_leave_room_for_one_that_wrote_little, 0, 8);
    tcase_add_test(tests, a_share_comes_back_after_the_minimum_age);
    tcase_add_test(tests, a_sequence_is_read_as_written_or_not_at_all);
    tcase_add_test(tests, a_summary_keeps_what_its_refusals_have_in_common);
    tcase_add_test(tests, refusals_for_different_sinks_are_counted_apart);
    tcase_add_loop_test(tests, summaries_stay_exact_and_bounded, 0, 2);
}
