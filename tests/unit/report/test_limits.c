// Limits that take too much input, or too long, to reach through the binary.
#include "unit.h"

#include "tools/cluster/exec_plugin.h"
#include "tools/logs/reader.h"
#include "tools/report/timeline.h"

static unsigned taken[REQUEST_RESULT_COUNT];

static void take(void *context, const struct log_event *event)
{
    (void)context;
    taken[event->result]++;
}

static void start(struct log_reader *reader)
{
    memset(taken, 0, sizeof taken);
    log_reader_init(reader, take, NULL);
    reader->requests.taken.limit = 10;
    reader->requests.open_size_limit = 2 * KIB;
}

static void feed(struct log_reader *reader, unsigned id, const char *stage)
{
    AUTO_BUF struct buf line = {0};
    buf_printf(&line,
               "{\"kind\":\"Event\",\"apiVersion\":\"audit.k8s.io/v1\",\"auditID\":\"%u\",\"stage\":\"%s\","
               "\"requestReceivedTimestamp\":\"2026-01-02T03:04:05Z\",\"objectRef\":{\"resource\":\"nodes\","
               "\"subresource\":\"proxy\"},\"annotations\":{\"authorization.k8s.io/decision\":\"%s\"}}\n",
               id, stage, strcmp(stage, "RequestReceived") == 0 ? "" : "allow");
    entry_reader_feed(&reader->entries, buf_span(&line));
}

static void finish(struct log_reader *reader, const char *notice)
{
    struct error error;
    ck_assert(log_reader_finish(reader, &error));
    assert_contains(buf_string(&reader->entries.notices.all), notice);
    log_reader_free(reader);
}

START_TEST(a_stream_counts_once_however_many_requests_pass_meanwhile)
{
    struct log_reader reader;
    start(&reader);
    feed(&reader, 0, "ResponseStarted");
    for (unsigned id = 1; id <= 1000; id++) {
        feed(&reader, id, "ResponseComplete");
        feed(&reader, id > 9 ? id - 9 : id, "ResponseComplete");
    }
    feed(&reader, 0, "ResponseComplete");
    finish(&reader, "more than 10 requests apart");
    ck_assert_uint_eq(taken[REQUEST_ALLOWED], 1001);
}

START_TEST(requests_that_cannot_wait_are_counted_and_reported)
{
    struct log_reader reader;
    start(&reader);
    for (unsigned id = 0; id < 12; id++) {
        feed(&reader, id, "RequestReceived");
        ck_assert_uint_le(reader.requests.open_size, 2 * KIB);
    }
    uint64_t early = reader.requests.taken_early;
    for (unsigned id = 0; id < 12; id++)
        feed(&reader, id, "ResponseComplete");
    finish(&reader, "were counted without their answer");
    ck_assert_uint_eq(taken[REQUEST_UNDECIDED], early);
    ck_assert_uint_eq(taken[REQUEST_ALLOWED], 12 - early);
}

static unsigned attributions[ATTRIBUTION_COUNT];

static void take_person(void *context, const struct log_event *event)
{
    (void)context;
    attributions[event->person.attribution]++;
}

// Without all of the API server's calls, a second candidate could be among the missing ones.
START_TEST(a_join_without_room_says_so_and_names_nobody_wrongly)
{
    const unsigned gate_calls = _i == 0 ? 100 : 1, api_calls = _i == 0 ? 10 : 1000;
    const char *user = "api";
    struct notices notices = {0};
    struct people people = {{&user, 1}, SECOND, take_person, take_person, .calls.size_limit = 4 * KIB};
    struct log_event ours = {
        .count = 1, .user = SPAN("api"), .target = SPAN("/pods"), .node = SPAN("node-a"), .status = 200};
    struct log_event theirs = ours;
    theirs.at_api_server = true;
    memset(attributions, 0, sizeof attributions);
    people_add_request(&people, &ours);
    for (; theirs.millis < api_calls * MINUTE; theirs.millis += MINUTE) {
        people_note_api_time(&people, theirs.millis);
        calls_add_api_call(&people.calls, &theirs);
    }
    for (ours.millis = MINUTE; ours.millis < gate_calls * MINUTE; ours.millis += MINUTE)
        people_add_request(&people, &ours);
    people_finish(&people, &notices);
    assert_contains(buf_string(&notices.lacks), "more calls than can be joined");
    ck_assert_uint_eq(attributions[PERSON_NAMED], _i == 0 ? api_calls : 0);
    ck_assert_uint_eq(attributions[PERSON_NAMED] + attributions[PERSON_UNKNOWN], gate_calls);
    calls_free(&people.calls);
    notices_free(&notices);
}

START_TEST(a_timeline_keeps_each_request_in_its_bucket_as_it_widens)
{
    int64_t times[500];
    struct timeline timeline = {0};
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        times[i] = INT64_C(1767323045) + (int64_t)((state >> 20) % (UINT64_C(1) << _i));
        timeline_add(&timeline, times[i], REQUEST_REFUSED, 1);
    }
    size_t total = 0;
    ck_assert_uint_le(timeline_length(&timeline), TIMELINE_BUCKETS);
    for (size_t bucket = 0; bucket < timeline_length(&timeline); bucket++) {
        int64_t from;
        size_t expected = 0, actual = timeline_bucket(&timeline, bucket, &from)[REQUEST_REFUSED];
        for (size_t i = 0; i < COUNT_OF(times); i++)
            expected += times[i] >= from && times[i] < from + timeline.width;
        ck_assert_uint_eq(actual, expected);
        total += actual;
    }
    ck_assert_uint_eq(total, COUNT_OF(times));
}

START_TEST(a_credential_plugin_that_hangs_is_ended)
{
    AUTO_ARENA struct arena arena = {0};
    struct kubeconfig kubeconfig = {.exec_file = "config"};
    struct error error;
    ck_assert(
        document_parse(SPAN("{apiVersion: client.authentication.k8s.io/v1, command: sleep, args: [\"60\"]}"),
                       &arena, &kubeconfig.exec, &error));
    ck_assert(!exec_plugin_run(&kubeconfig, 20, &arena, &error));
    ck_assert_str_eq(error.text, "the credential plugin sleep: it did not end in time");
}

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, a_stream_counts_once_however_many_requests_pass_meanwhile);
    tcase_add_test(tests, requests_that_cannot_wait_are_counted_and_reported);
    tcase_add_loop_test(tests, a_join_without_room_says_so_and_names_nobody_wrongly, 0, 2);
    tcase_add_loop_test(tests, a_timeline_keeps_each_request_in_its_bucket_as_it_widens, 0, 37);
    tcase_add_test(tests, a_credential_plugin_that_hangs_is_ended);
}
