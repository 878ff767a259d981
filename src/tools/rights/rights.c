#include "tools/rights/rights.h"

#include <stdarg.h>

#define SERVICE_ACCOUNT_PREFIX "system:serviceaccount:"

// Lower is narrower. Staying in a namespace counts for more than working only through the gate.
static int reach(const struct grant *grant)
{
    bool namespaced = true, gate_only = false;
    for (size_t i = 0; i < grant->check_count; i++) {
        namespaced &= grant->checks[i].namespace.len > 0;
        gate_only |= span_is(grant->checks[i].group, GATE_API_GROUP);
    }
    return 2 * !namespaced + !gate_only;
}

const struct grant *least_grant(const struct route *route, enum view_kind view)
{
    const struct grant *least = NULL;
    for (const struct grant *grant = route->grants; grant < route->grants + route->grant_count; grant++)
        if (!grant->legacy && grant->view == view && (!least || reach(grant) < reach(least)))
            least = grant;
    return least;
}

enum view_kind least_view(const struct route *route)
{
    enum view_kind view = VIEW_NONE;
    for (size_t i = 0; i < route->grant_count; i++)
        if (!route->grants[i].legacy && route->grants[i].view != VIEW_NONE)
            view = route->grants[i].view;
    return view;
}

bool rights_can_name(struct span user)
{
    return user.len > 0 && user.len <= RIGHTS_USER_LIMIT && text_is_exact(user);
}

bool split_service_account(struct span user, struct span *namespace, struct span *name)
{
    *name = span_skip(user, strlen(SERVICE_ACCOUNT_PREFIX));
    *namespace = span_cut(name, ':');
    return span_starts_with(user, SPAN(SERVICE_ACCOUNT_PREFIX)) && is_dns_label(*namespace) &&
           is_dns_subdomain(*name);
}

void rights_note(struct rights *rights, struct span user, const char *format, ...)
{
    char note[KIB];
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
    tally_note(&rights->notes, (struct span[]){user, span_of(note)}, 2, 2, 0);
}

// Nodes and pods come and go, so a rule names them only where that is worth a later refusal.
static struct span name_for_rule(const struct rights *rights, const struct request_facts *facts,
                                 const struct check *check, struct span name)
{
    if (check->scope == SCOPE_NODE && facts->own_node)
        return SPAN(OWN_NODE_NAME);
    bool is_pod = check->scope == SCOPE_POD && span_is(check->name, "{pod}");
    bool any = check->scope == SCOPE_NODE || (is_pod && !facts->match->route->sensitive);
    return any && !rights->pin_names ? SPAN("") : name;
}

void rights_add(struct rights *rights, struct span user, const struct request_facts *facts,
                const struct grant *grant, unsigned held)
{
    AUTO_BUF struct buf resource = {0};
    for (size_t i = 0; i < grant->check_count; i++) {
        struct check right = facts_fill(facts, &grant->checks[i]);
        buf_clear(&resource);
        buf_printf(&resource, "%.*s%s%.*s", SPAN_ARG(right.resource), right.subresource.len > 0 ? "/" : "",
                   SPAN_ARG(right.subresource));
        struct span fields[RIGHT_FIELDS] = {user,
                                            right.namespace,
                                            right.group,
                                            buf_span(&resource),
                                            right.url,
                                            right.verb,
                                            name_for_rule(rights, facts, &grant->checks[i], right.name)};
        // A caller chooses what a capture holds, and RBAC takes a URL that ends in * for a wildcard.
        if (span_ends_with(right.url, SPAN("*")) || !text_is_exact(right.url) || !text_is_exact(right.name) ||
            (right.namespace.len > 0 && !is_dns_label(right.namespace)))
            rights_note(rights, user, "Left out: a request on the route %s, which no rule can name exactly.",
                        facts->match->route->name);
        else if (resource.failed)
            rights->rules.left_out++;
        else if (!(held & 1U << i))
            tally_note(&rights->rules, fields, RIGHT_FIELDS, RIGHT_FIELDS, 0);
    }

    const struct route *route = facts->match->route;
    if (route->sensitive)
        rights_note(rights, user, "SENSITIVE: the route %s needs %s. Grant it only if this use was intended.",
                    route->name, grant->text);
}

void rights_free(struct rights *rights)
{
    tally_free(&rights->rules);
    tally_free(&rights->notes);
}
