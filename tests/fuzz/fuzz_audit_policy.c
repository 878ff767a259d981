// Input: an audit policy file. Its choice is compared with a second reading of the same rules.
#include "checks.h"
#include "gate/audit/rules.h"

static size_t count_of(const struct node *map, const char *key)
{
    return node_get(map, key) ? node_get(map, key)->count : 0;
}

static bool lists(const struct node *map, const char *key, struct span wanted)
{
    for (size_t i = 0; i < count_of(map, key); i++)
        if (span_is(wanted, node_get(map, key)->items[i]->text))
            return true;
    return false;
}

static bool admits(const struct node *map, const char *key, struct span wanted)
{
    return count_of(map, key) == 0 || lists(map, key, wanted);
}

// For alice's allowed request: get pods/log for web in the namespace a, or else get /metrics.
static bool rule_applies(const struct node *rule, bool about_pod)
{
    if (!admits(rule, "users", SPAN("alice")) || !admits(rule, "verbs", SPAN("get")) ||
        !(admits(rule, "userGroups", SPAN("system:authenticated")) ||
          lists(rule, "userGroups", SPAN(ALLOWED_GROUP))))
        return false;
    bool found = count_of(rule, "resources") == 0;
    if (about_pod) {
        for (size_t i = 0; i < count_of(rule, "resources"); i++) {
            const struct node *entry = node_get(rule, "resources")->items[i],
                              *group = node_get(entry, "group");
            found |= (!group || !group->text[0] || strcmp(group->text, "*") == 0) &&
                     admits(entry, "resourceNames", SPAN("web")) &&
                     (admits(entry, "resources", SPAN("pods/log")) || lists(entry, "resources", SPAN("*")) ||
                      lists(entry, "resources", SPAN("pods/*")) || lists(entry, "resources", SPAN("*/log")));
        }
        return found && admits(rule, "namespaces", SPAN("a")) && count_of(rule, "nonResourceURLs") == 0;
    }
    bool url = admits(rule, "nonResourceURLs", SPAN("/metrics"));
    for (int len = 0; len <= 8; len++) {
        char prefix[16];
        snprintf(prefix, sizeof prefix, "%.*s*", len, "/metrics");
        url |= lists(rule, "nonResourceURLs", span_of(prefix));
    }
    return found && url && count_of(rule, "namespaces") == 0;
}

static void require_same_choice(const struct audit_rules *rules, const struct node *root, bool about_pod)
{
    struct identity *alice = identity_new("alice", &(struct strings){0});
    struct audit_event event = {
        .user = alice, .verb = SPAN("get"), .path = SPAN("/metrics"), .decision = SPAN("allow")};
    if (about_pod)
        event.object = (struct object_ref){.resource = SPAN("pods"),
                                           .subresource = SPAN("log"),
                                           .namespace = SPAN("a"),
                                           .name = SPAN("web")};
    struct audit_choice choice = audit_rules_choose(rules, &event);
    identity_unref(alice);

    const struct node *list = node_get(root, "rules"), *rule = NULL;
    for (size_t i = 0; i < list->count && !rule; i++)
        rule = rule_applies(list->items[i], about_pod) ? list->items[i] : NULL;
    REQUIRE(strcmp(audit_level_names[choice.level], rule ? node_get(rule, "level")->text : "None") == 0);
    for (unsigned stage = 0; rule && stage < STAGE_COUNT; stage++) {
        struct span name = span_of(audit_stage_names[stage]);
        REQUIRE((choice.omitted_stages >> stage & 1) ==
                (lists(root, "omitStages", name) || lists(rule, "omitStages", name)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct error error = {0};
    struct audit_rules *rules = audit_rules_parse(text, &error);
    if (!rules) {
        require_line_number(&error, text);
        return 0;
    }
    AUTO_ARENA struct arena arena = {0};
    const struct node *root;
    REQUIRE(document_parse(text, &arena, &root, &error));
    require_same_choice(rules, root, true);
    require_same_choice(rules, root, false);
    audit_rules_free(rules);
    return 0;
}
