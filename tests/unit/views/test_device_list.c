// Listing devices across nodes: the request, the two forms of the answer, and paging against a model API
// server.
#include "gate/views/device_list.h"
#include "harness.h"

#include <stdlib.h>

#define TABLE "application/json;as=Table;v=v1;g=meta.k8s.io"
#define KUBECTL TABLE ",application/json;as=Table;v=v1beta1;g=meta.k8s.io,application/json"
#define SEEDS 60

static struct view_options listing_for(const char *query, const char *accept, struct buf *pods_query)
{
    AUTO_BUF struct buf unused = {0};
    struct view_options options = options_for(VIEW_DEVICE_LIST, "");
    struct error error;
    if (!device_listing_read(&options.listing, span_of(query), span_of(accept),
                             pods_query ? pods_query : &unused, &error))
        ck_abort_msg("%s: %s", query, error.text);
    return options;
}

static const char *const passed_on[][2] = {
    {"", "?limit=0"},
    {"?limit=500&timeout=5s&resourceVersion=0&watch=false&limit=7", "?limit=500"},
    {"?labelSelector=a+in+%28b%2Cc%29%26watch%3d1%0d%0A#",
     "?limit=0&labelSelector=a%20in%20%28b%2Cc%29%26watch%3D1%0D%0A%23"},
    {"?fieldSelector=node%3D%3Dn.1,health!%3DHealthy,,spec.nodeName!=n-2",
     "?limit=0&fieldSelector=spec.nodeName%3Dn.1%2Cspec.nodeName%21%3Dn-2"},
    {"?limit=9&continue=3.5.77.", "?limit=5&resourceVersion=77&resourceVersionMatch=Exact"},
    {"?limit=2&continue=0.5..eyJ-_", "?limit=2&continue=eyJ-_"},
};

START_TEST(asks_for_pods_with_a_fresh_query)
{
    AUTO_BUF struct buf query = {0};
    listing_for(passed_on[_i][0], "", &query);
    assert_span(buf_span(&query), passed_on[_i][1]);
}

static const char *const refused[][2] = {
    {"?watch=true", "not watched"},
    {"?watch", "not watched"},
    {"?labelSelector=%4", "percent escape"},
    {"?labelSelector=%zz", "percent escape"},
    {"?fieldSelector=spec.serviceAccountName=x", "health and node"},
    {"?fieldSelector=health", "needs ="},
    {"?fieldSelector=health=unhealthy", "Unhealthy"},
    {"?fieldSelector=node=a%5C", "valid name"},
    {"?fieldSelector=node=a%00b", "valid name"},
    {"?limit=-1", "whole number"},
    {"?includeObject=All", "includeObject"},
    {"?continue=eyJ", "continue token"},
    {"?continue=0.0..eyJ", "continue token"},
    {"?continue=0.1..", "continue token"},
    {"?continue=0.1.7.eyJ", "continue token"},
    {"?continue=0.1..a%26watch=1", "continue token"},
};

START_TEST(refuses_with_the_cause)
{
    AUTO_BUF struct buf query = {0};
    struct device_listing listing;
    struct error error;
    ck_assert(!device_listing_read(&listing, span_of(refused[_i][0]), SPAN(""), &query, &error));
    assert_contains(error.text, refused[_i][1]);
}

START_TEST(the_first_type_that_can_be_served_decides)
{
    static const char *const cases[][2] = {
        {KUBECTL, "v1"},
        {"application/json; g=meta.k8s.io; as=Table; v=v1beta1", "v1beta1"},
        {"application/vnd.kubernetes.protobuf, application/json;as=Table;v=v9;g=meta.k8s.io, " TABLE, "v1"},
        {"application/json," TABLE, NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_pstr_eq(listing_for("", cases[i][0], NULL).listing.form.table_version, cases[i][1]);
}

// clang-format off
#define PODS "{'kind':'PodList','metadata':{'resourceVersion':'7','remainingItemCount':1},'items':[" \
    "{'metadata':{'name':'waits','namespace':'a'},'spec':{'containers':[{'resources':{'limits':{'x.io/gpu':'1'}}}]}}," \
    "{'metadata':{'name':'p','namespace':'a','labels':{'l':'S'}},'spec':{'nodeName':'n'}," \
    "'status':{'containerStatuses':[{'name':'c','allocatedResourcesStatus':[" \
    "{'name':'claim:g','resources':[{'resourceID':'0','health':'Healthy'}]}," \
    "{'name':'x.io/gpu','resources':[{'resourceID':'1','health':'Unhealthy'}]}]}]}}]}"
#define SICK_METADATA "'metadata':{'name':'p-1','namespace':'a'}"
#define SICK_OBJECT "{'kind':'Device','apiVersion':'kubelet-gate/v1'," SICK_METADATA ",'namespace':'a','pod':'p'," \
    "'container':'c','resource':'x.io/gpu','device':'1','health':'Unhealthy','node':'n'}"
#define LIST(items) "{'kind':'DeviceList','apiVersion':'kubelet-gate/v1','items':[" items "]," \
    "'metadata':{'resourceVersion':'7'}}\n"
// clang-format on

START_TEST(lists_objects_by_health_and_namespace)
{
    assert_view(listing_for("?fieldSelector=health=Unhealthy", "", NULL), PODS, LIST(SICK_OBJECT));
    assert_view(listing_for("?fieldSelector=status.health!=Healthy", "", NULL), PODS, LIST(SICK_OBJECT));
    assert_view(listing_for("?fieldSelector=health=Healthy,health=Unhealthy", "", NULL), PODS, LIST(""));
    assert_view(options_for(VIEW_DEVICE_LIST, "b"), PODS, LIST(""));
}

static void assert_table_has(const char *query, const char *part)
{
    AUTO_BUF struct buf body = {0}, out = {0};
    add_unquoted(&body, PODS);
    run_view_every_way(listing_for(query, KUBECTL, NULL), buf_span(&body), &out);
    assert_contains(buf_string(&out), quoted(part));

    AUTO_JSON cJSON *table = json_parse_strict(buf_span(&out));
    AUTO_BUF struct buf heading = {0};
    const cJSON *columns = json_get_array(table, "columnDefinitions"), *each;
    cJSON_ArrayForEach (each, columns)
        if (json_get_member(each, "priority")->valueint == 0)
            buf_printf(&heading, "%s,", json_get_string(each, "name"));
    assert_span(buf_span(&heading), "Pod,Container,Node,Resource,Device,Health,Pod Group,");
    ck_assert_int_eq(cJSON_GetArraySize(json_get_array(table, "rows")), 2);
    cJSON_ArrayForEach (each, json_get_array(table, "rows"))
        ck_assert_int_eq(cJSON_GetArraySize(json_get_array(each, "cells")), cJSON_GetArraySize(columns));
}

START_TEST(prints_a_table)
{
    assert_table_has("", "{'cells':['p','c','n','claim:g','0','Healthy','<none>',");
    assert_table_has(
        "", "'object':{'kind':'PartialObjectMetadata','apiVersion':'meta.k8s.io/v1'," SICK_METADATA "}}");
    assert_table_has("?includeObject=Object", "'object':" SICK_OBJECT "}");
    assert_table_has("?includeObject=None", "'object':null}]");
}

START_TEST(refuses_to_end_a_list_that_it_cannot_continue)
{
    assert_refused(listing_for("?limit=1", "", NULL),
                   "{'kind':'PodList','metadata':{'continue':'a b'},'items':[]}", "cannot be used");
}

// The API server's answer to `query`. Pod N has devices[N] devices, and its continue token is that of the
// next pod.
static void answer_as_api_server(const size_t *devices, size_t count, const char *query, struct buf *out)
{
    AUTO_BUF struct buf text = {0};
    const char *token = strstr(query, "continue=pod");
    size_t limit = strtoul(query + strlen("?limit="), NULL, 10);
    size_t first = token ? strtoul(token + strlen("continue=pod"), NULL, 10) : 0;
    size_t end = limit > 0 ? MIN(first + limit, count) : count;
    buf_printf(&text,
               end < count ? "{'metadata':{'resourceVersion':'7','continue':'pod%zu'},"
                           : "{'metadata':{'resourceVersion':'7'},",
               end);
    buf_add_text(&text, "'kind':'PodList','items':[");
    for (size_t pod = first; pod < end; pod++) {
        buf_printf(&text,
                   "%s{'metadata':{'name':'p%zu','namespace':'a'},'spec':{'nodeName':'n'},'status':{"
                   "'containerStatuses':[{'allocatedResourcesStatus':[",
                   pod > first ? "," : "", pod);
        for (size_t i = 0; i < devices[pod]; i++)
            buf_printf(&text, "%s{'name':'x.io/%zu'}", i > 0 ? "," : "", i);
        buf_add_text(&text, "]}]}}");
    }
    buf_add_text(&text, "]}");
    add_unquoted(out, buf_string(&text));
}

// Follows the continue tokens. With `limit` 0 each request has another. Returns how many pods were read in
// all.
static size_t check_paging(const size_t *devices, size_t count, size_t limit)
{
    AUTO_BUF struct buf expected = {0}, names = {0}, token = {0};
    for (size_t pod = 0; pod < count; pod++)
        for (size_t i = 0; i < devices[pod]; i++)
            buf_printf(&expected, "p%zu-%zu ", pod, i);
    size_t pods_read = 0;
    do {
        AUTO_BUF struct buf query = {0}, pods_query = {0}, pods = {0}, out = {0};
        size_t asked = limit > 0 ? limit : random_below(12);
        buf_printf(&query, "?limit=%zu&continue=%s", asked, buf_string(&token));
        struct view_options options = listing_for(buf_string(&query), "", &pods_query);
        // Only the very first request may read the pods as they are now.
        ck_assert(token.len == 0 || strstr(buf_string(&pods_query), "continue=") ||
                  strstr(buf_string(&pods_query), "resourceVersion=7&resourceVersionMatch=Exact"));
        answer_as_api_server(devices, count, buf_string(&pods_query), &pods);
        pods_read += options.listing.page_size;
        ck_assert_pstr_eq(run_view(options, buf_span(&pods), 300, &out), NULL);

        AUTO_JSON cJSON *list = json_parse_strict(buf_span(&out));
        const cJSON *items = json_get_array(list, "items"), *item;
        ck_assert(asked == 0 || (size_t)cJSON_GetArraySize(items) <= asked);
        cJSON_ArrayForEach (item, items)
            buf_printf(&names, "%s ", json_get_string(json_get_object(item, "metadata"), "name"));
        buf_clear(&token);
        buf_add_text(&token, json_get_string(json_get_object(list, "metadata"), "continue"));
    } while (token.len > 0);
    assert_span(buf_span(&names), buf_string(&expected));
    return pods_read;
}

START_TEST(pages_give_each_device_once_and_in_order)
{
    size_t devices[25];
    random_seed(_i);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        devices[i] = random_below(3) == 0 ? 0 : random_below(9);
    check_paging(devices, random_below(COUNT_OF(devices)), _i % 2 ? 0 : 1 + random_below(12));
}

START_TEST(pods_with_many_devices_are_not_read_many_times)
{
    size_t devices[400];
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        devices[i] = 8;
    ck_assert_uint_lt(check_paging(devices, COUNT_OF(devices), 40), 2 * COUNT_OF(devices));
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, asks_for_pods_with_a_fresh_query, 0, COUNT_OF(passed_on));
    tcase_add_loop_test(tests, refuses_with_the_cause, 0, COUNT_OF(refused));
    tcase_add_test(tests, the_first_type_that_can_be_served_decides);
    tcase_add_test(tests, lists_objects_by_health_and_namespace);
    tcase_add_test(tests, prints_a_table);
    tcase_add_test(tests, refuses_to_end_a_list_that_it_cannot_continue);
    tcase_add_loop_test(tests, pages_give_each_device_once_and_in_order, 0, SEEDS);
    tcase_add_test(tests, pods_with_many_devices_are_not_read_many_times);
}
