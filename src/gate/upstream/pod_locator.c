#include "gate/upstream/pod_locator.h"

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/policy/path.h"

#define TIMEOUT (10 * SECOND)
#define SIZE_LIMIT (256 * KIB)

int pod_table_node_column(const cJSON *table)
{
    const cJSON *columns = json_get_array(table, "columnDefinitions"), *column;
    int index = 0;
    cJSON_ArrayForEach (column, columns) {
        if (json_string_is(column, "name", "Node"))
            return index;
        index++;
    }
    return -1;
}

static void on_answer(void *context, const struct transfer_result *result)
{
    struct pod_locator *locator = context;
    AUTO_JSON cJSON *table = result->status == 200 ? json_parse(result->body) : NULL;
    const cJSON *cells = json_get_array(cJSON_GetArrayItem(json_get_array(table, "rows"), 0), "cells");
    const char *node = cJSON_GetStringValue(cJSON_GetArrayItem(cells, pod_table_node_column(table)));
    struct error error;
    locator->transfer = NULL;
    if (node && is_dns_subdomain(span_of(node))) {
        locator->done(locator, OUTCOME_OK, node);
    } else if (node) { // "<none>"
        locator->done(locator, OUTCOME_UNKNOWN_POD, "the pod is on no node yet");
    } else if (result->status == 404) {
        locator->done(locator, OUTCOME_UNKNOWN_POD, "there is no such pod; check its name and its namespace");
    } else {
        if (result->status == 0)
            error_set(&error, "%s", result->problem);
        else
            error_set(&error, "it answered %d%s", result->status,
                      result->status == 403 ? ", so the gateway lacks get pods" : "");
        error_prefix(&error, "the API server did not say where the pod runs");
        log_often("%s", error.text);
        locator->done(locator,
                      result->status == 0 ? failure_outcome(result->failure) : OUTCOME_UPSTREAM_FAILED,
                      error.text);
    }
}

bool pod_locator_start(struct pod_locator *locator, struct remote *api, struct party *party,
                       struct span namespace, struct span pod)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "/api/v1/namespaces/%.*s/pods/%.*s?includeObject=None", SPAN_ARG(namespace),
               SPAN_ARG(pod));
    const struct transfer_request request = {
        .path = buf_span(&path),
        .accept = POD_TABLE_TYPE,
        .timeout = TIMEOUT,
        .size_limit = SIZE_LIMIT,
        .party = party,
    };
    return !path.failed && (locator->transfer = transfer_start(api, &request, on_answer, locator));
}

void pod_locator_cancel(struct pod_locator *locator)
{
    transfer_cancel(locator->transfer);
    locator->transfer = NULL;
}
