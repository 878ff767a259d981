// An explanation for a person, and as JSON.
#include "tools/explain/explanation.h"

// The kubelet does not honour nodes/proxy on every path, and neither does the gate.
static bool is_listed(const struct explanation *explanation, const struct grant *grant)
{
    return !grant->legacy || explanation->facts.match->path->legacy;
}

static struct check filled_check(const struct explanation *explanation, size_t grant, size_t index)
{
    const struct check *check = &explanation->facts.match->route->grants[grant].checks[index];
    const struct review_result *review = explanation_review(explanation, grant, index);
    struct check right = facts_fill(&explanation->facts, check);
    bool is_own_node_slot = review && (review - explanation->reviews) % 2 == 1;
    if (is_own_node_slot)
        right.name = SPAN(OWN_NODE_NAME);
    return right;
}

// The name is apart from those of rbac suggest and of other fixes, so that applying one takes no right away.
static bool emit_fix(struct emitter *emitter, struct explanation *explanation)
{
    AUTO_BUF struct buf prefix = {0};
    const struct match *match = explanation->facts.match;
    struct span pod = match->route->sensitive ? match_capture(match, SPAN("pod")) : SPAN("");
    buf_printf(&prefix, "kubelet-gate:route:%s%s%.*s", match->route->name, pod.len > 0 ? ":" : "",
               SPAN_ARG(pod));
    return !prefix.failed && rights_emit(emitter, "fix", &explanation->fix, buf_string(&prefix));
}

static void print_line(FILE *out, const char *label, struct buf *text)
{
    fprintf(out, "%-10s", label);
    text_print(out, buf_span(text));
    fputc('\n', out);
    text->len = 0; // a failure is remembered
}

static void print_grant(FILE *out, const struct explanation *explanation, size_t index, struct buf *text)
{
    const struct grant *grant = &explanation->facts.match->route->grants[index];
    for (size_t i = 0; i < grant->check_count; i++) {
        const struct review_result *review = explanation_review(explanation, index, i);
        struct check right = filled_check(explanation, index, i);
        buf_add_text(text, !review ? "" : review->answer == REVIEW_ACCEPTED ? "[yes] " : "[no]  ");
        check_write(text, &right);
        if (right.name.len > 0)
            buf_printf(text, " for %.*s", SPAN_ARG(right.name));
        if (right.namespace.len > 0)
            buf_printf(text, " in the namespace %.*s", SPAN_ARG(right.namespace));
        if (grant->view != VIEW_NONE)
            buf_printf(text, " (gives the view %s)", view_types[grant->view].name);
        buf_add_text(text, grant->legacy ? " (only with --legacy-nodes-proxy)" : "");
        print_line(out, i > 0 ? "    and" : index > 0 ? "  or" : "Needs:", text);
        if (review && review->reason[0]) {
            fprintf(out, "%16s", "");
            text_print(out, span_trim(span_of(review->reason)));
            fputc('\n', out);
        }
    }
}

static void write_verdict(struct buf *text, const struct explanation *explanation)
{
    const struct decision *decision = &explanation->decision;
    buf_printf(text, "%s is %s", explanation->user->username,
               decision->verdict == VERDICT_ALLOW ? "allowed" : "refused");
    if (decision->grant)
        buf_printf(text, ", by %s", decision->grant->text);
    if (decision->view != VIEW_NONE)
        buf_printf(text, ", and gets the view %s", view_types[decision->view].name);
}

bool explanation_print(FILE *out, struct explanation *explanation)
{
    AUTO_BUF struct buf text = {0};
    const struct match *match = explanation->facts.match;
    const struct route *route = match->route;
    buf_printf(&text, "%s%s", route->name,
               route->sensitive ? " (sensitive: reviewed live, and audited before it runs)" : "");
    print_line(out, "Route:", &text);
    match_write_upstream_path(&text, match);
    if (match->path->view != VIEW_NONE)
        buf_printf(&text, ", through the view %s", view_types[match->path->view].name);
    print_line(out, "Upstream:", &text);
    if (route->anonymous) {
        buf_add_text(&text, "nothing: the route is open to anonymous callers");
        print_line(out, "Needs:", &text);
    }
    for (size_t i = 0; i < route->grant_count; i++)
        if (is_listed(explanation, &route->grants[i]))
            print_grant(out, explanation, i, &text);
    if (explanation->user) {
        write_verdict(&text, explanation);
        print_line(out, "Verdict:", &text);
    }
    if (explanation->fix.rules.count > 0)
        fputs("\nThis would allow it:\n", out);
    return !text.failed && emit_fix(&(struct emitter){.out = out, .yaml = true}, explanation);
}

static void emit_check(struct emitter *json, const struct explanation *explanation, size_t grant,
                       size_t index)
{
    static const char *const keys[] = {"verb",      "group", "resource",      "subresource",
                                       "namespace", "name",  "nonResourceURL"};
    const struct review_result *review = explanation_review(explanation, grant, index);
    struct check right = filled_check(explanation, grant, index);
    struct span values[] = {right.verb,      right.group, right.resource, right.subresource,
                            right.namespace, right.name,  right.url};
    emit_map(json, NULL);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (values[i].len > 0)
            emit_string(json, keys[i], values[i]);
    if (review) {
        emit_bool(json, "allowed", review->answer == REVIEW_ACCEPTED);
        emit_string(json, "reason", span_of(review->reason));
    }
    emit_end(json);
}

bool explanation_print_json(FILE *out, struct explanation *explanation)
{
    const struct match *match = explanation->facts.match;
    const struct route *route = match->route;
    const struct decision *decision = &explanation->decision;
    struct emitter json = {.out = out};
    emit_map(&json, NULL);
    emit_string(&json, "route", span_of(route->name));
    emit_bool(&json, "sensitive", route->sensitive);
    emit_bool(&json, "anonymous", route->anonymous);
    emit_list(&json, "grants");
    for (size_t i = 0; i < route->grant_count; i++) {
        const struct grant *grant = &route->grants[i];
        if (!is_listed(explanation, grant))
            continue;
        emit_map(&json, NULL);
        emit_string(&json, "grant", span_of(grant->text));
        emit_string(&json, "view",
                    span_of(view_types[grant->view != VIEW_NONE ? grant->view : match->path->view].name));
        emit_bool(&json, "legacy", grant->legacy);
        emit_list(&json, "require");
        for (size_t j = 0; j < grant->check_count; j++)
            emit_check(&json, explanation, i, j);
        emit_end(&json);
        emit_end(&json);
    }
    emit_end(&json);
    if (explanation->user) {
        emit_string(&json, "user", span_of(explanation->user->username));
        emit_bool(&json, "allowed", decision->verdict == VERDICT_ALLOW);
        emit_string(&json, "grant", span_of(decision->grant ? decision->grant->text : NULL));
        emit_string(&json, "view", span_of(view_types[decision->view].name));
    }
    bool whole = explanation->fix.rules.count == 0 || emit_fix(&json, explanation);
    emit_end(&json);
    return whole;
}
