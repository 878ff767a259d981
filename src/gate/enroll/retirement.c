#include "gate/enroll/retirement.h"

#include "gate/kube/account_policies.h"
#include "gate/kube/object_store.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/percent.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define RBAC "/apis/rbac.authorization.k8s.io/v1"
// So that the role outlasts its last pod only briefly.
#define PODS_INTERVAL (2 * SECOND)
#define PODS_WITHOUT_SPEC "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

// In this order. A round ends at the first that does not let it go on. The role goes last, so that a
// round which was cut short is made again.
enum stage {
    FIND_ROLE,
    FIND_PODS,
    DELETE_BINDING,
    DELETE_ROLE,
};

struct retirement {
    struct retirement_options options;
    enum stage stage;
    bool role_exists;
    struct timer *next_request;
    struct transfer *transfer;
};

// A dead node never confirms that its pod has ended.
static bool is_overdue(const cJSON *pod)
{
    int64_t deadline;
    return clock_read_timestamp(object_metadata(pod, "deletionTimestamp"), &deadline) &&
           deadline < clock_wall_micros();
}

static bool no_pod_is_left(const struct retirement *retirement, struct span answer)
{
    AUTO_JSON cJSON *list = json_parse(answer);
    const cJSON *pods = json_get_array(list, "items"), *pod;
    cJSON_ArrayForEach (pod, pods) {
        if (is_overdue(pod))
            continue;
        log_often("keeping the ClusterRole %s until the pod %.*s has gone", retirement->options.role,
                  SPAN_ARG(object_metadata(pod, "name")));
        return false;
    }
    return json_string_is(list, "kind", "PartialObjectMetadataList") &&
           object_metadata(list, "continue").len == 0;
}

static bool may_go_on(const struct retirement *retirement, const struct transfer_result *result)
{
    if (result->status == 404)
        return retirement->stage == DELETE_BINDING;
    if (result->status / 100 != 2) {
        struct error error;
        describe_api_answer(result, &error);
        log_often("cannot retire the ClusterRole %s: %s", retirement->options.role, error.text);
        return false;
    }
    if (retirement->stage == DELETE_ROLE)
        log_info("deleted the ClusterRole %s, which no gate needs any more", retirement->options.role);
    return retirement->stage == FIND_PODS ? no_pod_is_left(retirement, result->body)
                                          : retirement->stage != DELETE_ROLE;
}

static void on_answer(void *context, const struct transfer_result *result)
{
    struct retirement *retirement = context;
    bool goes_on = may_go_on(retirement, result);
    if (retirement->stage == FIND_ROLE && (result->status == 200 || result->status == 404))
        retirement->role_exists = result->status == 200;
    int64_t pause = retirement->options.interval;
    if (retirement->stage == FIND_PODS && result->status == 200)
        pause = MIN(pause, PODS_INTERVAL);
    retirement->transfer = NULL;
    retirement->stage = goes_on ? retirement->stage + 1 : FIND_ROLE;
    timer_start(retirement->next_request, goes_on ? 0 : pause);
}

static void send_request(void *context)
{
    struct retirement *retirement = context;
    const struct retirement_options *options = &retirement->options;
    AUTO_BUF struct buf path = {0};
    if (retirement->stage == FIND_PODS) {
        // A node can make a mirror pod with any labels, but not with an account.
        buf_printf(
            &path,
            "/api/v1/namespaces/%s/pods?limit=50&fieldSelector=spec.serviceAccountName%%3D%s&labelSelector=",
            options->pod_namespace, options->pod_account);
        percent_encode(&path, span_of(options->pod_selector));
    } else {
        buf_printf(&path, RBAC "/%s/%s",
                   retirement->stage == DELETE_BINDING ? "clusterrolebindings" : "clusterroles",
                   options->role);
    }
    struct transfer_request request = {
        .method = retirement->stage >= DELETE_BINDING ? "DELETE" : "GET",
        .path = buf_span(&path),
        .accept = retirement->stage == FIND_PODS ? PODS_WITHOUT_SPEC : NULL,
        .timeout = API_TIMEOUT,
        .size_limit = API_ANSWER_LIMIT,
    };
    if (path.failed ||
        !(retirement->transfer = transfer_start(options->api, &request, on_answer, retirement)))
        on_answer(retirement, &(struct transfer_result){.problem = "out of memory"});
}

struct retirement *retirement_new(const struct retirement_options *options)
{
    struct retirement *retirement = malloc(sizeof *retirement);
    if (!retirement)
        return NULL;
    *retirement =
        (struct retirement){.options = *options, .next_request = timer_new(send_request, retirement)};
    if (!retirement->next_request) {
        free(retirement);
        return NULL;
    }
    timer_start(retirement->next_request, 0);
    return retirement;
}

void retirement_free(struct retirement *retirement)
{
    if (!retirement)
        return;
    transfer_cancel(retirement->transfer);
    timer_free(retirement->next_request);
    free(retirement);
}

void retirement_write_metrics(const struct retirement *retirement, struct buf *out)
{
    metrics_write_single(out, "enroll_old_role_kept", "gauge",
                         "1 while the gates still have their role from before the node accounts.",
                         retirement && retirement->role_exists);
}
