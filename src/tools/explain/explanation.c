#include "tools/explain/explanation.h"

static enum verdict known_verdict(void *context, unsigned slot)
{
    const struct explanation *explanation = context;
    return explanation->reviews[slot].answer == REVIEW_ACCEPTED ? VERDICT_ALLOW : VERDICT_DENY;
}

// Of the two slots of a check, this is the one for the node by name. The next is for @own-node.
static unsigned slot_of(size_t grant, size_t check)
{
    return (unsigned)(grant * GRANT_CHECK_LIMIT + check) * 2;
}

const struct review_result *explanation_review(const struct explanation *explanation, size_t grant,
                                               size_t check)
{
    const struct review_result *by_name = &explanation->reviews[slot_of(grant, check)],
                               *own_node = by_name + 1;
    if (own_node->answer == REVIEW_ACCEPTED)
        return own_node;
    return by_name->answer != REVIEW_NO_VERDICT || by_name->authorizer_failed ? by_name : NULL;
}

static bool ask(struct explanation *explanation, struct api *api, unsigned slot, struct error *error)
{
    AUTO_BUF struct buf request = {0};
    AUTO_BUF struct buf answer = {0};
    struct check question = facts_question(&explanation->facts, slot);
    struct review_result *review = &explanation->reviews[slot];
    access_review_write(&request, explanation->user, &question);
    if (request.failed)
        return fail_memory(error);
    if (!api_call(api, SPAN(ACCESS_REVIEW_PATH), buf_span(&request), &answer, error))
        return false;
    access_review_read(buf_span(&answer), review);
    explanation->authorizer_failed |= review->authorizer_failed;
    return review->answer != REVIEW_NO_VERDICT || review->authorizer_failed ||
           fail(error, "%s", review->reason);
}

static void find_fix(struct explanation *explanation)
{
    const struct route *route = explanation->facts.match->route;
    const struct grant *grant = least_grant(route, least_view(route));
    struct span user = span_of(explanation->user->username);
    unsigned held = 0;
    if (!grant)
        return;
    for (size_t i = 0; i < grant->check_count; i++)
        if (explanation_review(explanation, (size_t)(grant - route->grants), i)->answer == REVIEW_ACCEPTED)
            held |= 1U << i;
    rights_add(&explanation->fix, user, &explanation->facts, grant, held);
    if (grant->view != VIEW_NONE)
        rights_note(&explanation->fix, user,
                    "This gives the view %s. For the whole answer, use another grant.",
                    view_types[grant->view].name);
}

bool explanation_ask(struct explanation *explanation, struct api *api, struct error *error)
{
    const struct request_facts *facts = &explanation->facts;
    const struct route *route = facts->match->route;
    for (size_t i = 0; i < route->grant_count; i++) {
        const struct grant *grant = &route->grants[i];
        for (size_t j = 0; j < grant->check_count && (!grant->legacy || facts->match->path->legacy); j++) {
            unsigned slot = slot_of(i, j);
            bool own_node = facts->own_node && grant->checks[j].scope == SCOPE_NODE;
            if (!ask(explanation, api, slot, error) ||
                (own_node && known_verdict(explanation, slot) != VERDICT_ALLOW &&
                 !ask(explanation, api, slot + 1, error)))
                return fail_in(error, "cannot review %s", grant->text);
        }
    }
    explanation->decision = route->anonymous ? (struct decision){.verdict = VERDICT_ALLOW}
                                             : decide(facts, known_verdict, explanation);
    const struct grant *allowing = explanation->decision.grant;
    if (explanation->authorizer_failed && (!allowing || allowing->view != VIEW_NONE))
        return fail(
            error,
            "the gate answers 503: one of the API server's authorizers failed, and no other grant allows all of it");
    if (explanation->decision.verdict != VERDICT_ALLOW)
        find_fix(explanation);
    return explanation->fix.rules.left_out == 0 || fail_memory(error);
}
