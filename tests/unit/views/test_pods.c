// The two views that work by allow-list: redacted pods and a tenant's Summary.
#include "harness.h"

#define REDACTED options_for(VIEW_REDACTED_PODS, "")
#define STATS options_for(VIEW_TENANT_STATS, "a")
#define POD(members) POD_LIST("{'metadata':{'namespace':'a'}," members "}")
#define ANNOTATED(members) POD_LIST("{'metadata':{'namespace':'a','annotations':{" members "}}}")
#define SUMMARY(pods) "{'pods':[" pods "],'node':{'nodeName':'n1'}}\n"
#define POD_STATS(members) SUMMARY("{'podRef':{'namespace':'a'}," members "}")

START_TEST(hides_secrets_and_unknown_fields)
{
    assert_view(
        REDACTED,
        POD("'spec':{'containers':[{'env':[{'value':'S'}],'name':'c','args':['S'],'im\\u0061ge':'S'}],"
            "'future':'S','volumes':[{'csi':'S'}],'hostUsers':false},'Status':'S','status':{'message':'S',"
            "'observedGeneration':9007199254740993,'conditions':[{'lastProbeTime':null,'message':'S'}]}"),
        POD("'spec':{'containers':[{'name':'c'}],'hostUsers':false},'status':{"
            "'observedGeneration':9007199254740993,'conditions':[{'lastProbeTime':null}]}"));
}

START_TEST(keeps_the_resources_of_a_resized_pod)
{
    const char *pod = POD("'status':{'allocatedResources':{'cpu':'2'},'resources':{'limits':{'cpu':'3'}}}");
    assert_view(REDACTED, pod, pod);
}

START_TEST(refuses_a_kept_field_of_another_shape)
{
    assert_refused(REDACTED, POD("'spec':'S'"), "unexpected type");
    assert_refused(REDACTED, POD("'spec':{'nodeName':{'future':'S'}}"), "unexpected type");
    assert_refused(REDACTED, POD("'spec':{'containers':['S']}"), "unexpected type");
    assert_refused(REDACTED, ANNOTATED("'keep.io/x':{'future':'S'}"), "unexpected type");
}

START_TEST(keeps_annotations_by_prefix_but_never_the_applied_configuration)
{
    const char *input = ANNOTATED("'x':'S','keep.io/a':'1','not.keep.io/a':'S','kubectl.kubernetes.io/b':'2',"
                                  "'kubectl.kubernetes.io/last-applied-configuration':'S',"
                                  "'kubectl.kubernetes.io/last-applied-c\\u006fnfiguration':'S'");
    struct view_options options = REDACTED;
    assert_view(options, input, ANNOTATED("'keep.io/a':'1','kubectl.kubernetes.io/b':'2'"));
    options.annotation_prefixes = (struct strings){0};
    assert_view(options, input, ANNOTATED(""));
    options.annotation_prefixes = (struct strings){(const char *[]){""}, 1};
    assert_view(options, input,
                ANNOTATED("'x':'S','keep.io/a':'1','not.keep.io/a':'S','kubectl.kubernetes.io/b':'2'"));
}

START_TEST(redacts_within_one_namespace)
{
    assert_view(options_for(VIEW_REDACTED_PODS, "b"), POD("'spec':{}"), POD_LIST(""));
}

START_TEST(keeps_only_the_name_of_the_node)
{
    assert_view(
        STATS,
        "{'node':{'nodeName':'n1','cpu':{'usageNanoCores':1},'systemContainers':[{'name':'kubelet'}]},"
        "'pods':[{'podRef':{'namespace':'b'},'volume':[{'pvcRef':{'namespace':'a'}}]}],'future':1}",
        SUMMARY(""));
    assert_view(STATS, "{'pods':null,'node':{'nodeName':'n1'}}", SUMMARY(""));
}

START_TEST(drops_the_figures_of_the_nodes_file_systems)
{
#define FIGURES \
    "'usedBytes':18446744073709551615,'capacityBytes':2,'availableBytes':3,'inodes':4,'inodesFree':5"
#define USED "'usedBytes':18446744073709551615"
    assert_view(STATS,
                POD_STATS("'containers':[{'rootfs':{" FIGURES "},'logs':{" FIGURES ",'inodesUsed':6}}],"
                          "'ephemeral-storage':{" FIGURES "},'volume':[{" FIGURES "},{" FIGURES
                          ",'pvcRef':{}}]"),
                POD_STATS("'containers':[{'rootfs':{" USED "},'logs':{" USED "}}],"
                          "'ephemeral-storage':{" USED "},'volume':[{" USED "},{" FIGURES ",'pvcRef':{}}]"));
    // A claim uncovers the figures of its own volume, wherever it stands, and of no other.
    assert_view(STATS,
                POD_STATS("'volume':[{'inodes':1},{'pvcRef':{},'inodes':2},{'inodes':3,'pvcRef':null},"
                          "{'inodes':4,'volumeHealthStats':{},'pvcRef':{}},{'inodes':5}]"),
                POD_STATS("'volume':[{},{'pvcRef':{},'inodes':2},{'pvcRef':null},"
                          "{'volumeHealthStats':{},'inodes':4,'pvcRef':{}},{}]"));
    assert_view(STATS, POD_STATS("'volume':null"), POD_STATS("'volume':null"));
}

START_TEST(refuses_what_is_no_plain_summary)
{
    assert_refused(STATS, POD_LIST(""), "expected kind");
    assert_refused(STATS, "{'node':1,'pods':[]}", "unexpected type");
    assert_refused(STATS, "{'node':{},'node':{},'pods':[]}", "two readings");
    assert_refused(STATS, POD_STATS("'podref':{'namespace':'b'}"), "two readings");
    assert_refused(STATS, SUMMARY("{'metadata':{'namespace':'a'}}"), "plain namespace");
}

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, hides_secrets_and_unknown_fields);
    tcase_add_test(tests, keeps_the_resources_of_a_resized_pod);
    tcase_add_test(tests, refuses_a_kept_field_of_another_shape);
    tcase_add_test(tests, keeps_annotations_by_prefix_but_never_the_applied_configuration);
    tcase_add_test(tests, redacts_within_one_namespace);
    tcase_add_test(tests, keeps_only_the_name_of_the_node);
    tcase_add_test(tests, drops_the_figures_of_the_nodes_file_systems);
    tcase_add_test(tests, refuses_what_is_no_plain_summary);
}
