// Input: a policy file.
#include "kubelet_model.h"
#include "lib/policy/decide.h"

static void require_sound_question(const struct request_facts *facts, const struct grant *grant,
                                   const struct check *check)
{
    struct check question = facts_fill(facts, check);
    REQUIRE(question.verb.len > 0 && (question.url.len > 0) != (question.resource.len > 0));
    // A capture that came out empty would ask about every namespace or name instead.
    REQUIRE((question.namespace.len > 0) == (check->namespace.len > 0));
    REQUIRE((question.name.len > 0) == (check->name.len > 0));
    REQUIRE(!span_has(question.namespace, '{') && !span_has(question.name, '{') &&
            !span_has(question.url, '{'));
    if (span_is(question.resource, "nodes")) {
        REQUIRE(question.namespace.len == 0);
        REQUIRE(grant->legacy || question.group.len > 0 || !span_is(question.subresource, "proxy"));
    }
}

// A request made to fit a path must reach that path, and no other.
static void require_reachable(const struct policy *policy, const struct route *route,
                              const struct route_path *wanted, struct span method)
{
    AUTO_BUF struct buf text = {0}, upstream = {0};
    struct path path = {0};
    struct refusal refusal = {0};
    buf_add_text(&text, "/api/v1/nodes/node-1/proxy");
    for (size_t i = 0; i < wanted->pattern.count; i++) {
        const struct part *part = &wanted->pattern.parts[i];
        buf_add_char(&text, '/');
        buf_add(&text, part->kind == PART_LITERAL ? part->text : SPAN("a"));
    }
    REQUIRE(path_parse(&path, buf_span(&text), &refusal));
    struct match match = policy_match(policy, method, &path);
    REQUIRE(match.route == route && match.path == wanted);
    match_write_upstream_path(&upstream, &match);
    REQUIRE(is_clean(buf_span(&upstream)) && !span_has(buf_span(&upstream), '?'));

    struct request_facts facts = {.match = &match, .node = SPAN("node-1"), .request_path = SPAN("/a")};
    bool has_namespace = match_capture(&match, SPAN("namespace")).len > 0;
    REQUIRE(has_namespace || !view_types[wanted->view].needs_namespace);
    for (const struct grant *grant = route->grants; grant && grant < route->grants + route->grant_count;
         grant++) {
        REQUIRE(grant->check_count > 0 && (grant->view == VIEW_NONE || wanted->view == VIEW_NONE));
        REQUIRE(has_namespace || !view_types[grant->view].needs_namespace);
        REQUIRE(!has_namespace || pattern_find(&wanted->upstream, SPAN("namespace")) ||
                grant->view != VIEW_NONE || wanted->view != VIEW_NONE);
        for (size_t i = 0; i < grant->check_count; i++)
            require_sound_question(&facts, grant, &grant->checks[i]);
    }
    path_free(&path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct error error = {0};
    struct policy *policy = policy_parse(text, &error);
    if (!policy)
        require_line_number(&error, text);
    for (size_t i = 0; policy && i < policy->route_count; i++) {
        const struct route *route = &policy->routes[i];
        REQUIRE(policy_find_route(policy, span_of(route->name)) == route);
        REQUIRE(route->anonymous == (route->grant_count == 0) && !(route->anonymous && route->sensitive));
        REQUIRE(route->methods != 0 && route->timeout > 0 && route->path_count > 0);
        for (struct span rest = SPAN("GET HEAD POST PUT PATCH DELETE OPTIONS"); rest.len > 0;) {
            struct span method = span_cut(&rest, ' ');
            for (size_t j = 0; j < route->path_count && (route->methods & method_bit(method)); j++)
                require_reachable(policy, route, &route->paths[j], method);
        }
    }
    policy_unref(policy);
    return 0;
}
