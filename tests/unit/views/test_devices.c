// The DRA and pod group fixtures follow Kubernetes' API types; no kubelet wrote them.
#include "gate/views/devices.h"
#include "harness.h"

#define JSON options_for(VIEW_DEVICES, "")
#define METRICS options_for(VIEW_DEVICE_METRICS, "")

#define POD(spec, status) \
    POD_LIST("{'metadata':{'name':'p','namespace':'a','uid':'u'},'spec':{" spec "},'status':{" status "}}")
#define ASKS(resources) "'containers':[{'name':'c','resources':{" resources "}}]"
#define REPORTS(reports) "'containerStatuses':[{'name':'c','allocatedResourcesStatus':[" reports "]}]"
#define GPUS(devices) REPORTS("{'name':'x.io/gpu','resources':[" devices "]}")
#define ASKS_GPU ASKS("'limits':{'x.io/gpu':'1'}")

#define BACKED_BY_DRA(mappings) \
    "'extendedResourceClaimStatus':{'resourceClaimName':'p-x','requestMappings':[" mappings "]}"
#define MAPPING(resource, request) \
    "{'containerName':'c','resourceName':'" resource "','requestName':'" request "'}"
#define SICK(name) "{'name':'" name "','resources':[{'resourceID':'0','health':'Unhealthy'}]}"

#define LIST(items) "{'kind':'DeviceList','apiVersion':'kubelet-gate/v1','items':[" items "]}\n"
#define ITEM(members) "{'namespace':'a','pod':'p','podUID':'u','container':'c'," members "}"
#define GPU(members) ITEM("'resource':'x.io/gpu'," members)
#define HEADING                                                                                                \
    "# HELP kubelet_gate_device_health A device that a container holds, with its state in the health label.\n" \
    "# TYPE kubelet_gate_device_health gauge\n"
#define SERIES(labels) \
    "kubelet_gate_device_health{namespace='a',pod='p',pod_uid='u',container='c'," labels "} 1\n"

// clang-format off
static const char *const cases[][2] = {
    // A device plugin's reports, sorted.
    {POD(ASKS_GPU, GPUS("{'resourceID':'1','health':'Unhealthy'},{'resourceID':'0','health':'Healthy'}")),
     LIST(GPU("'device':'0','health':'Healthy'") "," GPU("'device':'1','health':'Unhealthy'"))},
    // Silence is never health.
    {POD(ASKS_GPU, ""), LIST(GPU("'health':'Unreported'"))},
    {POD(ASKS_GPU, GPUS("")), LIST(GPU("'health':'Unreported'"))},
    {POD("", GPUS("{'resourceID':'0'}")), LIST(GPU("'device':'0','health':'Unreported'"))},
    {POD("", GPUS("{'resourceID':'0','health':'Fine'}")), LIST(GPU("'device':'0','health':'Unknown'"))},
    // The worst of several reports, however the device is spelled.
    {POD("", GPUS("{'resourceID':'0','health':'Unhealthy'},{'resourceID':'\\u0030','health':'Healthy'}")),
     LIST(GPU("'device':'0','health':'Unhealthy'"))},
    // No devices.
    {POD(ASKS("'limits':{'cpu':'1','hugepages-2Mi':'2Mi','a.kubernetes.io/b':'1','x.io/gpu':'0'}"), ""), LIST("")},
    {POD(ASKS_GPU, "'phase':'Failed'," GPUS("{'resourceID':'0','health':'Unhealthy'}")), LIST("")},
    {POD(ASKS_GPU, "'phase':'Succeeded'"), LIST("")},
    // Init containers.
    {POD("'initContainers':[{'name':'c','resources':{'limits':{'x.io/gpu':'1'}}}]", ""),
     LIST(GPU("'health':'Unreported'"))},
    {POD("", "'initContainerStatuses':[{'name':'c','allocatedResourcesStatus':[{'name':'x.io/gpu'}]}]"),
     LIST(GPU("'health':'Unreported'"))},
    // DRA: a claim from a template in 1.36, a shared one in 1.35, and one behind an extended resource.
    {POD(ASKS("'claims':[{'name':'g','request':'r'}]") ",'schedulingGroup':{'podGroupName':'job'},"
         "'resourceClaims':[{'name':'g','resourceClaimTemplateName':'t'}]",
         REPORTS("{'name':'claim:g/r','resources':[{'resourceID':'x.io/gpu=0','health':'Unknown','message':'hot'}]}")
         ",'resourceClaimStatuses':[{'name':'f','resourceClaimName':'p-f'},{'name':'g','resourceClaimName':'p-g'}]"),
     LIST(ITEM("'claim':'g','request':'r','resourceClaim':'p-g','device':'x.io/gpu=0','health':'Unknown',"
               "'message':'hot','podGroup':'job'"))},
    {POD(ASKS("'claims':[{'name':'g'}]") ",'resourceClaims':[{'name':'g','resourceClaimName':'shared'}],"
         "'workloadRef':{'name':'w','podGroup':'job','podGroupReplicaKey':'2'}", ""),
     LIST(ITEM("'claim':'g','resourceClaim':'shared','health':'Unreported','workload':'w','podGroup':'job',"
               "'podGroupReplicaKey':'2'"))},
    {POD(ASKS("'limits':{'deviceclass.resource.kubernetes.io/gpu':'1','x.io/gpu':'1'}"),
         "'extendedResourceClaimStatus':{'resourceClaimName':'p-x','requestMappings':"
         "[{'containerName':'c','resourceName':'x.io/gpu','requestName':'r'}]}"),
     LIST(ITEM("'resource':'deviceclass.resource.kubernetes.io/gpu','health':'Unreported'") ","
          GPU("'resourceClaim':'p-x','health':'Unreported'"))},
    // A report on that claim answers the container's request for the resource, so the two make one entry.
    {POD(ASKS_GPU, REPORTS(SICK("claim:p-x/r")) "," BACKED_BY_DRA(MAPPING("x.io/gpu", "r"))),
     LIST(GPU("'resourceClaim':'p-x','device':'0','health':'Unhealthy'"))},
    {POD(ASKS_GPU, REPORTS(SICK("claim:p-x")) ","
         BACKED_BY_DRA(MAPPING("x.io/gpu", "r") ",{'containerName':'other','resourceName':'x.io/nic'}")),
     LIST(GPU("'resourceClaim':'p-x','device':'0','health':'Unhealthy'"))},
    {POD(ASKS_GPU, REPORTS(SICK("x.io/gpu") "," SICK("claim:p-x/r")) "," BACKED_BY_DRA(MAPPING("x.io/gpu", "r"))),
     LIST(GPU("'resourceClaim':'p-x','device':'0','health':'Unhealthy'"))},
    // With two resources behind the claim, a report that names no request could be about either.
    {POD("", REPORTS(SICK("claim:p-x")) "," BACKED_BY_DRA(MAPPING("x.io/nic", "s") "," MAPPING("x.io/gpu", "r"))),
     LIST(ITEM("'claim':'p-x','device':'0','health':'Unhealthy'"))},
    // It does not answer for another resource, nor does a report on another claim.
    {POD(ASKS("'limits':{'x.io/gpu':'1','x.io/nic':'1'}"), REPORTS(SICK("claim:p-x/r") "," SICK("claim:g/s")) ","
         BACKED_BY_DRA(MAPPING("x.io/nic", "s") "," MAPPING("x.io/gpu", "r"))),
     LIST(ITEM("'claim':'g','request':'s','device':'0','health':'Unhealthy'") ","
          GPU("'resourceClaim':'p-x','device':'0','health':'Unhealthy'") ","
          ITEM("'resource':'x.io/nic','resourceClaim':'p-x','health':'Unreported'"))},
};
// clang-format on

START_TEST(lists_devices)
{
    assert_view(JSON, cases[_i][0], cases[_i][1]);
    assert_view(options_for(VIEW_DEVICES, "a"), cases[_i][0], cases[_i][1]);
    assert_view(options_for(VIEW_DEVICES, "b"), cases[_i][0], LIST(""));
    assert_view(options_for(VIEW_DEVICE_METRICS, "b"), cases[_i][0], HEADING);

    struct view_options one_pod = options_for(VIEW_DEVICES, "a");
    one_pod.pod = SPAN("p");
    assert_view(one_pod, cases[_i][0], cases[_i][1]);
    one_pod.pod = SPAN("q");
    assert_view(one_pod, cases[_i][0], LIST(""));
}

START_TEST(text_stays_text)
{
    const char *input = POD(
        "", GPUS("{'resourceID':'\\'} 1\\n\\\\\\/\\u00e9\\u20ac\\ud83d\\ude00','message':'\\u0000\\t\\''}"));
    assert_view(
        JSON, input,
        LIST(GPU(
            "'device':'\\'} 1\\u000a\\\\/é€😀','health':'Unreported','message':'\xef\xbf\xbd\\u0009\\''")));
    assert_view(METRICS, input,
                HEADING SERIES("resource='x.io/gpu',device='\\'} 1\\n\\\\/é€😀',health='Unreported'"));
}

START_TEST(refuses_what_it_cannot_read)
{
    assert_refused(JSON, POD("", GPUS("{'health':'Healthy','health':'Unhealthy'}")), "two readings");
    assert_refused(JSON, POD("", GPUS("{'health':true}")), "unexpected type");
    assert_refused(JSON, POD("'containers':['c']", ""), "unexpected type");
}

// How many entries a pod with these devices gets, or 0 if it is marked as omitted. The next pod must not
// suffer.
static size_t entries_with(size_t device_count, int id_length, int group_length)
{
    AUTO_BUF struct buf text = {0}, body = {0}, out = {0}, series = {0};
    buf_printf(
        &text,
        "{'kind':'PodList','items':[{'metadata':{'name':'p','namespace':'a'},'spec':{'workloadRef':{'podGroup':"
        "'%*s'}},'status':{'containerStatuses':[{'allocatedResourcesStatus':[{'name':'x.io/gpu','resources':[",
        group_length, "g");
    for (size_t i = 0; i < device_count; i++)
        buf_printf(&text, "%s{'resourceID':'%0*zu'}", i > 0 ? "," : "", id_length, i);
    buf_add_text(&text, "]}]}]}},{'metadata':{'name':'next','namespace':'b'},'spec':{" ASKS_GPU "}}]}");
    add_unquoted(&body, buf_string(&text));
    ck_assert_pstr_eq(run_view(JSON, buf_span(&body), 4096, &out), NULL);
    ck_assert_pstr_eq(run_view(METRICS, buf_span(&body), 4096, &series), NULL);

    AUTO_JSON cJSON *list = json_parse(buf_span(&out));
    const cJSON *items = json_get_array(list, "items"), *first = items->child;
    ck_assert(json_string_is(first, "pod", "p") && json_string_is(first, "namespace", "a"));
    ck_assert(json_string_is(first->prev, "pod", "next") &&
              json_string_is(first->prev, "resource", "x.io/gpu"));
    if (!json_string_is(first, "resource", "kubelet-gate/omitted"))
        return (size_t)cJSON_GetArraySize(items) - 1;
    ck_assert_int_eq(cJSON_GetArraySize(items), 2);
    assert_contains(buf_string(&series), quoted("pod='p',resource='kubelet-gate/omitted',health='Unknown'"));
    return 0;
}

START_TEST(a_pod_over_a_limit_is_marked_and_costs_no_other_pod)
{
    ck_assert_uint_eq(entries_with(DEVICE_ENTRY_LIMIT, 4, 1), DEVICE_ENTRY_LIMIT);
    ck_assert_uint_eq(entries_with(DEVICE_ENTRY_LIMIT + 1, 4, 1), 0);
    ck_assert_uint_eq(entries_with(1, ENVELOPE_CONVERTED_LIMIT - KIB, 1), 1);
    ck_assert_uint_eq(entries_with(1, ENVELOPE_CONVERTED_LIMIT, 1), 0);
    // Entries that repeat a long name: too large for the pod's own size, and too large for any pod.
    ck_assert_uint_eq(entries_with(100, 40, 500), 100);
    ck_assert_uint_eq(entries_with(100, 4, 500), 0);
    ck_assert_uint_eq(entries_with(2000, 40, 500), 0);
}

void unit_tests(TCase *tests)
{
    tcase_add_loop_test(tests, lists_devices, 0, COUNT_OF(cases));
    tcase_add_test(tests, text_stays_text);
    tcase_add_test(tests, refuses_what_it_cannot_read);
    tcase_add_test(tests, a_pod_over_a_limit_is_marked_and_costs_no_other_pod);
}
