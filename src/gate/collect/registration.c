#include "gate/collect/registration.h"

#include "gate/collect/row.h"
#include "lib/base/base64.h"
#include "lib/base/log.h"
#include "lib/http/transfer.h"
#include "lib/net/loop.h"

#include <stdlib.h>

#define NAME "v1." EVIDENCE_GROUP
#define RETRY_INTERVAL SECOND
#define RENEWAL_INTERVAL MINUTE

struct registration {
    const struct registration_options *options;
    struct remote *api;
    struct buf ca;
    struct watch *ca_watch;
    struct timer *timer;
    struct transfer *transfer;
    bool has_been_available;
    struct error problem;
};

static void try_again(struct registration *registration, const char *step,
                      const struct transfer_result *result, const char *message)
{
    error_set(&registration->problem, "%s: %s", step,
              result->status == 0 ? result->problem
              : message           ? message
                                  : "no verdict yet");
    if (result->status / 100 != 2)
        log_often("%s", registration->problem.text);
    timer_start(registration->timer, registration->has_been_available ? RENEWAL_INTERVAL : RETRY_INTERVAL);
}

static void on_applied(void *context, const struct transfer_result *result)
{
    struct registration *registration = context;
    AUTO_JSON cJSON *answer = json_parse(result->body);
    const cJSON *available =
        cJSON_GetArrayItem(json_get_array(json_get_object(answer, "status"), "conditions"), 0);
    registration->transfer = NULL;
    registration->has_been_available |=
        json_string_is(available, "type", "Available") && json_string_is(available, "status", "True");
    try_again(registration, "registering the APIService " NAME, result,
              json_get_string(available ? available : answer, "message"));
}

static void send_request(struct registration *registration, struct transfer_request request,
                         transfer_done_fn *done)
{
    request.timeout = 10 * SECOND;
    request.size_limit = MIB;
    if (request.path.len == 0 ||
        !(registration->transfer = transfer_start(registration->api, &request, done, registration)))
        timer_start(registration->timer, RETRY_INTERVAL);
}

// Unlike a POST, an apply names its object in the path, so the right to make it can be limited to this one.
static void apply(struct registration *registration, const char *owner_uid)
{
    const struct registration_options *options = registration->options;
    AUTO_BUF struct buf body = {0};
    buf_add_text(
        &body,
        "{\"kind\":\"APIService\",\"apiVersion\":\"apiregistration.k8s.io/v1\",\"metadata\":{\"name\":\"" NAME
        "\"");
    if (owner_uid) {
        buf_add_text(
            &body,
            ",\"ownerReferences\":[{\"kind\":\"ClusterRole\",\"apiVersion\":\"rbac.authorization.k8s.io/v1\"");
        json_write_member(&body, "name", span_of(options->owner));
        json_write_member(&body, "uid", span_of(owner_uid));
        buf_add_text(&body, "}]");
    }
    // Its priority is below that of custom resources, so that `kubectl get sessions` keeps a meaning that it
    // has.
    buf_printf(
        &body,
        "},\"spec\":{\"group\":\"" EVIDENCE_GROUP "\",\"version\":\"v1\",\"groupPriorityMinimum\":100,"
        "\"versionPriority\":100,\"service\":{\"namespace\":\"%s\",\"name\":\"%s\",\"port\":443},\"caBundle\":\"",
        options->namespace, options->service);
    base64_write(&body, buf_span(&registration->ca));
    buf_add_text(&body, "\"}}");
    const struct span path =
        SPAN("/apis/apiregistration.k8s.io/v1/apiservices/" NAME "?fieldManager=kubelet-gate&force=true");
    send_request(registration,
                 (struct transfer_request){.path = body.failed ? SPAN("") : path,
                                           .body = buf_span(&body),
                                           .method = "PATCH",
                                           .body_type = "application/apply-patch+yaml"},
                 on_applied);
}

static void on_owner_read(void *context, const struct transfer_result *result)
{
    struct registration *registration = context;
    AUTO_JSON cJSON *answer = json_parse(result->body);
    const char *uid = json_get_string(json_get_object(answer, "metadata"), "uid");
    registration->transfer = NULL;
    if (result->status == 200 && uid)
        apply(registration, uid);
    else
        try_again(registration, "reading the ClusterRole of --register-owner", result,
                  json_get_string(answer, "message"));
}

static void begin(void *context)
{
    struct registration *registration = context;
    AUTO_BUF struct buf path = {0};
    if (!registration->options->owner) {
        apply(registration, NULL);
        return;
    }
    buf_printf(&path, "/apis/rbac.authorization.k8s.io/v1/clusterroles/%s", registration->options->owner);
    send_request(registration, (struct transfer_request){.path = span_of(buf_string(&path))}, on_owner_read);
}

static bool load_ca(void *context, struct file_set *files, struct error *error)
{
    struct registration *registration = context;
    AUTO_BUF struct buf pem = {0};
    if (!file_read(registration->options->ca_file, files, &pem, error))
        return fail_in(error, "--register-ca-file");
    struct buf former = registration->ca;
    registration->ca = pem;
    pem = former;
    return true;
}

struct registration *registration_new(const struct registration_options *options, struct remote *api,
                                      struct error *error)
{
    struct registration *registration = calloc(1, sizeof *registration);
    error_set(error, "out of memory");
    if (!registration)
        return NULL;
    *registration =
        (struct registration){.options = options, .api = api, .timer = timer_new(begin, registration)};
    error_set(&registration->problem, "registering the APIService " NAME);
    if (registration->timer &&
        (registration->ca_watch = watch_new("registered_ca", load_ca, registration, error)))
        return registration;
    registration_free(registration);
    return NULL;
}

void registration_start(struct registration *registration)
{
    if (registration)
        begin(registration);
}

const char *registration_why_unready(const struct registration *registration)
{
    return !registration || registration->has_been_available ? NULL : registration->problem.text;
}

void registration_free(struct registration *registration)
{
    if (!registration)
        return;
    transfer_cancel(registration->transfer);
    timer_free(registration->timer);
    watch_free(registration->ca_watch);
    buf_free(&registration->ca);
    free(registration);
}
