#include "lib/policy/match.h"

#include "lib/base/percent.h"

#include <fnmatch.h>

#define NODE_PREFIX_LENGTH 5

// As the API server reads it: NAME, NAME:PORT or SCHEME:NAME:PORT, where the scheme and the port may be
// empty.
static bool read_node(struct span text, struct match *match)
{
    struct span name = span_cut(&text, ':');
    if (span_has(text, ':')) {
        if (name.len > 0 && !span_is(name, "https") && !span_is(name, "http"))
            return false;
        name = span_cut(&text, ':');
    }
    uint64_t port = 0;
    if (!is_dns_subdomain(name) ||
        (text.len > 0 && (!span_to_uint(text, UINT16_MAX, &port) || text.ptr[0] == '0')))
        return false;
    match->named_node = name;
    match->named_port = (uint16_t)port;
    return true;
}

static bool read_node_prefix(const struct path *path, struct match *match)
{
    const struct span *segments = path->segments;
    return path->count >= NODE_PREFIX_LENGTH && span_is(segments[0], "api") && span_is(segments[1], "v1") &&
           span_is(segments[2], "nodes") && span_is(segments[4], "proxy") && read_node(segments[3], match);
}

static bool matches_a_glob(const struct match *match)
{
    AUTO_BUF struct buf path = {0};
    match_write_request_path(&path, match);
    for (size_t i = 0; i < match->route->globs.count && !path.failed; i++) {
        const char *glob = match->route->globs.items[i];
        // To Go, ? and a set stand for one character. Here they would match a part of one.
        bool may_differ = strpbrk(glob, "?[") && !span_is_ascii(buf_span(&path));
        if (!may_differ && fnmatch(glob, buf_string(&path), FNM_PATHNAME) == 0)
            return true;
    }
    return match->route->globs.count == 0;
}

static struct match match_transparently(const struct policy *policy, struct span method,
                                        struct segments segments)
{
    for (const struct route *route = policy->routes; route < policy->routes + policy->route_count; route++) {
        struct match match = {.route = route, .path = route->paths, .segments = segments};
        if ((route->methods & method_bit(method)) && matches_a_glob(&match))
            return match;
    }
    return (struct match){.segments = segments};
}

struct match policy_match(const struct policy *policy, struct span method, const struct path *path)
{
    struct match match = {.segments = {path->segments, path->count, path->trailing_slash}};
    if (policy->routes[0].is_transparent)
        return match_transparently(policy, method, match.segments);
    if (read_node_prefix(path, &match)) {
        match.segments.items += NODE_PREFIX_LENGTH;
        match.segments.count -= NODE_PREFIX_LENGTH;
    }

    unsigned wanted = method_bit(method);
    for (const struct route *route = policy->routes; route < policy->routes + policy->route_count; route++) {
        for (size_t i = 0; i < route->path_count; i++) {
            if (!pattern_matches(&route->paths[i].pattern, match.segments))
                continue;
            if (route->methods & wanted) {
                match.route = route;
                match.path = &route->paths[i];
                return match;
            }
            match.other_methods |= route->methods;
        }
    }
    return match;
}

struct span match_capture(const struct match *match, struct span name)
{
    const struct part *part = match->path ? pattern_find(&match->path->pattern, name) : NULL;
    return part ? match->segments.items[part - match->path->pattern.parts] : SPAN("");
}

// All that the caller asked for, encoded afresh.
static void write_whole_path(struct buf *out, const struct segments *segments)
{
    for (size_t i = 0; i < segments->count; i++) {
        buf_add_char(out, '/');
        percent_encode(out, segments->items[i]);
    }
    if (segments->trailing_slash || segments->count == 0)
        buf_add_char(out, '/');
}

void match_write_upstream_path(struct buf *out, const struct match *match)
{
    if (match->route->is_transparent)
        buf_add_text(out, match->path->upstream.text);
    if (match->route->is_observe_only || match->route->is_transparent)
        write_whole_path(out, &match->segments);
    else
        pattern_write(out, &match->path->upstream, &match->path->pattern, match->segments);
}

void match_write_request_path(struct buf *out, const struct match *match)
{
    for (size_t i = 0; i < MAX(match->segments.count, 1); i++) {
        buf_add_char(out, '/');
        buf_add(out, i < match->segments.count ? match->segments.items[i] : SPAN(""));
    }
    if (match->route && match->route->is_transparent && match->segments.trailing_slash &&
        match->segments.count > 0)
        buf_add_char(out, '/');
}
