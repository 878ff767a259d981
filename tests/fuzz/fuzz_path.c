// Input: a method, a space and a path.
#include "kubelet_model.h"
#include "lib/policy/decide.h"

static void require_one_reading(struct span encoded, const struct path *path)
{
    AUTO_BUF struct buf decoded = {0}, joined = {0};
    REQUIRE(decode_path(encoded, &decoded) && is_clean(buf_span(&decoded)));
    for (size_t i = 0; i < path->count; i++) {
        struct span segment = path->segments[i];
        REQUIRE(!span_has(segment, '/') && !span_has(segment, '\\') && !holds_control(segment));
        buf_printf(&joined, "/%.*s", SPAN_ARG(segment));
    }
    buf_add_text(&joined, path->trailing_slash ? "/" : "");
    REQUIRE(span_equal(buf_span(&joined), buf_span(&decoded)));
}

static void require_right_questions(const struct match *match)
{
    struct request_facts facts = {.match = match, .node = SPAN("node-1")};
    for (unsigned grant = 0; grant < match->route->grant_count; grant++) {
        for (unsigned i = 0; i < match->route->grants[grant].check_count; i++) {
            struct check question = facts_question(&facts, (grant * GRANT_CHECK_LIMIT + i) * 2);
            if (span_is(question.resource, "nodes")) {
                REQUIRE(question.namespace.len == 0 && span_is(question.name, "node-1"));
                continue;
            }
            REQUIRE(is_dns_label(question.namespace));
            REQUIRE(span_equal(question.namespace, match->segments.items[1]));
            REQUIRE(span_equal(question.name, match_capture(match, SPAN("pod"))));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span encoded = {(const char *)data, size};
    struct span method = span_cut(&encoded, ' ');
    struct path path = {0};
    struct refusal refusal = {0};
    struct match match = {0};
    bool parsed = path_parse(&path, encoded, &refusal);
    REQUIRE(parsed == (refusal.outcome == OUTCOME_OK));
    if (parsed) {
        require_one_reading(encoded, &path);
        match = policy_match(default_policy(), method, &path);
    }
    if (match.route) {
        AUTO_BUF struct buf upstream = {0};
        match_write_upstream_path(&upstream, &match);
        require_same_meaning(&match, buf_span(&upstream));
        require_right_questions(&match);
    }
    path_free(&path);
    return 0;
}
