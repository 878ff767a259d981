#include "lib/policy/decide.h"

_Static_assert(SLOT_COUNT <= 64, "slots are bits of one word");

// What is known of one check or grant.
struct finding {
    enum verdict verdict;
    uint64_t allowed, denied, unknown;
};

static const uint64_t own_node_slots = UINT64_C(0xaaaaaaaaaaaaaaaa);

bool grant_applies(const struct request_facts *facts, const struct grant *grant)
{
    return !grant->legacy || (facts->legacy && facts->match->path->legacy);
}

// Passes if it is allowed for the node's name or for @own-node.
static struct finding examine_check(unsigned slot, bool also_own_node, known_verdict_fn *known, void *context)
{
    struct finding finding = {VERDICT_DENY, 0, 0, 0};
    for (unsigned last = slot + also_own_node; slot <= last; slot++) {
        enum verdict verdict = known(context, slot);
        if (verdict == VERDICT_ALLOW)
            return (struct finding){VERDICT_ALLOW, SLOT_BIT(slot), 0, 0};
        if (verdict == VERDICT_UNKNOWN)
            finding.verdict = VERDICT_UNKNOWN;
        *(verdict == VERDICT_UNKNOWN ? &finding.unknown : &finding.denied) |= SLOT_BIT(slot);
    }
    return finding;
}

// Passes if every check does.
static struct finding examine_grant(const struct request_facts *facts, unsigned index,
                                    known_verdict_fn *known, void *context)
{
    const struct grant *grant = &facts->match->route->grants[index];
    struct finding finding = {VERDICT_ALLOW, 0, 0, 0};
    for (unsigned i = 0; i < grant->check_count; i++) {
        bool also_own_node = facts->own_node && grant->checks[i].scope == SCOPE_NODE;
        struct finding check =
            examine_check((index * GRANT_CHECK_LIMIT + i) * 2, also_own_node, known, context);
        if (check.verdict == VERDICT_DENY)
            return check;
        if (check.verdict == VERDICT_UNKNOWN)
            finding.verdict = VERDICT_UNKNOWN;
        finding.allowed |= check.allowed;
        finding.denied |= check.denied;
        finding.unknown |= check.unknown;
    }
    return finding;
}

struct decision decide(const struct request_facts *facts, known_verdict_fn *known, void *context)
{
    const struct route *route = facts->match->route;
    struct finding findings[ROUTE_GRANT_LIMIT] = {0};
    uint64_t unknown = 0;
    for (unsigned i = 0; i < route->grant_count; i++) {
        const struct grant *grant = &route->grants[i];
        if (!grant_applies(facts, grant))
            continue;
        findings[i] = examine_grant(facts, i, known, context);
        unknown |= findings[i].unknown;
        if (findings[i].verdict != VERDICT_ALLOW)
            continue;

        uint64_t outranking = 0;
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (grant->legacy || (grant->view != VIEW_NONE && route->grants[earlier].view != grant->view))
                outranking |= findings[earlier].denied | findings[earlier].unknown;
        // A known allow spares every review, unless an open question could give a better view.
        if (grant->view != VIEW_NONE && (outranking & unknown))
            break;
        return (struct decision){
            .verdict = VERDICT_ALLOW,
            .grant = grant,
            .view = grant->view != VIEW_NONE ? grant->view : facts->match->path->view,
            .used_own_node = (findings[i].allowed & own_node_slots) != 0,
            .allowing = findings[i].allowed,
            .outranking = outranking,
        };
    }
    if (unknown == 0)
        return (struct decision){.verdict = VERDICT_DENY};
    return (struct decision){.verdict = VERDICT_UNKNOWN, .ask = (unsigned)__builtin_ctzll(unknown)};
}

static struct span fill(const struct request_facts *facts, struct span text)
{
    if (!span_starts_with(text, SPAN("{")))
        return text;
    if (span_is(text, "{node}"))
        return facts->node;
    if (span_is(text, "{requestPath}"))
        return facts->request_path;
    return match_capture(facts->match, span_head(span_skip(text, 1), text.len - 2));
}

struct check facts_fill(const struct request_facts *facts, const struct check *check)
{
    struct check filled = *check;
    filled.namespace = fill(facts, check->namespace);
    filled.name = fill(facts, check->name);
    filled.url = fill(facts, check->url);
    return filled;
}

struct check facts_question(const struct request_facts *facts, unsigned slot)
{
    const struct grant *grant = &facts->match->route->grants[slot / 2 / GRANT_CHECK_LIMIT];
    struct check question = facts_fill(facts, &grant->checks[slot / 2 % GRANT_CHECK_LIMIT]);
    if (SLOT_BIT(slot) & own_node_slots)
        question.name = SPAN(OWN_NODE_NAME);
    return question;
}

static void write_right(struct buf *out, const struct check *right)
{
    check_write(out, right);
    if (right->name.len > 0)
        buf_printf(out, " for %.*s", SPAN_ARG(right->name));
    if (right->namespace.len > 0)
        buf_printf(out, " in the namespace %.*s", SPAN_ARG(right->namespace));
}

void facts_write_grants(struct buf *out, const struct request_facts *facts)
{
    const struct route *route = facts->match->route;
    size_t start = out->len;
    for (const struct grant *grant = route->grants; grant < route->grants + route->grant_count; grant++) {
        for (size_t i = 0; i < grant->check_count && grant_applies(facts, grant); i++) {
            struct check right = facts_fill(facts, &grant->checks[i]);
            buf_add_text(out, i > 0 ? " and " : out->len > start ? "; or " : "");
            write_right(out, &right);
        }
    }
}
