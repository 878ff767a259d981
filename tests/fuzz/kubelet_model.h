// How the kubelet reads a path, written without the gate's path code, and what that means for a match.
#pragma once

#include "checks.h"
#include "lib/policy/match.h"

struct kubelet_reading {
    struct buf decoded;
    const char *route; // by the default policy's name for it; NULL if the kubelet would redirect or refuse
    struct span namespace, pod, container;
};

static inline bool is_clean(struct span path)
{
    return span_starts_with(path, SPAN("/")) && !span_contains(path, SPAN("//")) &&
           !span_contains(path, SPAN("/./")) && !span_contains(path, SPAN("/../")) &&
           !span_ends_with(path, SPAN("/.")) && !span_ends_with(path, SPAN("/.."));
}

static inline bool decode_path(struct span path, struct buf *out)
{
    for (size_t i = 0; i < path.len; i++) {
        char byte = path.ptr[i];
        if (byte == '%') {
            if (path.len - i < 3 || !isxdigit((unsigned char)path.ptr[i + 1]) ||
                !isxdigit((unsigned char)path.ptr[i + 2]))
                return false;
            byte = (char)strtol((char[]){path.ptr[i + 1], path.ptr[i + 2], 0}, NULL, 16);
            i += 2;
        }
        buf_add_char(out, byte);
    }
    return true;
}

// In `form`, N is the namespace, P the pod, C the container, ? any segment and * whatever remains.
static inline bool has_form(struct span form, struct kubelet_reading *reading)
{
    struct span path = buf_span(&reading->decoded);
    bool same_ending = span_ends_with(path, SPAN("/")) == span_ends_with(form, SPAN("/"));
    reading->namespace = reading->pod = reading->container = SPAN("");
    while (form.len > 0) {
        struct span wanted = span_cut(&form, '/');
        if (span_is(wanted, "*"))
            return path.len > 0;
        struct span segment = span_cut(&path, '/');
        if (wanted.len == 1 && strchr("NPC?", wanted.ptr[0]) ? segment.len == 0
                                                             : !span_equal(wanted, segment))
            return false;
        reading->namespace = span_is(wanted, "N") ? segment : reading->namespace;
        reading->pod = span_is(wanted, "P") ? segment : reading->pod;
        reading->container = span_is(wanted, "C") ? segment : reading->container;
    }
    return path.len == 0 && same_ending;
}

// Go's mux redirects an encoded path that is not clean. The routes then split the decoded one again, and the
// file server behind /logs cleans it.
static inline void kubelet_read_path(struct span path, struct kubelet_reading *reading)
{
    static const char *const routes[][2] = {
        {"/healthz", "healthz"},
        {"/healthz/?", "healthz"},
        {"/metrics", "metrics-kubelet"},
        {"/metrics/slis", "metrics-kubelet"},
        {"/metrics/cadvisor", "metrics-cadvisor"},
        {"/metrics/resource", "metrics-resource"},
        {"/metrics/probes", "metrics-probes"},
        {"/stats/summary", "stats"},
        {"/pods", "pods"},
        {"/runningpods/", "running-pods"},
        {"/allocatedPods", "allocated-pods"},
        {"/allocatedPods/?", "allocated-pods"},
        {"/allocatedPods/N/P", "allocated-pods"},
        {"/allocatedPods/N/P/?", "allocated-pods"},
        {"/configz", "configz"},
        {"/flagz", "configz"},
        {"/statusz", "statusz"},
        {"/logs/", "node-logs"},
        {"/logs/*", "node-logs"},
        {"/containerLogs/N/P/C", "container-logs"},
        {"/exec/N/P/C", "exec"},
        {"/exec/N/P/?/C", "exec"},
        {"/attach/N/P/C", "attach"},
        {"/attach/N/P/?/C", "attach"},
        {"/portForward/N/P", "port-forward"},
        {"/portForward/N/P/?", "port-forward"},
        {"/run/N/P/C", "run"},
        {"/run/N/P/?/C", "run"},
        {"/checkpoint/N/P/C", "checkpoint"},
        {"/debug/pprof/?", "pprof"},
        {"/debug/flags/v", "log-level"},
    };
    if (!is_clean(path) || !decode_path(path, &reading->decoded) || !is_clean(buf_span(&reading->decoded)))
        return;
    for (size_t i = 0; i < COUNT_OF(routes) && !reading->route; i++)
        if (has_form(span_of(routes[i][0]), reading))
            reading->route = routes[i][1];
}

static inline const struct policy *default_policy(void)
{
    static struct policy *policy;
    struct error error;
    if (!policy)
        policy = policy_parse(policy_default_text(), &error);
    REQUIRE(policy);
    return policy;
}

// For a match under the default policy: the kubelet serves what was authorized, and nothing else.
static inline void require_same_meaning(const struct match *match, struct span upstream_path)
{
    struct kubelet_reading reading = {0};
    for (size_t i = 0; i < upstream_path.len; i++)
        REQUIRE(isalnum((unsigned char)upstream_path.ptr[i]) ||
                span_has(SPAN("/%-._~"), upstream_path.ptr[i]));
    kubelet_read_path(upstream_path, &reading);
    REQUIRE(reading.route && !holds_control(buf_span(&reading.decoded)));

    struct span route = span_of(match->route->name);
    if (span_is(route, "devices") || span_starts_with(route, SPAN("tenant-"))) {
        const char *source = span_is(route, "tenant-metrics") ? "metrics-"
                             : span_is(route, "tenant-stats") ? "stats"
                                                              : "pods";
        REQUIRE(match->path->view != VIEW_NONE && span_starts_with(span_of(reading.route), span_of(source)));
        REQUIRE(span_is(route, "devices") == (match_capture(match, SPAN("namespace")).len == 0));
    } else {
        REQUIRE(span_is(route, reading.route));
        REQUIRE(span_equal(reading.namespace, match_capture(match, SPAN("namespace"))));
        REQUIRE(span_equal(reading.pod, match_capture(match, SPAN("pod"))));
        REQUIRE(span_equal(reading.container, match_capture(match, SPAN("container"))));
    }
    buf_free(&reading.decoded);
}
