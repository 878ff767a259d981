#include "gate/admin/admin.h"

#include "lib/net/listener.h"
#include "lib/net/loop.h"

#include <microhttpd.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOP_WAIT_SECONDS 2
#define CONNECTION_LIMIT 128U
// So that one pod cannot keep the kubelet's probes out.
#define CONNECTIONS_PER_ADDRESS 16U
#define CONNECTION_TIMEOUT_SECONDS 5U
#define CONNECTION_MEMORY (16 * KIB)

enum page {
    PAGE_NONE,
    PAGE_LIVEZ,
    PAGE_READYZ,
    PAGE_METRICS,
};

struct admin {
    struct admin_hooks hooks;
    struct MHD_Daemon *daemon;
    struct listener *listener;
    uv_async_t asked;

    pthread_mutex_t lock; // for all that follows
    pthread_cond_t answered;
    enum page wanted;
    bool stopping;
    unsigned status;
    struct buf body;
};

// On the loop's thread.
static void on_asked(uv_async_t *handle)
{
    struct admin *admin = CONTAINER_OF(handle, struct admin, asked);
    pthread_mutex_lock(&admin->lock);
    if (admin->wanted != PAGE_NONE) {
        const char *problem =
            admin->wanted == PAGE_READYZ ? admin->hooks.why_unready(admin->hooks.context) : NULL;
        if (admin->wanted == PAGE_METRICS)
            admin->hooks.write_metrics(admin->hooks.context, &admin->body);
        else
            buf_printf(&admin->body, "%s\n", problem ? problem : "ok");
        admin->status = problem || admin->body.failed ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
        admin->wanted = PAGE_NONE;
        pthread_cond_signal(&admin->answered);
    }
    pthread_mutex_unlock(&admin->lock);
}

static unsigned ask_loop(struct admin *admin, enum page page, struct buf *body)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += LOOP_WAIT_SECONDS;

    pthread_mutex_lock(&admin->lock);
    admin->wanted = page;
    admin->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    uv_async_send(&admin->asked);
    while (admin->wanted != PAGE_NONE && !admin->stopping &&
           pthread_cond_timedwait(&admin->answered, &admin->lock, &deadline) == 0)
        continue;
    if (admin->wanted != PAGE_NONE)
        buf_add_text(&admin->body, "the serving loop does not turn\n");
    admin->wanted = PAGE_NONE;
    *body = admin->body;
    admin->body = (struct buf){0};
    unsigned status = admin->status;
    pthread_mutex_unlock(&admin->lock);
    return status;
}

static enum MHD_Result send_page(struct MHD_Connection *connection, unsigned status, const char *type,
                                 struct span body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.len, (void *)body.ptr, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

// Answering on the first call leaves any body unread, and closes the connection afterwards.
static enum MHD_Result
on_request(void *context, struct MHD_Connection *connection, const char *url, const char *method,
           const char *version, const char *upload,
           size_t *upload_size, // NOLINT(readability-non-const-parameter): the library's signature
           void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    static const char *const paths[] = {
        [PAGE_LIVEZ] = "/livez", [PAGE_READYZ] = "/readyz", [PAGE_METRICS] = "/metrics"};
    const char *text = "text/plain; charset=utf-8";
    enum page page = PAGE_NONE;
    for (int i = PAGE_LIVEZ; i <= PAGE_METRICS; i++)
        page = strcmp(url, paths[i]) == 0 ? (enum page)i : page;
    if (page == PAGE_NONE)
        return send_page(connection, MHD_HTTP_NOT_FOUND, text,
                         SPAN("Not found: use /livez, /readyz or /metrics\n"));
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return send_page(connection, MHD_HTTP_METHOD_NOT_ALLOWED, text,
                         SPAN("Method not allowed: use GET\n"));

    AUTO_BUF struct buf body = {0};
    unsigned status = ask_loop(context, page, &body);
    bool is_metrics = page == PAGE_METRICS && status == MHD_HTTP_OK;
    return send_page(connection, status, is_metrics ? "text/plain; version=0.0.4; charset=utf-8" : text,
                     buf_span(&body));
}

// The loop accepts, because the library would spin on its listening socket when descriptors run out.
static void hand_over(void *context, int fd, const struct address *peer)
{
    struct admin *admin = context;
    MHD_add_connection(admin->daemon, fd, &peer->any, peer->len);
}

struct admin *admin_start(int fd, const struct admin_hooks *hooks, struct error *error)
{
    struct admin *admin = calloc(1, sizeof *admin);
    if (!admin || uv_async_init(loop_get(), &admin->asked, on_asked) != 0) {
        error_set(error, "out of memory");
        free(admin);
        close(fd);
        return NULL;
    }
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&admin->answered, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&admin->lock, NULL);
    admin->hooks = *hooks;

    admin->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request,
        admin, MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
        CONNECTIONS_PER_ADDRESS, MHD_OPTION_CONNECTION_TIMEOUT, CONNECTION_TIMEOUT_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, MHD_OPTION_END);
    admin->listener = listener_new(fd, hand_over, admin);
    if (admin->daemon && admin->listener)
        return admin;
    error_set(error, "cannot start the admin listener's thread; check the limits on threads and open files");
    admin_stop(admin);
    return NULL;
}

static void release(uv_handle_t *handle)
{
    struct admin *admin = CONTAINER_OF(handle, struct admin, asked);
    pthread_cond_destroy(&admin->answered);
    pthread_mutex_destroy(&admin->lock);
    free(admin);
}

void admin_stop(struct admin *admin)
{
    if (!admin)
        return;
    pthread_mutex_lock(&admin->lock);
    admin->stopping = true;
    pthread_cond_signal(&admin->answered);
    pthread_mutex_unlock(&admin->lock);
    listener_free(admin->listener);
    if (admin->daemon)
        MHD_stop_daemon(admin->daemon);
    uv_close((uv_handle_t *)&admin->asked, release);
}
