#include "gate/steer/succession.h"

#include "gate/kube/account_policies.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/percent.h"
#include "lib/http/transfer.h"

#define TIMEOUT (2 * SECOND)
#define ANSWER_LIMIT (4 * MIB)
#define STEP_ASIDE_ATTEMPTS 3

static bool call(const struct own_pod *pod, struct transfer_request request, int *status, struct buf *body)
{
    struct error error;
    request.timeout = TIMEOUT;
    request.size_limit = ANSWER_LIMIT;
    if (!transfer_wait(pod->api, &request, status, body, &error)) {
        log_often("the API server: %s", error.text);
        return false;
    }
    if (*status != 200) {
        describe_api_answer(&(struct transfer_result){.status = *status, .body = buf_span(body)}, &error);
        log_often("%s", error.text);
    }
    return true;
}

enum succession succession_ask(const struct own_pod *pod)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf body = {0};
    int status = 0;
    buf_printf(&path,
               "/api/v1/namespaces/%s/pods?fieldSelector=spec.nodeName%%3D%s&labelSelector=", pod->namespace,
               pod->node);
    percent_encode(&path, span_of(pod->selector));
    if (path.failed || !call(pod, (struct transfer_request){.path = buf_span(&path)}, &status, &body))
        return SUCCESSION_UNKNOWN;
    if (status == 401 || status == 403)
        return SUCCESSION_DISMISSED;

    AUTO_JSON cJSON *list = status == 200 ? json_parse(buf_span(&body)) : NULL;
    const cJSON *items = json_get_array(list, "items"), *item;
    enum succession found = items ? SUCCESSION_NO_POD : SUCCESSION_UNKNOWN;
    cJSON_ArrayForEach (item, items) {
        const cJSON *metadata = json_get_object(item, "metadata");
        if (json_get_string(metadata, "deletionTimestamp"))
            continue;
        if (json_string_is(metadata, "name", pod->name))
            return SUCCESSION_SAME_POD;
        found = SUCCESSION_OTHER_POD;
    }
    return found;
}

// Through the status, where a label can be changed and a container cannot.
void succession_step_aside(const struct own_pod *pod)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf body = {0};
    buf_printf(&path, "/api/v1/namespaces/%s/pods/%s/status", pod->namespace, pod->name);
    const struct transfer_request request = {
        .method = "PATCH",
        .path = buf_span(&path),
        .body = SPAN("{\"metadata\":{\"labels\":{\"app.kubernetes.io/component\":\"draining\"}}}"),
        .body_type = "application/merge-patch+json",
    };
    int status = 0;
    for (int left = path.failed ? 0 : STEP_ASIDE_ATTEMPTS; left > 0; left--)
        if (call(pod, request, &status, &body) && status < 500 && status != 429)
            return;
}
