// The decision core against a model that knows only the words of each question, over random policies, rights
// and caches. The seed is fixed, and a failure prints its policy.
#include "lib/policy/decide.h"
#include "unit.h"

#include <stdio.h>

#define POLICY_COUNT 400
#define CALLERS_PER_POLICY 150

// A right as a policy writes it, and the questions that can satisfy it. Question 2*i is rights[i].plain, and
// 2*i+1 is rights[i].own_node.
static const struct {
    const char *written, *plain, *own_node;
} rights[] = {
    {"get nodes/pods", "get nodes/pods ns= name=node-1", "get nodes/pods ns= name=@own-node"},
    {"get nodes.kubelet-gate/a", "get nodes.kubelet-gate/a ns= name=node-1",
     "get nodes.kubelet-gate/a ns= name=@own-node"},
    {"create nodes/b", "create nodes/b ns= name=node-1", "create nodes/b ns= name=@own-node"},
    {"{verb: get, resource: nodes, name: node-2}", "get nodes ns= name=node-2", NULL},
    {"get pods/log", "get pods/log ns=team name=web", NULL},
    {"{verb: use, resource: things, name: '{node}'}", "use things ns= name=node-1", NULL},
    {"{verb: get, nonResourceURL: '{requestPath}'}", "get /x/team/web ns= name=", NULL},
    {"get nodes/proxy", "get nodes/proxy ns= name=node-1", "get nodes/proxy ns= name=@own-node"},
};

#define NODES_PROXY (COUNT_OF(rights) - 1)
#define QUESTION_COUNT (2 * COUNT_OF(rights))

struct model {
    struct {
        unsigned rights; // a bit for each
        enum view_kind view;
        bool legacy;
    } grants[ROUTE_GRANT_LIMIT];
    size_t count;
    bool legacy_path;
    struct buf text;
    struct request_facts facts;
    unsigned allowed, known; // a bit for each question
    signed char question_of_slot[SLOT_COUNT];
};

static unsigned random_below(unsigned limit)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (unsigned)(state >> 33) % limit;
}

#define require(model, condition)                                                                          \
    do {                                                                                                   \
        if (!(condition))                                                                                  \
            ck_abort_msg("%s, with allowed %#x, known %#x, own node %d, legacy %d and\n%s", #condition,    \
                         (model)->allowed, (model)->known, (model)->facts.own_node, (model)->facts.legacy, \
                         buf_string(&(model)->text));                                                      \
    } while (0)

// Full grants first, then ever lesser views, then the legacy grants.
static void make_policy(struct model *model)
{
    static const enum view_kind views[] = {VIEW_NONE, VIEW_REDACTED_PODS, VIEW_DEVICES, VIEW_NONE};
    model->count = 1 + random_below(ROUTE_GRANT_LIMIT);
    model->legacy_path = random_below(4) > 0;
    buf_printf(&model->text,
               "apiVersion: kubelet-gate/v1\nkind: Policy\nroutes:\n- name: x\n"
               "  paths: [{path: '/x/{namespace}/{pod}', legacy: %s}]\n  grants:\n",
               model->legacy_path ? "true" : "false");
    for (size_t i = 0, rank = 0; i < model->count; i++) {
        rank += random_below(3) == 0 ? 1 + random_below(2) : 0;
        model->grants[i].view = views[MIN(rank, 3)];
        model->grants[i].legacy = rank >= 3;
        buf_add_text(&model->text, "  - require:\n");
        for (unsigned j = 0, checks = 1 + random_below(1 + random_below(GRANT_CHECK_LIMIT)); j < checks;
             j++) {
            size_t right = j == 0 && rank >= 3 ? NODES_PROXY : random_below(NODES_PROXY);
            model->grants[i].rights |= 1U << right;
            buf_printf(&model->text, "    - %s\n", rights[right].written);
        }
        if (rank >= 3)
            buf_add_text(&model->text, "    legacy: true\n");
        else if (rank > 0)
            buf_printf(&model->text, "    view: %s\n", view_types[views[rank]].name);
    }
}

// The questions that may be put on behalf of a grant.
static unsigned questions_of(const struct model *model, size_t grant, bool own_node)
{
    unsigned questions = 0;
    if (model->grants[grant].legacy && !(model->facts.legacy && model->legacy_path))
        return 0;
    for (size_t i = 0; i < COUNT_OF(rights); i++)
        if (model->grants[grant].rights >> i & 1)
            questions |= (own_node && rights[i].own_node ? 3U : 1U) << 2 * i;
    return questions;
}

static bool holds(const struct model *model, size_t grant, unsigned allowed)
{
    unsigned passed = allowed & questions_of(model, grant, model->facts.own_node);
    for (size_t i = 0; i < COUNT_OF(rights); i++)
        if ((model->grants[grant].rights >> i & 1) && !(passed >> 2 * i & 3))
            return false;
    return true;
}

// `count` if there is none.
static size_t first_holding(const struct model *model, unsigned allowed)
{
    size_t grant = 0;
    while (grant < model->count && !holds(model, grant, allowed))
        grant++;
    return grant;
}

static unsigned question_at(struct model *model, unsigned slot)
{
    if (model->question_of_slot[slot] < 0) {
        AUTO_BUF struct buf text = {0};
        struct check question = facts_question(&model->facts, slot);
        check_write(&text, &question);
        buf_printf(&text, " ns=%.*s name=%.*s", SPAN_ARG(question.namespace), SPAN_ARG(question.name));
        for (size_t i = 0; i < QUESTION_COUNT; i++)
            if (span_is(buf_span(&text), i % 2 ? rights[i / 2].own_node : rights[i / 2].plain))
                model->question_of_slot[slot] = (signed char)i;
    }
    require(model, model->question_of_slot[slot] >= 0);
    return 1U << model->question_of_slot[slot];
}

static unsigned questions_at(struct model *model, uint64_t slots)
{
    unsigned questions = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        questions |= slots & SLOT_BIT(slot) ? question_at(model, slot) : 0;
    return questions;
}

static enum verdict look_up(void *context, unsigned slot)
{
    struct model *model = context;
    unsigned question = question_at(model, slot);
    return !(model->known & question)  ? VERDICT_UNKNOWN
           : model->allowed & question ? VERDICT_ALLOW
                                       : VERDICT_DENY;
}

static void check_question(struct model *model, unsigned question)
{
    unsigned certain = model->allowed & model->known, possible = model->allowed | ~model->known, useful = 0;
    for (size_t i = 0; i < model->count; i++)
        useful |= holds(model, i, possible) ? questions_of(model, i, model->facts.own_node) : 0;
    require(model, question & useful & ~model->known);

    // With an allow at hand, only the hope of a better view is worth a review.
    size_t cached = first_holding(model, certain), best = first_holding(model, possible);
    require(model, cached == model->count || (model->grants[cached].view != VIEW_NONE &&
                                              model->grants[best].view != model->grants[cached].view));
}

static void check_allow(struct model *model, const struct decision *decision, bool cold)
{
    size_t grant = (size_t)(decision->grant - model->facts.match->route->grants);
    unsigned relied_on = questions_at(model, decision->allowing);
    unsigned by_name = questions_of(model, grant, false);
    require(model, grant < model->count && holds(model, grant, relied_on));
    require(model, (relied_on & ~(model->allowed & model->known)) == 0);
    require(model, decision->view == model->grants[grant].view);
    require(model, decision->used_own_node == ((by_name & model->allowed & model->known) != by_name));

    // Whatever the open questions would answer, a lesser view is the best that the caller has.
    size_t best = first_holding(model, model->allowed | ~model->known);
    require(model, decision->view == VIEW_NONE || decision->view == model->grants[best].view);
    if (model->grants[grant].legacy) {
        size_t truth = first_holding(model, model->allowed);
        require(model, !cold || model->grants[truth].legacy);
        // So that a right granted since then is noticed, and the legacy grant is no longer reported.
        unsigned watched = questions_at(model, decision->outranking);
        for (size_t i = 0; !model->grants[i].legacy; i++)
            require(model, watched & questions_of(model, i, model->facts.own_node));
    }
}

static unsigned random_questions(unsigned quarters)
{
    unsigned questions = 0;
    for (size_t i = 0; i < QUESTION_COUNT; i++)
        questions |= (unsigned)(random_below(4) < quarters) << i;
    return questions;
}

static struct decision serve_caller(struct model *model)
{
    model->facts.own_node = random_below(2);
    model->facts.legacy = random_below(2);
    model->allowed = random_questions(1 + random_below(3));
    model->known = random_questions(random_below(4));
    bool cold = model->known == 0;

    // Each turn learns an answer that was unknown, so this ends.
    struct decision decision;
    while ((decision = decide(&model->facts, look_up, model)).verdict == VERDICT_UNKNOWN) {
        check_question(model, question_at(model, decision.ask));
        model->known |= question_at(model, decision.ask);
    }
    if (decision.verdict == VERDICT_ALLOW)
        check_allow(model, &decision, cold);
    else
        require(model, first_holding(model, model->allowed | ~model->known) == model->count);
    return decision;
}

START_TEST(decisions_agree_with_the_model)
{
    size_t denied = 0, lesser = 0, legacy = 0, own_node = 0;
    struct path path = {0};
    ck_assert(path_parse(&path, SPAN("/x/team/web"), &(struct refusal){0}));
    for (int i = 0; i < POLICY_COUNT; i++) {
        struct model model = {0};
        struct error error;
        memset(model.question_of_slot, -1, sizeof model.question_of_slot);
        make_policy(&model);
        struct policy *policy = policy_parse(buf_span(&model.text), &error);
        ck_assert_msg(policy, "%s in\n%s", error.text, buf_string(&model.text));
        struct match match = policy_match(policy, SPAN("GET"), &path);
        model.facts = (struct request_facts){
            .match = &match, .node = SPAN("node-1"), .request_path = SPAN("/x/team/web")};
        for (int j = 0; j < CALLERS_PER_POLICY; j++) {
            struct decision decision = serve_caller(&model);
            denied += decision.verdict == VERDICT_DENY;
            lesser += decision.view != VIEW_NONE;
            legacy += decision.grant && decision.grant->legacy;
            own_node += decision.used_own_node;
        }
        policy_unref(policy);
        buf_free(&model.text);
    }
    path_free(&path);
    ck_assert_msg(MIN(MIN(denied, lesser), MIN(legacy, own_node)) > 200, "some kind of decision is too rare");
}
END_TEST

void unit_tests(TCase *tests)
{
    tcase_add_test(tests, decisions_agree_with_the_model);
}
