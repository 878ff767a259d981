#include "gate/apiservice/api_service.h"

#include <stdlib.h>

void *api_service_new(size_t size, const struct api_service_ops *ops, const char *prefix,
                      const char *definition, struct error *error)
{
    struct api_service *service = calloc(1, size);
    if (!service) {
        error_set(error, "out of memory");
        return NULL;
    }
    *service = (struct api_service){ops, span_of(prefix), .routes = policy_parse(span_of(definition), error)};
    if (service->routes)
        return service;
    free(service);
    return NULL;
}

void api_service_free(struct api_service *service)
{
    if (service)
        policy_unref(service->routes);
    free(service);
}

void api_route_open_to_users(struct route *route)
{
    route->anonymous = false;
    route->is_open_to_users = true;
}

void api_route_serve_documents(struct route *route, const char *const *documents)
{
    api_route_open_to_users(route);
    for (size_t i = 0; i < route->path_count; i++)
        route->paths[i].document = documents[i];
}
