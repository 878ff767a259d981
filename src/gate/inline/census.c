#include "gate/inline/census.h"

#include "gate/kube/account_policies.h"
#include "lib/base/json.h"
#include "lib/base/percent.h"
#include "lib/http/transfer.h"
#include "lib/policy/path.h"

#include <stdio.h>

#define TIMEOUT (30 * SECOND)
#define PAGE_SIZE_LIMIT (32 * MIB)

struct census {
    const struct census_options *options;
    struct buf guarded; // node names, each between spaces
    size_t nodes, guarded_nodes, failures;
};

// `path` ends so that a parameter can follow.
static bool list(struct remote *api, struct span path, void (*visit)(struct census *, const cJSON *),
                 struct census *census, struct error *error)
{
    AUTO_BUF struct buf page = {0};
    AUTO_BUF struct buf body = {0};
    buf_printf(&page, "%.*slimit=100", SPAN_ARG(path));
    for (;;) {
        const struct transfer_request request = {
            .path = buf_span(&page), .timeout = TIMEOUT, .size_limit = PAGE_SIZE_LIMIT};
        int status = 0;
        if (page.failed || !transfer_wait(api, &request, &status, &body, error))
            return page.failed && fail_memory(error);
        AUTO_JSON cJSON *answer = status == 200 ? json_parse(buf_span(&body)) : NULL;
        const cJSON *items = json_get_array(answer, "items"), *item;
        if (!items) {
            describe_api_answer(&(struct transfer_result){.status = status, .body = buf_span(&body)}, error);
            return false;
        }
        cJSON_ArrayForEach (item, items)
            visit(census, item);
        struct span next = span_of(json_get_string(json_get_object(answer, "metadata"), "continue"));
        if (next.len == 0)
            return true;
        buf_clear(&page);
        buf_printf(&page, "%.*slimit=100&continue=", SPAN_ARG(path));
        percent_encode(&page, next);
    }
}

static void note_pod(struct census *census, const cJSON *pod)
{
    const char *node = json_get_string(json_get_object(pod, "spec"), "nodeName");
    const cJSON *conditions = json_get_array(json_get_object(pod, "status"), "conditions"), *condition;
    if (!node || json_get_string(json_get_object(pod, "metadata"), "deletionTimestamp"))
        return;
    cJSON_ArrayForEach (condition, conditions)
        if (json_string_is(condition, "type", "Ready") && json_string_is(condition, "status", "True"))
            buf_printf(&census->guarded, " %s ", node);
}

static const char *missing_label(const struct strings *wanted, const cJSON *labels)
{
    for (size_t i = 0; i < wanted->count; i++) {
        char key[512];
        struct span value = span_of(wanted->items[i]);
        if (!span_to_string(span_cut(&value, '='), key, sizeof key) ||
            !json_string_is(labels, key, value.ptr))
            return wanted->items[i];
    }
    return NULL;
}

static void judge_node(struct census *census, const cJSON *node)
{
    const cJSON *metadata = json_get_object(node, "metadata");
    const char *name = json_get_string(metadata, "name");
    const char *label = missing_label(&census->options->node_labels, json_get_object(metadata, "labels"));
    char entry[HOST_SIZE + 2];
    name = is_dns_subdomain(span_of(name)) ? name : "a node without a valid name";
    snprintf(entry, sizeof entry, " %s ", name);
    census->nodes++;
    if (span_contains(buf_span(&census->guarded), span_of(entry))) {
        census->guarded_nodes++;
    } else if (label) {
        printf("skipped %s is not guarded: it lacks the label %s\n", name, label);
    } else {
        census->failures++;
        printf(
            "FAILED  %s is not guarded: it has no gate that is Ready; kubectl describe says why, of its pod "
            "or else of the DaemonSet\n",
            name);
    }
}

bool census_print(struct remote *api, const struct census_options *options, bool *passed, struct error *error)
{
    struct census census = {.options = options};
    AUTO_BUF struct buf pods = {0};
    buf_printf(&pods, "/api/v1/namespaces/%s/pods?labelSelector=", options->namespace);
    percent_encode(&pods, span_of(options->selector));
    buf_add_char(&pods, '&');
    bool listed = (!pods.failed || fail_memory(error)) &&
                  list(api, buf_span(&pods), note_pod, &census, error) &&
                  list(api, SPAN("/api/v1/nodes?"), judge_node, &census, error);
    buf_free(&census.guarded);
    *passed = census.failures == 0;
    if (listed)
        printf("%-7s %zu of %zu nodes are guarded\n", *passed ? "ok" : "FAILED", census.guarded_nodes,
               census.nodes);
    fflush(stdout);
    return listed || fail_in(error, "cannot list the gates and the nodes");
}
