// Random pods with devices, against a reference that searches a whole cJSON tree for every possible device.
#include "harness.h"

#define SEEDS 100

// Each in the order of the output.
static const char *const containers[] = {"c", "init"};
static const char *const ids[] = {"0", "1", "10"};
static const struct holding {
    const char *reported_as, *resource, *claim, *request;
} holdings[] = {
    {"claim:g", NULL, "g", NULL},
    {"claim:g/r", NULL, "g", "r"},
    {"claim:h", NULL, "h", NULL},
    {"x.io/gpu", "x.io/gpu", NULL, NULL},
};
static const char *const worst_first[] = {"Unhealthy", "Unknown", "Unreported", "Healthy"};

static void add_container(struct buf *out, const char *name)
{
    static const char *const limits[] = {"", "'cpu':'1'", "'x.io/gpu':'2'", "'x.io/gpu':'0'"};
    static const char *const claims[] = {"", "{'name':'g'}", "{'name':'h'},{'name':'g','request':'r'}"};
    const char *limit = PICK(limits);
    buf_printf(out, "[{'name':'%s','resources':{'limits':{%s},'claims':[%s]}}]", name, limit, PICK(claims));
}

static void add_container_status(struct buf *out, const char *name)
{
    static const char *const healths[] = {"", ",'health':'Healthy'", ",'health':'Unhealthy'",
                                          ",'health':'Unknown'"};
    buf_printf(out, "[{'name':'%s','allocatedResourcesStatus':[", name);
    for (size_t reports = random_below(4); reports > 0; reports--) {
        buf_printf(out, "{'name':'%s','resources':[", PICK(holdings).reported_as);
        for (size_t devices = random_below(4); devices > 0; devices--) {
            buf_printf(out, "{'resourceID':'%s'", PICK(ids));
            buf_printf(out, "%s}%s", PICK(healths), devices > 1 ? "," : "");
        }
        buf_add_text(out, reports > 1 ? "]}," : "]}");
    }
    buf_add_text(out, "]}]");
}

static void add_pod(struct buf *out, size_t number)
{
    static const char *const phases[] = {"Pending", "Running", "Running", "Succeeded", "Failed"};
    buf_printf(out, "{'metadata':{'namespace':'%c','name':'p%zu'},'spec':{", "ab"[random_below(2)], number);
    buf_add_text(out,
                 "'resourceClaims':[{'name':'h','resourceClaimName':'shared'},{'name':'g'}],'containers':");
    add_container(out, "c");
    buf_add_text(out, ",'initContainers':");
    add_container(out, "init");
    buf_printf(out, "},'status':{'phase':'%s','containerStatuses':", PICK(phases));
    add_container_status(out, "c");
    buf_add_text(out, ",'initContainerStatuses':");
    add_container_status(out, "init");
    buf_add_text(out, ",'resourceClaimStatuses':[{'name':'g','resourceClaimName':'made'}]}}");
}

static bool asks_for(const cJSON *container, const struct holding *holding)
{
    const cJSON *resources = json_get_object(container, "resources"), *claim;
    if (holding->resource)
        return json_string_is(json_get_object(resources, "limits"), holding->resource, "2");
    cJSON_ArrayForEach (claim, json_get_array(resources, "claims"))
        if (json_string_is(claim, "name", holding->claim) &&
            !json_get_string(claim, "request") == !holding->request)
            return true;
    return false;
}

// With a NULL `id`, whether the holding is mentioned at all.
static bool is_reported(const cJSON *status, const struct holding *holding, const char *id,
                        const char *health)
{
    const cJSON *report, *device;
    cJSON_ArrayForEach (report, json_get_array(status, "allocatedResourcesStatus")) {
        if (!json_string_is(report, "name", holding->reported_as))
            continue;
        if (!id)
            return true;
        cJSON_ArrayForEach (device, json_get_array(report, "resources")) {
            const char *stated = json_get_string(device, "health");
            if (json_string_is(device, "resourceID", id) &&
                strcmp(stated ? stated : "Unreported", health) == 0)
                return true;
        }
    }
    return false;
}

struct expectation {
    const cJSON *metadata;
    const char *container;
    cJSON *items;
    struct buf series;
};

static void expect(struct expectation *expected, const struct holding *holding, const char *id,
                   const char *health)
{
    const char *object = !holding->claim ? NULL : holding->claim[0] == 'g' ? "made" : "shared";
    const char *fields[][3] = {
        {"namespace", "namespace", json_get_string(expected->metadata, "namespace")},
        {"pod", "pod", json_get_string(expected->metadata, "name")},
        {"container", "container", expected->container},
        {"resource", "resource", holding->resource},
        {"claim", "claim", holding->claim},
        {"request", "request", holding->request},
        {"resourceClaim", "resource_claim", object},
        {"device", "device", id},
        {"health", "health", health},
    };
    cJSON *item = cJSON_CreateObject();
    buf_add_text(&expected->series, "kubelet_gate_device_health");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i][2]) {
            cJSON_AddStringToObject(item, fields[i][0], fields[i][2]);
            buf_printf(&expected->series, "%c%s=\"%s\"", i == 0 ? '{' : ',', fields[i][1], fields[i][2]);
        }
    }
    buf_add_text(&expected->series, "} 1\n");
    cJSON_AddItemToArray(expected->items, item);
}

static void expect_holding(struct expectation *expected, const cJSON *container, const cJSON *status,
                           const struct holding *holding)
{
    bool any = false;
    for (size_t id = 0; id < COUNT_OF(ids); id++) {
        for (size_t health = 0; health < COUNT_OF(worst_first); health++) {
            if (is_reported(status, holding, ids[id], worst_first[health])) {
                expect(expected, holding, ids[id], worst_first[health]);
                any = true;
                break;
            }
        }
    }
    if (!any && (asks_for(container, holding) || is_reported(status, holding, NULL, NULL)))
        expect(expected, holding, NULL, "Unreported");
}

static void expect_pod(struct expectation *expected, const cJSON *pod, const char *namespace)
{
    const cJSON *spec = json_get_object(pod, "spec"), *status = json_get_object(pod, "status");
    expected->metadata = json_get_object(pod, "metadata");
    if ((*namespace && !json_string_is(expected->metadata, "namespace", namespace)) ||
        json_string_is(status, "phase", "Succeeded") || json_string_is(status, "phase", "Failed"))
        return;
    for (size_t init = 0; init < COUNT_OF(containers); init++) {
        expected->container = containers[init];
        for (size_t i = 0; i < COUNT_OF(holdings); i++)
            expect_holding(
                expected, json_get_array(spec, init ? "initContainers" : "containers")->child,
                json_get_array(status, init ? "initContainerStatuses" : "containerStatuses")->child,
                &holdings[i]);
    }
}

START_TEST(both_formats_match_the_reference)
{
    AUTO_BUF struct buf text = {0}, input = {0}, json = {0}, metrics = {0};
    random_seed(_i);
    buf_add_text(&text, "{'kind':'PodList','items':[");
    for (size_t i = random_below(10); i > 0; i--) {
        add_pod(&text, i);
        buf_add_text(&text, i > 1 ? "," : "");
    }
    buf_add_text(&text, "]}");
    add_unquoted(&input, buf_string(&text));

    const char *namespace = _i % 2 ? "a" : "";
    AUTO_JSON cJSON *list = json_parse(buf_span(&input)), *items = cJSON_CreateArray();
    struct expectation expected = {.items = items};
    const cJSON *pod;
    cJSON_ArrayForEach (pod, json_get_array(list, "items"))
        expect_pod(&expected, pod, namespace);

    run_view_every_way(options_for(VIEW_DEVICES, namespace), buf_span(&input), &json);
    run_views_on_a_snapshot(options_for(_i % 4 < 2 ? VIEW_DEVICES : VIEW_DEVICE_METRICS, namespace),
                            buf_span(&input));
    AUTO_JSON cJSON *actual = json_parse_strict(buf_span(&json));
    ck_assert_msg(cJSON_Compare(json_get_array(actual, "items"), items, true), "got %.2000s",
                  buf_string(&json));

    run_view_every_way(options_for(VIEW_DEVICE_METRICS, namespace), buf_span(&input), &metrics);
    struct span series = buf_span(&metrics);
    ck_assert(span_starts_with(span_cut(&series, '\n'), SPAN("# HELP")));
    ck_assert(span_starts_with(span_cut(&series, '\n'), SPAN("# TYPE")));
    assert_span(series, buf_string(&expected.series));
    buf_free(&expected.series);
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, both_formats_match_the_reference, 0, SEEDS);
}
