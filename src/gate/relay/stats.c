#include "gate/relay/stats.h"

#include <stdio.h>
#include <stdlib.h>

static struct route_stats *route_of(struct link *link)
{
    return CONTAINER_OF(link, struct route_stats, link);
}

static struct route_stats *find(const struct stats *stats, const char *name)
{
    LIST_EACH (link, &stats->routes)
        if (strcmp(route_of(link)->name, name) == 0)
            return route_of(link);
    return NULL;
}

static bool add(struct stats *stats, const char *name)
{
    if (find(stats, name))
        return true;
    struct route_stats *route = calloc(1, sizeof *route);
    if (!route)
        return false;
    snprintf(route->name, sizeof route->name, "%s", name);
    list_append(&stats->routes, &route->link);
    return true;
}

bool stats_add_routes(struct stats *stats, const struct policy *policy)
{
    for (size_t i = 0; i < policy->route_count; i++)
        if (!add(stats, policy->routes[i].name))
            return false;
    return add(stats, NO_ROUTE_NAME);
}

struct route_stats *stats_for(const struct stats *stats, const struct route *route)
{
    return find(stats, route ? route->name : NO_ROUTE_NAME);
}

static void write_by_route(const struct stats *stats, struct buf *out, const char *name, const char *type,
                           const char *help, size_t offset)
{
    metrics_write_family(out, name, type, help);
    LIST_EACH (link, &stats->routes) {
        uint64_t value;
        memcpy(&value, (const char *)route_of(link) + offset, sizeof value);
        if (route_of(link)->latency.count > 0)
            metrics_write_sample(out, name, value, "route=\"%s\"", route_of(link)->name);
    }
}

// A route appears once it has had a request, which keeps thousands of nodes' series down.
void stats_write(const struct stats *stats, struct buf *out)
{
    metrics_write_family(out, "requests_total", "counter", "Requests that have ended.");
    LIST_EACH (link, &stats->routes)
        for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            if (route_of(link)->ended[outcome] > 0)
                metrics_write_sample(out, "requests_total", route_of(link)->ended[outcome],
                                     "route=\"%s\",outcome=\"%s\"", route_of(link)->name,
                                     outcomes[outcome].label);

    metrics_write_family(out, "request_duration_seconds", "histogram",
                         "Time from a request to the head of its answer.");
    LIST_EACH (link, &stats->routes) {
        char labels[96];
        snprintf(labels, sizeof labels, "route=\"%s\"", route_of(link)->name);
        if (route_of(link)->latency.count > 0)
            metrics_write_histogram(out, "request_duration_seconds", labels, &route_of(link)->latency);
    }

    write_by_route(stats, out, "open_streams", "gauge", "Open log streams and tunnels.",
                   offsetof(struct route_stats, streams));
    write_by_route(stats, out, "response_bytes_total", "counter",
                   "Bytes of bodies and tunnels sent to callers.", offsetof(struct route_stats, bytes_sent));
    write_by_route(stats, out, "legacy_allows_total", "counter", "Requests that only nodes/proxy allowed.",
                   offsetof(struct route_stats, legacy));
    write_by_route(stats, out, "stale_allows_total", "counter",
                   "Requests allowed on an expired identity or allow.", offsetof(struct route_stats, stale));
    write_by_route(stats, out, "would_refuse_total", "counter", "Requests that only --observe-only allowed.",
                   offsetof(struct route_stats, would_refuse));
    metrics_write_single(out, "open_requests", "gauge", "Requests in progress, streams included.",
                         stats->open_requests);
}

void stats_free(struct stats *stats)
{
    for (struct link *link; (link = list_pop(&stats->routes));)
        free(route_of(link));
}
