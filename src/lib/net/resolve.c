#include "lib/net/resolve.h"

#include "lib/net/blocking.h"

#include <stdlib.h>

struct lookup {
    uv_getaddrinfo_t request;
    resolve_done_fn *done;
    void *context;
};

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *results)
{
    struct lookup *lookup = CONTAINER_OF(request, struct lookup, request);
    struct address addresses[RESOLVE_ADDRESS_LIMIT];
    size_t count = 0;
    for (const struct addrinfo *result = results; result && count < COUNT_OF(addresses);
         result = result->ai_next) {
        addresses[count] = (struct address){.len = MIN(result->ai_addrlen, sizeof(struct sockaddr_in6))};
        memcpy(&addresses[count].v6, result->ai_addr, addresses[count].len);
        count++;
    }
    blocking_note_end();
    if (lookup->done)
        lookup->done(lookup->context, addresses, count, status < 0 ? uv_strerror(status) : "no address");
    uv_freeaddrinfo(results);
    free(lookup);
}

struct lookup *resolve_start(const char *host, uint16_t port, resolve_done_fn *done, void *context)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.done = done, .context = context};

    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    if (uv_getaddrinfo(loop_get(), &lookup->request, on_resolved, host, service, &hints) != 0) {
        free(lookup);
        return NULL;
    }
    blocking_note_start();
    return lookup;
}

void resolve_cancel(struct lookup *lookup)
{
    lookup->done = NULL;
    uv_cancel((uv_req_t *)&lookup->request);
}
