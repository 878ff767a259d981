#include "tools/cluster/api.h"

#include "lib/base/percent.h"
#include "lib/http/fetch.h"
#include "lib/http/transfer.h"
#include "lib/kube/cluster.h"
#include "lib/net/loop.h"
#include "lib/net/tls.h"
#include "tools/cluster/exec_plugin.h"
#include "tools/output/progress.h"

#include <stdlib.h>
#include <unistd.h>

#define PLUGIN_TIMEOUT (5 * MINUTE) // long enough to log in with a browser
#define CALL_TIMEOUT (30 * SECOND)
#define ATTEMPT_LIMIT 4
#define ANSWER_SIZE_LIMIT (64 * MIB)
#define PAGE_ITEMS 250
#define PAGE_LIMIT 10000

// As kubectl does, passes over files of $KUBECONFIG that are missing or empty.
static bool find_kubeconfigs(struct api *api, struct strings *paths, struct error *error)
{
    AUTO_BUF struct buf home = {0};
    struct span list = span_of(getenv("KUBECONFIG"));
    bool from_home = list.len == 0;
    buf_printf(&home, "%.*s/.kube/config", SPAN_ARG(span_of(getenv("HOME"))));
    if (home.failed || !(paths->items = arena_alloc(&api->arena, list.len + 1, sizeof(char *))))
        return fail_memory(error);
    if (api->kubeconfig) {
        paths->items[paths->count++] = api->kubeconfig;
        return true;
    }
    do {
        const char *path = arena_string(&api->arena, from_home ? buf_span(&home) : span_cut(&list, ':'));
        if (!path)
            return fail_memory(error);
        struct file_version version = file_version_of(path);
        if (access(path, F_OK) == 0 && (version.size > 0 || version.inode == 0))
            paths->items[paths->count++] = path;
    } while (list.len > 0);
    if (paths->count == 0 && !from_home)
        return fail(error, "$KUBECONFIG names no file that exists and has contents: %s",
                    getenv("KUBECONFIG"));
    return paths->count > 0 || (getenv("KUBERNETES_SERVICE_HOST") && !api->context) ||
           fail(error, "there is no kubeconfig at %s; give --kubeconfig, or set KUBECONFIG",
                buf_string(&home));
}

static bool configure(struct api *api, struct error *error)
{
    struct kubeconfig_choice choice = {.context = api->context};
    struct kubeconfig kubeconfig;
    if (!find_kubeconfigs(api, &choice.paths, error))
        return false;
    if (choice.paths.count == 0)
        return describe_api_server(NULL, &api->arena, NULL, &api->config, error);
    if (!kubeconfig_load(&choice, &api->arena, NULL, &kubeconfig, error))
        return false;
    // No credential goes over plain HTTP, as to kubectl proxy.
    if (kubeconfig.exec && kubeconfig.remote.url.secure &&
        !exec_plugin_run(&kubeconfig, PLUGIN_TIMEOUT, &api->arena, error))
        return false;
    api->config = kubeconfig.remote;
    return true;
}

static bool describe(const void *context, struct arena *arena, struct file_set *files,
                     struct remote_config *config, struct error *error)
{
    (void)arena, (void)files, (void)error;
    *config = ((const struct api *)context)->config;
    return true;
}

bool api_open(struct api *api, struct error *error)
{
    // The plugin runs first, so that it inherits none of the loop's signal settings.
    return configure(api, error) && (api->has_loop = loop_init(error)) &&
           (api->remote = remote_new("api_server", describe, api, error));
}

static bool check_status(const struct api *api, struct span answer, struct error *error)
{
    if (api->status >= 200 && api->status < 300)
        return true;
    AUTO_JSON cJSON *status = json_parse(answer);
    const char *message = json_get_string(status, "message");
    const char *out_of_date = tls_client_certificate_problem(api->remote->tls);
    if (api->status == 401)
        message = out_of_date ? out_of_date : "it does not accept the kubeconfig's credential; log in again";
    if (api->status == 410)
        message = "the list changed too much while it was read; try again";
    return fail(error, "the API server answered %d%s%s", api->status, message ? ": " : "",
                message ? message : "");
}

bool api_call(struct api *api, struct span path, struct span body, struct buf *answer, struct error *error)
{
    struct transfer_request request = {path, body, .timeout = CALL_TIMEOUT, .size_limit = ANSWER_SIZE_LIMIT};
    for (unsigned attempt = 1;; attempt++) {
        if (!transfer_wait(api->remote, &request, &api->status, answer, error))
            return fail_in(error, "the API server at %s:%u", api->config.url.host, api->config.url.port);
        if (api->status != 429 || attempt == ATTEMPT_LIMIT)
            break;
        sleep(attempt);
    }
    return check_status(api, buf_span(answer), error);
}

struct streamed_answer {
    struct api *api;
    api_data_fn *take;
    void *context;
    struct error *error;
    struct fetch fetch;
    struct timer *silence;
    struct buf refusal; // the body of an answer that is no success
    bool is_whole;
};

static void on_head(void *owner, const struct head *response)
{
    ((struct streamed_answer *)owner)->api->status = response->status;
}

static void on_data(void *owner, struct span bytes)
{
    struct streamed_answer *download = owner;
    if (download->api->status != 200) {
        buf_add(&download->refusal, span_head(bytes, MIB - download->refusal.len));
    } else if (!download->take(download->context, bytes, download->error)) {
        fetch_cancel(&download->fetch);
        loop_stop();
    }
    uv_update_time(loop_get());
    timer_start(download->silence, CALL_TIMEOUT);
}

static void on_end(void *owner)
{
    ((struct streamed_answer *)owner)->is_whole = true;
    loop_stop();
}

static void on_failed(void *owner, enum failure failure, const char *problem)
{
    (void)failure;
    error_set(((struct streamed_answer *)owner)->error, "the API server's answer broke off: %s", problem);
    loop_stop();
}

static void on_silence(void *context)
{
    on_failed(context, FAILURE_TIMEOUT, "nothing came in time");
}

bool api_stream(struct api *api, struct span path, api_data_fn *take, void *context, struct error *error)
{
    static const struct fetch_events events = {
        .head = on_head, .data = on_data, .end = on_end, .failed = on_failed};
    AUTO_BUF struct buf target = {0};
    AUTO_BUF struct buf headers = {0};
    struct streamed_answer download = {api, take, context, .error = error};
    transfer_write_target(&target, api->remote, path);
    transfer_write_headers(&headers, "application/json, */*", false);
    if (target.failed || headers.failed || !(download.silence = timer_new(on_silence, &download)))
        return fail_memory(error);
    download.fetch = (struct fetch){.events = &events,
                                    .owner = &download,
                                    .remote = api->remote,
                                    .method = SPAN("GET"),
                                    .target = buf_span(&target),
                                    .headers = buf_span(&headers),
                                    .repeatable = true};
    api->status = 0;
    uv_update_time(loop_get());
    timer_start(download.silence, CALL_TIMEOUT);
    fetch_start(&download.fetch);
    loop_run();
    fetch_cancel(&download.fetch);
    timer_free(download.silence);
    bool ok = download.is_whole && check_status(api, buf_span(&download.refusal), error);
    buf_free(&download.refusal);
    return ok;
}

// Leaves in `token` what asks for the next page.
static bool read_page(struct span answer, api_item_fn *take, void *context, struct buf *token, size_t *count,
                      struct error *error)
{
    AUTO_JSON cJSON *page = text_parse_json(answer, SIZE_MAX);
    cJSON *items = cJSON_GetObjectItemCaseSensitive(page, "items");
    if (!span_ends_with(span_of(json_get_string(page, "kind")), SPAN("List")) ||
        !(cJSON_IsArray(items) || cJSON_IsNull(items)))
        return fail(error, "the answer is not a list; is this server a Kubernetes API server?");
    for (cJSON *item = items->child, *next; item; item = next, ++*count) {
        next = item->next;
        if (!take(context, items, item, error))
            return false;
    }
    buf_clear(token);
    percent_encode(token, span_of(json_get_string(json_get_object(page, "metadata"), "continue")));
    return !token->failed || fail_memory(error);
}

bool api_list_at(struct api *api, struct span path, api_item_fn *take, void *context, struct error *error)
{
    AUTO_BUF struct buf target = {0};
    AUTO_BUF struct buf token = {0};
    AUTO_BUF struct buf answer = {0};
    bool ok = true;
    for (size_t page = 0, count = 0; ok && (page == 0 || token.len > 0); page++) {
        progress_show("Listing: %zu", count);
        buf_clear(&target);
        buf_printf(&target, "%.*s%s%s", SPAN_ARG(path), token.len > 0 ? "&continue=" : "",
                   buf_string(&token));
        ok = (!target.failed || fail_memory(error)) &&
             (page < PAGE_LIMIT || fail(error, "there are more than %d pages", PAGE_LIMIT)) &&
             api_call(api, buf_span(&target), SPAN(""), &answer, error) &&
             read_page(buf_span(&answer), take, context, &token, &count, error);
    }
    progress_clear();
    return ok;
}

bool api_list(struct api *api, const char *group, const char *resource, api_item_fn *take, void *context,
              struct error *error)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "/apis/%s/v1/%s?limit=%d", group, resource, PAGE_ITEMS);
    return ((!path.failed || fail_memory(error)) &&
            api_list_at(api, buf_span(&path), take, context, error)) ||
           fail_in(error, "cannot list %s", resource);
}

void api_close(struct api *api)
{
    remote_free(api->remote);
    if (api->has_loop)
        loop_close();
    arena_free(&api->arena);
}
